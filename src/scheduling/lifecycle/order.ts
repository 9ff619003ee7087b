import { sharedFolderNameOf } from "../../protocol/checkpoints.ts";
import type { Order } from "../../protocol/frames.ts";
import type { Fleet } from "../model/fleet.ts";
import { type Attempt, type Job, nameOf, type Placement, refOf, shapeOfJob } from "../model/job.ts";
import { hostOf } from "../model/worker.ts";

/** A job that only just fits before a reservation must still get time for an ordinary start. */
const PREPARE_SECONDS_MIN = 5;

/** What a rank's worker is told to run. */
export function orderFor(job: Job, attempt: Attempt, placement: Placement): Order {
  const { master, placements } = attempt;
  const { command, code, workdir, conda, image, outputs, secrets, type } = job.spec;
  const { clusterId, renamesSharedFolder } = placement;
  const { vramMiB, memoryMiB } = shapeOfJob(job);
  const gang = master && {
    rank: placements.indexOf(placement),
    nodes: placements.length,
    masterAddress: master.address,
    masterPort: master.port,
  };
  return {
    ref: refOf(job.id, attempt),
    spec: { ...job.spec, name: nameOf(job) },
    prepareSeconds: prepareSecondsOf(attempt),
    inputs: job.inputs,
    startedAtMs: gang && job.spec.warnSignal ? attempt.startedAtMs : undefined,
    jobSetId: job.jobSetId || undefined,
    owner: job.owner,
    clusterId,
    command: renamesSharedFolder ? inSharedFolder(sharedFolderNameOf({ jobId: job.id, clusterId }), command) : command,
    code,
    workdir,
    conda,
    image,
    outputs,
    hasSecrets: Boolean(secrets?.length),
    needsPort: type === "service",
    memoryMiB: memoryMiB || undefined,
    env: job.spec.env ?? {},
    gpus: placement.cardIds,
    vramMiB: vramMiB || null,
    timeLimitSeconds: job.timeLimitSeconds,
    graceSeconds: job.spec.graceSeconds,
    leaseSeconds: attempt.leaseSeconds,
    gang,
  };
}

export function ranksOf({ spec }: Job, { placements }: Attempt, { workers }: Fleet): Order["ranks"] {
  return placements.map(({ workerId, workerName, cardIds, milliCpus }) => {
    const record = workers.get(workerId)?.record;
    const cpus = milliCpus === undefined ? spec.cpus : milliCpus / 1000;
    return { host: record ? hostOf(record) : workerName, cpus, gpus: cardIds.length };
  });
}

/** The command, with LABQ_CHECKPOINT_DIR moved to the folder of this name beside it. */
function inSharedFolder(name: string, command: Order["command"]): string[] {
  // Under --run-as the parent is sticky, and each job's folder is private. The job's own PATH may lack mkdir.
  const move = `LABQ_CHECKPOINT_DIR=\${LABQ_CHECKPOINT_DIR%/*}/$1; shift
(if [ -k "\${LABQ_CHECKPOINT_DIR%/*}" ]; then umask 77; fi; command -p mkdir -p "$LABQ_CHECKPOINT_DIR") && exec "$@"`;
  return ["/bin/sh", "-c", move, "sh", name, ...(typeof command === "string" ? ["/bin/sh", "-c", command] : command)];
}

function prepareSecondsOf({ mustRunByMs, startedAtMs }: Attempt): number | undefined {
  return mustRunByMs === undefined ? undefined : Math.max(PREPARE_SECONDS_MIN, (mustRunByMs - startedAtMs) / 1000);
}
