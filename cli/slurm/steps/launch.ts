// Runs one step of srun's in a job.

import os from "node:os";
import path from "node:path";
import { sleep } from "../../../src/client/backoff.ts";
import type { Client } from "../../../src/client/client.ts";
import { SetupError } from "../../../src/node/setup-error.ts";
import type { Ledger } from "../../../src/node/steps/ledger.ts";
import { exitCodeOfStep, ownRankIn, type Step } from "../../../src/node/steps/step.ts";
import { originOf, pickVariables, portableFolder, portableVariables } from "../../../src/node/steps/variables.ts";
import type { NamingFacts } from "../../../src/protocol/slurm/file-names.ts";
import type { NodePlan } from "../../../src/protocol/step.ts";
import { hasTerminal } from "../../enter/raw-terminal.ts";
import { attachStep, openLedger } from "../../enter/step.ts";
import { readTextFile } from "../../parsing/text-file.ts";
import { complain } from "../messages.ts";
import { exportedEnvironment } from "../submit/environment.ts";
import { expandHosts } from "../syntax/hostlist.ts";
import { parseTimeLimit, parseWhole } from "../syntax/values.ts";
import { ExitReport } from "./exits.ts";
import { type Allocation, ranksOf } from "./job.ts";
import { layOut, type Wish } from "./layout.ts";
import { inheritedOptions, type SrunOptions } from "./options.ts";
import { commandOfTask, readMultiProg } from "./programs.ts";
import { openRoutes } from "./streams.ts";
import { type LaidOutStep, stepVariables } from "./variables.ts";
import { readWish } from "./wish.ts";

const POLL_MS = 200;
const SECOND_INTERRUPT_MS = 1000;
/** One Ctrl-C can arrive twice: from the terminal, and passed on by a launcher. */
const ECHO_MS = 30;
const TIMER_MS_MAX = 2 ** 31 - 1;

export interface Launch {
  job: Allocation;
  typed: SrunOptions;
  argv: string[];
  /** The job was made for this step, and so has its folder and variables already. */
  isOwnJob: boolean;
}

const say = (message: string) => complain("srun", message);

/** Resolves with srun's exit code. */
export async function launchStep(client: Client, launch: Launch): Promise<number> {
  const { job, typed, argv } = launch;
  const options = { ...inheritedOptions(job.variables), ...typed };
  const inform = "quiet" in options ? () => {} : say;
  const [required = [], excluded = []] = await Promise.all(
    [typed.nodefile ?? typed.nodelist, typed.exclude].map((list, index) => {
      const isFile = list?.includes("/") || (index === 0 && typed.nodefile);
      return ranksOf(client, job, expandHosts(list && isFile ? readTextFile(list) : (list ?? "")));
    }),
  );
  const wish = readWish(typed, job, { required, excluded }, (message) => inform(`Warning: ${message}`));
  const commands = "multi-prog" in options ? readMultiProg(argv, wish.tasks) : undefined;
  const limits = readLimits(options);
  const surroundings = surroundingsOf(launch, options);

  const ledger = await openLedger(client, job.id);
  const claimed = await claim(ledger, job, wish, options, inform);
  const { number, holdings } = claimed;
  const routes = openRoutes(options, { ...namingFactsOf(job), step: number }, wish.tasks);
  const usesTerminal = "pty" in options && hasTerminal();
  const variablesOf = stepVariables(claimed, typed, job.hosts, job.hosts[ownRankIn(job.id) ?? 0]);
  const nodes = holdings.map(({ rank, tasks }, node) => {
    const plan: NodePlan = {
      ...surroundings,
      command: commandOfTask(argv, options["task-prolog"]),
      isUnbuffered: "unbuffered" in options,
      isAppending: routes.isAppending,
      tasks: tasks.map(({ id, cards }, local) => ({
        ...{ id, cards, env: variablesOf(node, local) },
        command: commands && commandOfTask(commands[id] ?? [], options["task-prolog"]),
        label: "label" in options ? `${`${id}`.padStart(`${wish.tasks - 1}`.length)}: ` : undefined,
        ...(usesTerminal
          ? placesBesideTerminal(id)
          : routes.placesOf({ task: id, rank: node, host: job.hosts[rank] ?? "" })),
      })),
    };
    return { rank, plan };
  });

  const name = `StepId=${job.id}.${number}`;
  const report = new ExitReport();
  const stopAfter = (seconds: number, signal: "TERM" | "KILL", why: string) =>
    setTimeout(
      () => {
        say(why);
        step.signal(signal);
      },
      Math.min(TIMER_MS_MAX, seconds * 1000),
    );
  const timers: Record<string, NodeJS.Timeout> = {};
  const cpus = holdings.reduce((sum, holding) => sum + holding.cpus, 0);
  const step = attachStep(
    client,
    { jobId: job.id, number, name: typed["job-name"] ?? path.basename(argv[0] ?? ""), cpus, nodes },
    {
      ...{ usesTerminal, say, ...(!usesTerminal && routes.caller) },
      onExit(exit, rank) {
        report.add(exit, job.hosts[rank] ?? "");
        const { waitSeconds, killsOnBadExit } = limits;
        if (exit.code !== 0 && killsOnBadExit) timers.bad ??= stopAfter(0, "TERM", `Terminating ${name}`);
        if (waitSeconds > 0)
          timers.wait ??= stopAfter(waitSeconds, "KILL", `First task exited ${waitSeconds}s ago; terminating ${name}`);
      },
    },
  );
  if (limits.timeSeconds)
    timers.limit = stopAfter(
      limits.timeSeconds,
      "TERM",
      `error: *** STEP ${job.id}.${number} CANCELLED DUE TO TIME LIMIT ***`,
    );
  obeySignals(step, name, "disable-status" in options || "quit-on-interrupt" in options);
  try {
    return exitCodeOfStep(await step.ended);
  } finally {
    for (const timer of Object.values(timers)) clearTimeout(timer);
    ledger.release(number);
    await routes.close();
    report.flush();
  }
}

