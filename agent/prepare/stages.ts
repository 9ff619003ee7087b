// The stages that put in place what a job needs, in the sequence in which they run.

import os from "node:os";
import { unlessAborted } from "../../src/client/backoff.ts";
import type { Client } from "../../src/client/client.ts";
import { cacheKeyOfDeps } from "../../src/protocol/deps.ts";
import { type JobSpec, needsApptainer } from "../../src/protocol/job-spec.ts";
import { JOB_TOKEN_VARIABLE } from "../../src/protocol/slurm/commands.ts";
import type { Entry } from "../attempts/entry.ts";
import type { CheckpointHolder } from "../checkpoints/holder.ts";
import { provideCheckpoints } from "../checkpoints/provide.ts";
import { provideInputs } from "../inputs/provide.ts";
import type { TreeCache } from "../inputs/tree-cache.ts";
import { saveSecrets } from "../logs/masker.ts";
import { type Account, AS_OWNER, accountFor } from "../machine/account.ts";
import { findCondaEnvironment } from "../machine/conda.ts";
import { findRuntime, hasCdiDevices, type Runtime } from "../machine/container-runtime.ts";
import { hasNcclConfig } from "../machine/interfaces.ts";
import type { StateDir } from "../machine/state-dir.ts";
import { noteLeftovers } from "../outputs/leftovers.ts";
import { isFollower } from "../process/follower.ts";
import type { StreamFiles } from "../process/job-script.ts";
import type { BatchJobs, Unbundled } from "../slurm/batch.ts";
import { openStreams } from "../slurm/streams.ts";
import type { Cache } from "./cache.ts";
import { downloadCode } from "./code.ts";
import { activate } from "./conda.ts";
import type { Builds } from "./deps/builds.ts";
import type { Variables } from "./environment.ts";
import { makeCheckpointFolder, makeOwnFolder, makeTmpDir, scratchDirOf, unpackInto } from "./folders.ts";
import { pullImage } from "./image.ts";
import type { Stage } from "./preparation.ts";
import type { SingleFlight, Waiter } from "./single-flight.ts";

/** Docker prints nothing while it fetches one large layer, nor uv while it compiles a package. */
const TOOL_STALL_MS = 60 * 60_000;

/** What the stages have found so far. It is journalled, so it is plain data. */
export interface Prepared {
  account: Account;
  secrets: Variables;
  unbundled: Unbundled;
  files: StreamFiles;
  /** The job's whole environment once conda or its `deps` have been activated. */
  activated: Variables;
  /** The folders that the job's inputs link to. */
  inputDirs: string[];
  hasNcclConfig: boolean;
  runtime: Runtime;
  usesCdi: boolean;
}

/** What a stage may use. */
export interface StageInputs {
  entry: Entry;
  attemptDir: string;
  spec: JobSpec;
  state: StateDir;
  client: Client;
  cache: Cache;
  builds: Builds;
  trees: TreeCache;
  holder: CheckpointHolder;
  batchJobs: BatchJobs;
  /** What other workers reach this one by. */
  host: string;
  connectedForMs(): number;
  pulls: SingleFlight;
  runAs: string | undefined;
  /** The agent's own variables, as the job's user inherits them. */
  inherited(account: Account | undefined): Variables;
  /** The job's whole environment outside a container, before conda. */
  hostEnv(prepared: Partial<Prepared>): Variables;
}

/** Each gives nothing for a job that does not need it. */
const STAGES: ((inputs: StageInputs) => Stage<Prepared> | undefined)[] = [
  account,
  code,
  secrets,
  bundle,
  folders,
  checkpoints,
  network,
  conda,
  deps,
  inputs,
  image,
  streams,
];

export function stagesFor(inputs: StageInputs): Stage<Prepared>[] {
  return STAGES.flatMap((stageFor) => stageFor(inputs) ?? []);
}

function account({ entry, runAs }: StageInputs): Stage<Prepared> | undefined {
  if (runAs === undefined) return undefined;
  return {
    name: "account",
    message: "looking up the job's Unix account",
    isLocal: true,
    run: async () => ({ account: await accountFor(runAs, entry.order) }),
  };
}

function code(inputs: StageInputs): Stage<Prepared> | undefined {
  const { entry, attemptDir, spec } = inputs;
  const { code: sha256, outputs } = spec;
  if (sha256 === undefined) return undefined;
  return {
    name: "code",
    message: "downloading the code",
    async run({ account }, waiter) {
      await codeUnpacker(inputs, sha256, account)(entry.workDir, waiter);
      if (outputs) await noteLeftovers(attemptDir, entry.workDir, outputs);
      return {};
    },
  };
}

function codeUnpacker({ entry, client, cache }: StageInputs, sha256: string, account: Account | undefined) {
  return async (dir: string, waiter: Waiter): Promise<void> => {
    using archive = await cache.pin(sha256, waiter, (destination, leader) =>
      downloadCode(client, { ref: entry.order.ref, sha256 }, destination, leader),
    );
    waiter.progress("unpacking the code");
    await unpackInto(dir, archive.file, account, waiter.signal);
  };
}

function secrets({ entry: { order }, attemptDir, client }: StageInputs): Stage<Prepared> | undefined {
  if (!order.hasSecrets) return undefined;
  return {
    name: "secrets",
    message: "fetching the secrets",
    async run(_, { signal }) {
      const patient = client.with({ patienceMs: Number.POSITIVE_INFINITY, signal });
      const { secrets } = await patient.call("revealSecrets", { body: { ref: order.ref } });
      saveSecrets(attemptDir, Object.values(secrets));
      return { secrets };
    },
  };
}

