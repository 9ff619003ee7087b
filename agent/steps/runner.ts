// Runs the tasks that callers on other machines start on this node of an attempt. It is one of the job's own processes.
// It holds each step's streams and dials the Relay itself, so that a step loses nothing when the agent restarts.

import fs from "node:fs";
import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import { finished } from "node:stream/promises";
import { sleep } from "../../src/client/backoff.ts";
import { BatchPace } from "../../src/client/visit-pace.ts";
import { createClient } from "../../src/node/network.ts";
import { type StepSignal, Tasks } from "../../src/node/steps/tasks.ts";
import type { NodePlan } from "../../src/protocol/step.ts";
import { STREAM, type Terminal, type VisitMessage } from "../../src/protocol/visit.ts";
import { serveSocket } from "../enter/server.ts";
import { type ServedProcess, Visit } from "../enter/visit.ts";
import { type RunnerSetting, SETTING_FD } from "./runner-process.ts";

/** A silent caller may only be cut off. One that has been killed says so through its watchdog. */
const NEVER_SECONDS = 10 * 365 * 86_400;
/** At a stop, how long the last output of a step that has ended waits for its caller. */
const FETCH_MS_MAX = 20_000;
/** Tasks often exit together, and one message can tell of them all. */
const EXITS_GATHER_MS = 20;

interface HostedStep {
  visit: Visit<ServedProcess>;
  signal(name: StepSignal): Promise<void>;
  left: Promise<void>;
}

/** Resolves when the job has been told to stop, and its steps here have ended. */
export async function runStepRunner(): Promise<void> {
  const { access, ...setting } = JSON.parse(fs.readFileSync(SETTING_FD, "utf8")) as RunnerSetting;
  fs.closeSync(SETTING_FD);
  Object.assign(process.env, access);
  const client = createClient(setting.url, "");
  const steps = new Map<string, HostedStep>();
  const stopped = Promise.withResolvers<void>();
  let isStopping = false;

  const find = async ({ id, step: plan, terminal }: VisitMessage<"open">) => {
    const known = steps.get(id);
    if (known && !known.visit.hasClientLeft) return known.visit;
    if (known || !plan) throw new Error("the step has gone from there");
    if (isStopping) throw new Error("it is ending");
    const step = host(plan, terminal, setting);
    steps.set(id, step);
    void Promise.all([step.left, step.visit.process.ended]).then(() => steps.delete(id));
    return step.visit;
  };
  createInterface(process.stdin).on("line", (ticket) => void serveSocket(client, ticket, find).catch(() => {}));

  // A signal for all of the job's processes reaches the tasks by itself.
  for (const signal of ["SIGHUP", "SIGINT", "SIGQUIT", "SIGUSR2", "SIGALRM"]) process.on(signal, () => {});
  process.on("SIGTERM", () => stopped.resolve());
  await stopped.promise;
  isStopping = true;
  await Promise.all(
    [...steps.values()].map(async ({ visit, signal, left }) => {
      await signal("TERM");
      await visit.process.ended;
      await Promise.race([left, sleep(FETCH_MS_MAX)]);
    }),
  );
}

function host(
  plan: NodePlan,
  terminal: Terminal | undefined,
  { env, workDir }: Omit<RunnerSetting, "access">,
): HostedStep {
  const [stdin, stdout, stderr, events] = [new PassThrough(), new PassThrough(), new PassThrough(), new PassThrough()];
  const pace = new BatchPace();
  const left = Promise.withResolvers<void>();
  let hurrying: NodeJS.Timeout | undefined;
  const hurry = () => {
    if (hurrying) return;
    hurrying = setTimeout(() => {
      hurrying = undefined;
      visit.streams.hurry();
    }, EXITS_GATHER_MS);
  };
  const tasks = new Tasks(plan, {
    ...{ own: env, workDir, stdin, stdout, stderr, terminal },
    onStarted() {
      if (terminal) return;
      stdin.on("data", () => {
        pace.restart();
        hurry();
      });
    },
    onExit(exit) {
      events.write(`${JSON.stringify(exit)}\n`);
      hurry();
    },
  });
  const signal = (name: StepSignal) => {
    if (name === "TERM") pace.stayPrompt();
    else pace.restart();
    hurry();
    return tasks.signal(name);
  };
  const served = {
    ...{ stdin, stdout, stderr, hasExited: false },
    ended: tasks.ended.then(async (): Promise<number> => {
      served.hasExited = true;
      await Promise.all([stdout, stderr, events].map((stream) => finished(stream.end())));
      return 0;
    }),
    endInput: async () => void stdin.end(),
    resize: (size: Omit<Terminal, "type">) => tasks.resize(size),
  };
  const visit: Visit<ServedProcess> = new Visit<ServedProcess>(served, {
    abandonedAfterSeconds: NEVER_SECONDS,
    pace: terminal ? undefined : pace,
    isSilenceExcused: () => true,
    // SIGHUP means that the caller has left for good.
    signal: (name) => signal(name === "HUP" ? "KILL" : (name as StepSignal)),
    explainKill: () => undefined,
    onLeft: () => left.resolve(),
  });
  visit.streams.carry(STREAM.events, events);
  return { visit, signal, left: left.promise };
}