function readLimits(options: SrunOptions) {
  return {
    timeSeconds: options.time ? parseTimeLimit("--time", options.time) : null,
    waitSeconds: parseWhole("--wait", options.wait ?? "0", 0),
    killsOnBadExit:
      parseWhole("--kill-on-bad-exit", (options["kill-on-bad-exit"] ?? "0").replace(/^=/, "") || "1", 0) > 0,
  };
}

function surroundingsOf({ job, isOwnJob }: Launch, options: SrunOptions): Pick<NodePlan, "folder" | "env" | "umask"> {
  const umask = process.umask();
  if (isOwnJob) return { folder: ".", umask };
  const origin = ownRankIn(job.id) === undefined ? null : originOf(process.env);
  const ofSlurm = pickVariables(job.variables, (name) => name.startsWith("SLURM_"));
  // With SLURM_JOB_ID set, none of the caller's SLURM_* are exported. Under --jobid they could be another job's.
  const exported = exportedEnvironment(options.export, { ...process.env, SLURM_JOB_ID: `${job.id}` });
  const env = portableVariables({ ...ofSlurm, ...exported }, origin);
  return { folder: portableFolder(path.resolve(options.chdir ?? "."), origin), env, umask };
}

/** Waits until the job's other steps have left room. */
async function claim(
  ledger: Pick<Ledger, "claim">,
  { id, rooms }: Allocation,
  wish: Wish,
  options: SrunOptions,
  inform: (message: string) => void,
): Promise<LaidOutStep> {
  const overlaps = "overlap" in options;
  const patienceMs = "immediate" in options ? 1000 * parseWhole("--immediate", options.immediate || "0", 0) : undefined;
  for (let waitedMs = 0; ; waitedMs += POLL_MS) {
    const claimed = ledger.claim((held) => {
      const layout = layOut(rooms, wish, overlaps ? [] : held);
      return layout && { layout, holdings: overlaps ? [] : layout.map(({ tasks: _, ...holding }) => holding) };
    });
    if (claimed) {
      if (waitedMs > 0) inform(`Step created for job ${id}`);
      return { number: claimed.number, holdings: claimed.layout };
    }
    if (patienceMs !== undefined && waitedMs >= patienceMs)
      throw new SetupError(`Unable to create step for job ${id}: Requested nodes are busy`);
    if (waitedMs === 0) inform(`Job ${id} step creation temporarily disabled, retrying (Requested nodes are busy)`);
    await sleep(POLL_MS);
  }
}

function namingFactsOf({ id, variables }: Allocation): NamingFacts {
  const { SLURM_JOB_NAME = "", SLURM_JOB_USER, SLURM_ARRAY_JOB_ID, SLURM_ARRAY_TASK_ID } = variables;
  return {
    jobId: id,
    jobName: SLURM_JOB_NAME,
    user: SLURM_JOB_USER ?? os.userInfo().username,
    array: SLURM_ARRAY_JOB_ID ? { id: Number(SLURM_ARRAY_JOB_ID), index: Number(SLURM_ARRAY_TASK_ID) } : undefined,
  };
}

/** Only task 0 is seen and heard. */
function placesBesideTerminal(id: number) {
  const place = id === 0 ? "caller" : "none";
  return { stdin: place, stdout: place, stderr: "stdout" } as const;
}

function obeySignals(step: Step, name: string, isOneInterruptEnough: boolean): void {
  let aborts = 0;
  // After a second one, the watchdog ends the tasks on any node that does not answer.
  const abort = (signal: "INT" | "KILL") =>
    ++aborts > 2 ? process.exit(130) : step.signal(aborts > 1 ? "KILL" : signal);
  for (const signal of ["SIGHUP", "SIGQUIT"]) {
    process.on(signal, () => {
      say("forcing job termination");
      abort("KILL");
    });
  }
  process.on("SIGALRM", () => {});
  let lastMs = Number.NEGATIVE_INFINITY;
  process.on("SIGINT", () => {
    const gapMs = performance.now() - lastMs;
    if (gapMs < ECHO_MS) return;
    lastMs = performance.now();
    if (!isOneInterruptEnough && aborts === 0 && gapMs > SECOND_INTERRUPT_MS)
      return say("interrupt (one more within 1 sec to abort)");
    say(`sending Ctrl-C to ${name}`);
    abort("INT");
  });
}