function bundle({ entry, attemptDir, spec: { slurm }, batchJobs }: StageInputs): Stage<Prepared> | undefined {
  if (!slurm) return undefined;
  return {
    name: "bundle",
    message: "fetching the submitter's environment",
    async run({ account, secrets = {} }, { signal }) {
      const unbundled = await batchJobs.unbundle(entry.order, slurm, account, signal);
      saveSecrets(attemptDir, [...Object.values(secrets), unbundled.login[JOB_TOKEN_VARIABLE]]);
      return { unbundled };
    },
  };
}

function folders({ entry, spec, state }: StageInputs): Stage<Prepared> {
  return {
    name: "folders",
    message: "making the job's folders",
    isLocal: true,
    async run({ account }, { signal }) {
      if (spec.workdir === undefined) makeOwnFolder(entry.workDir, account);
      if (entry.tmpDir) makeTmpDir(entry.tmpDir, account);
      await makeCheckpointFolder(entry.checkpointDir, state, account, signal);
      return {};
    },
  };
}

function checkpoints(inputs: StageInputs): Stage<Prepared> | undefined {
  const plan = inputs.entry.order.checkpoints;
  if (!plan) return undefined;
  return {
    name: "checkpoints",
    message: "fetching the checkpoints",
    async run({ account }, waiter) {
      await provideCheckpoints(plan, { ...inputs, account, waiter });
      return {};
    },
  };
}

function inputs({ entry: { order, workDir }, client, trees }: StageInputs): Stage<Prepared> | undefined {
  if (!order.inputs) return undefined;
  return {
    name: "inputs",
    message: "fetching the inputs",
    run: async ({ account }, waiter) => ({
      inputDirs: await provideInputs({ order, workDir, account, client, trees, waiter }),
    }),
  };
}

function network({ entry, spec, inherited }: StageInputs): Stage<Prepared> | undefined {
  if (!entry.order.gang || spec.image !== undefined) return undefined;
  return {
    name: "network",
    message: "looking for NCCL's config",
    run: async ({ account }, { signal }) => ({
      hasNcclConfig: await unlessAborted(hasNcclConfig(inherited(account), account), signal),
    }),
  };
}

function conda({ entry, spec, inherited, hostEnv }: StageInputs): Stage<Prepared> | undefined {
  const which = spec.conda;
  if (which === undefined) return undefined;
  return {
    name: "conda",
    message: `activating the conda environment ${which}`,
    async run(prepared, { signal }) {
      const { account } = prepared;
      const user = { account, home: account?.home ?? os.homedir() };
      const prefix = await unlessAborted(findCondaEnvironment(which, user), signal);
      if (!prefix) throw new Error(`the conda environment ${which} has gone`);
      const envs = { inherited: inherited(account), env: hostEnv(prepared) };
      return { activated: await activate({ prefix, workDir: entry.workDir, account, signal, ...envs }) };
    },
  };
}

function deps(inputs: StageInputs): Stage<Prepared> | undefined {
  const { entry, attemptDir, spec, state, builds, runAs, inherited, hostEnv } = inputs;
  const file = spec.deps;
  if (file === undefined) return undefined;
  return {
    name: "deps",
    message: `preparing the environment from ${file}`,
    stallMs: TOOL_STALL_MS,
    async run(prepared, waiter) {
      const { account, secrets = {} } = prepared;
      const request = {
        ...{ file, attemptDir, account, secrets },
        workDir: entry.workDir,
        layerDir: scratchDirOf(state, entry.order.ref),
        owner: runAs === AS_OWNER ? entry.order.owner : undefined,
        cacheKey: cacheKeyOfDeps(entry.order.owner ?? "", file),
        inherited: inherited(account),
        env: hostEnv(prepared),
        given: spec.env ?? {},
        unpackCode: spec.code === undefined ? undefined : codeUnpacker(inputs, spec.code, account),
      };
      const { provideDeps } = await import("./deps/deps.ts");
      return { activated: await provideDeps(builds, request, waiter) };
    },
  };
}

function image({ entry, spec, state, pulls, inherited }: StageInputs): Stage<Prepared> | undefined {
  const name = spec.image;
  if (name === undefined) return undefined;
  return {
    name: "image",
    message: `pulling ${name}`,
    stallMs: TOOL_STALL_MS,
    async run({ account }, waiter) {
      const runtime = await unlessAborted(findRuntime(needsApptainer(name), account), waiter.signal);
      if (!runtime) throw new Error(`it has no container runtime that ${account?.name ?? "the agent"} can use`);
      if (runtime.name === "apptainer") makeOwnFolder(scratchDirOf(state, entry.order.ref), account);
      // By user too, since each may have a store and registry logins of their own.
      await pulls.run(`${account?.uid} ${name}`, waiter, (leader) =>
        pullImage(runtime, name, { account, env: inherited(account) }, leader),
      );
      return { runtime, usesCdi: await hasCdiDevices(runtime, entry.order.gpus) };
    },
  };
}

function streams({ entry: { order, workDir }, spec: { slurm }, host }: StageInputs): Stage<Prepared> | undefined {
  if (!slurm || isFollower(order)) return undefined;
  return {
    name: "streams",
    message: "opening the output files",
    run: async ({ account, unbundled }, { signal }) => ({
      files: await unlessAborted(
        openStreams({ order, slurm, host, workDir, account, umask: unbundled?.umask }),
        signal,
      ),
    }),
  };
}
