import { randomBytes } from "node:crypto";
import { type Command, InvalidArgumentError } from "commander";
import { Backoff, sleep } from "../../../src/client/backoff.ts";
import type { Client } from "../../../src/client/client.ts";
import { waitForJob } from "../../../src/client/watch.ts";
import { SetupError } from "../../../src/node/setup-error.ts";
import { formatDuration } from "../../../src/protocol/format.ts";
import type { JobView } from "../../../src/protocol/job.ts";
import type { JobSpec } from "../../../src/protocol/job-spec.ts";
import { hasEnded } from "../../../src/protocol/job-states.ts";
import { sayOutage, waitForAttempt, waitForEnd } from "../../jobs/follow.ts";
import { defaultLimitOf } from "../../jobs/foreground.ts";
import { startForwarder } from "../../jobs/forwarder.ts";
import { JUPYTER_COMMAND } from "../../jobs/jupyter.ts";
import { RANK_OPTION, resolveJob } from "../../jobs/references.ts";
import { connect } from "../../login.ts";
import { defineCommand, type JsonOption } from "../../parsing/help.ts";
import { parseCount } from "../../parsing/units.ts";
import { addSourceOptions, buildSpecs, type SpecOptions } from "../../specs/build.ts";
import { addSpecOptions } from "../../specs/flags.ts";
import { describeOutcome, exitCodeFor } from "../../terminal/describe.ts";
import { print, say } from "../../terminal/output.ts";
import { untilInterrupted } from "../../terminal/signals.ts";

/** A notebook is one service on one node. A key would never match, since each spec has a new random token. */
const NOT_FOR_NOTEBOOKS: (keyof JobSpec)[] = ["type", "nodes", "leaderOnly", "key", "maxParallel", "interactive"];
const LOCAL_PORT = ["--local-port <number>", "on 127.0.0.1 (default: a free one)", parsePort] as const;

type Options = JsonOption & { localPort?: number };
type ForwardOptions = Options & { port?: number; rank: number };

export function addForwardCommands(program: Command): void {
  defineCommand(
    program,
    "forward <job>",
    "reach a job's port at 127.0.0.1, until the job ends; Ctrl-C leaves the job running",
    "labq forward 12 --port 6006 --local-port 6006",
    "labq forward last",
  )
    .option("--port <number>", "the port on the worker (default: a service's LABQ_PORT)", parsePort)
    .option(...RANK_OPTION)
    .option(...LOCAL_PORT)
    .action(forward);
  const lines = [
    "labq notebook --gpus 1 --conda torch",
    "labq notebook --vram 4GB --workdir /nfs/project --time-limit 8h",
  ];
  addSourceOptions(
    addSpecOptions(
      defineCommand(
        program,
        "notebook",
        "start JupyterLab on a worker, and print a URL for it; Ctrl-C ends it",
        ...lines,
      ),
      NOT_FOR_NOTEBOOKS,
    ),
  )
    .option(...LOCAL_PORT)
    .action(notebook);
}

function parsePort(text: string): number {
  if (parseCount(text) > 65_535) throw new InvalidArgumentError("A port is at most 65535.");
  return parseCount(text);
}

async function forward(reference: string, options: ForwardOptions): Promise<void> {
  const client = connect();
  const job = await client.call("getJob", { params: { id: await resolveJob(client, reference) } });
  if (job.owner !== (await client.call("getCaller")).name)
    throw new SetupError(`only its owner, ${job.owner}, may enter job ${job.id}`);
  const { port, rank } = options;
  if (port === undefined && job.spec.type !== "service")
    throw new SetupError(`job ${job.id} has no LABQ_PORT, which only a service gets; give --port`);
  if (rank >= job.spec.nodes)
    throw new SetupError(`job ${job.id} has no rank ${rank}; its last is ${job.spec.nodes - 1}`);
  if (hasEnded(job.state)) throw new SetupError(describeOutcome(job));
  const url = urlOf(await startForwarder(client, job.id, options.localPort ?? 0, { port, rank }), job);
  print(options, { id: job.id, url }, () => url);
  if (job.state !== "running") say(describeOutcome(job));
  await Promise.race([untilEnded(client, job.id), untilInterrupted()]);
}

async function notebook(options: Options & SpecOptions): Promise<void> {
  const client = connect();
  const env = { JUPYTER_TOKEN: randomBytes(24).toString("hex") };
  const base = {
    name: "notebook",
    tier: "interactive",
    timeLimitSeconds: await defaultLimitOf(client, options.queue),
    env,
  };
  const [spec] = await buildSpecs(client, JUPYTER_COMMAND, { ...options, type: "service" }, base);
  if (!spec) return;
  const job = await client.submit(spec);
  const { id } = job;
  const cancel = () => client.call("cancelJob", { params: { id } });
  say(`job ${id} submitted`);
  // Only Ctrl-C cancels. The notebook keeps its state when the terminal closes or the laptop sleeps.
  void untilInterrupted(["SIGINT"])
    .then(cancel)
    .then(() => say(`stopping job ${id}`));

  try {
    const url = urlOf(await startForwarder(client, id, options.localPort ?? 0), job);
    await Promise.race([untilAnswering(client, id, url), untilFirstAttemptEnds(client, id)]);
    print(options, { id, url }, () => url);
  } catch (error) {
    await cancel();
    throw error;
  }
  say(
    `the notebook ends in ${formatDuration(job.spec.timeLimitSeconds ?? 0)}; "labq extend ${id} 2h" gives it longer, and "labq forward ${id}" reaches it from elsewhere`,
  );
  await untilEnded(client, id);
}

function urlOf(port: number, { spec }: JobView): string {
  const token = spec.env?.JUPYTER_TOKEN;
  return `http://127.0.0.1:${port}/${token === undefined ? "" : `lab?token=${encodeURIComponent(token)}`}`;
}

async function untilAnswering(client: Client, id: number, url: string): Promise<void> {
  await waitForAttempt(client, id, 1);
  await waitForJob(client, id, ({ state }) => state === "running", sayOutage);
  const backoff = new Backoff(2000);
  for (let isTold = false; ; await sleep(backoff.nextMs())) {
    const answer = await fetch(new URL("/api", url)).catch(() => undefined);
    if (answer?.ok) return;
    if (!answer || isTold) continue;
    say(`Jupyter answers with HTTP status ${answer.status}; still waiting, and "labq logs ${id}" may show why`);
    isTold = true;
  }
}

/** Throws when the first attempt ends. Otherwise a service whose Jupyter is not installed would restart for ever. */
async function untilFirstAttemptEnds(client: Client, id: number): Promise<never> {
  const job = await waitForJob(
    client,
    id,
    ({ state, attempt }) => hasEnded(state) || attempt > 1 || (state === "queued" && attempt > 0),
    sayOutage,
  );
  if (job.state === "cancelled") throw new SetupError(describeOutcome(job));
  const log = new TextDecoder().decode(await client.readLog({ params: { id }, query: { attempt: 1 } }));
  const lastWords = log.trim().split("\n").at(-1) || job.reason?.message;
  throw new SetupError(
    `JupyterLab did not start: ${lastWords}. JupyterLab must be on the worker's PATH, or in --deps FILE, --conda ENV or --image IMAGE`,
  );
}

async function untilEnded(client: Client, id: number): Promise<void> {
  const job = await waitForEnd(client, id);
  say(describeOutcome(job));
  process.exitCode = job.state === "cancelled" ? 0 : exitCodeFor(job);
}
