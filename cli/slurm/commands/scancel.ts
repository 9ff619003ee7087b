import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../../../src/client/client.ts";
import { SetupError } from "../../../src/node/setup-error.ts";
import type { SignalName, SignalTarget } from "../../../src/protocol/signals.ts";
import { actOnEach, NO_SUCH_JOB } from "../control/acting.ts";
import { connectForSlurm } from "../login.ts";
import { complain } from "../messages.ts";
import { labelOf } from "../reports/arrays.ts";
import { optionsOfVariables } from "../reports/columns.ts";
import { ONE_CLUSTER } from "../reports/common-options.ts";
import { listFiltered } from "../reports/filters.ts";
import { parseStates, stateOf } from "../reports/job-facts.ts";
import { type ListedJob, listJobs } from "../reports/jobs.ts";
import { idsOf, parseReferences, type Reference, resolve } from "../reports/references.ts";
import { accepted, honoured, parseOptions, refused } from "../syntax/options.ts";
import { parseSignal } from "../syntax/values.ts";

export const OPTIONS = {
  account: honoured("-A NAMES"),
  batch: honoured("-b", "The signal goes to the script alone"),
  clusters: ONE_CLUSTER.clusters,
  ctld: accepted("", "Every request goes to the scheduler"),
  full: honoured("-f", "The signal goes to all of the job's processes"),
  hurry: accepted("-H", "There are no burst buffers"),
  interactive: refused("-i", "it does not ask; list the jobs first with squeue"),
  me: honoured(""),
  name: honoured("-n --jobname NAMES"),
  nodelist: honoured("-w HOSTS"),
  partition: honoured("-p NAMES"),
  qos: honoured("-q NAMES"),
  quiet: honoured("-Q"),
  reservation: refused("-R NAME", "there are no named reservations"),
  sibling: refused("CLUSTER", "there is one cluster"),
  signal: honoured("-s SIGNAL", "It goes to the tasks of the job's steps. KILL cancels the job"),
  state: honoured("-t STATES"),
  user: honoured("-u NAMES", "No other filter reaches another person's jobs, and this one only for an admin"),
  verbose: honoured("-v"),
  wckey: honoured("NAMES"),
};
type Name = keyof typeof OPTIONS;

const VARIABLES = {
  ...{ account: "ACCOUNT", name: "NAME", partition: "PARTITION", qos: "QOS", state: "STATE", user: "USER" },
  ...{ wckey: "WCKEY", batch: "BATCH", full: "FULL", verbose: "VERBOSE", interactive: "INTERACTIVE" },
};
const FILTERS: Name[] = ["account", "me", "name", "nodelist", "partition", "qos", "state", "user", "wckey"];

/** A job shows as RUNNING while it is prepared, and can be sent a signal only afterwards. */
const PREPARATION_WAITS_MS = [50, 100, 200, 400, 800, ...Array<number>(30).fill(2000)];

export async function main(args: string[]): Promise<number> {
  const { options: given, operands } = parseOptions(OPTIONS, args);
  const inherited = optionsOfVariables<Name>("SCANCEL", VARIABLES);
  const options = { ...inherited, ...given };
  const isSet = (name: Name) => given[name] !== undefined || /^t/i.test(inherited[name] ?? "");
  if (isSet("interactive")) throw new SetupError(`labq cannot honour SCANCEL_INTERACTIVE: ${OPTIONS.interactive.note}`);
  const references = parseReferences(operands);
  const ids = idsOf(references);
  if (!ids && FILTERS.every((name) => options[name] === undefined))
    throw new SetupError("No job identification provided");
  const target: SignalTarget = isSet("full") ? "all" : isSet("batch") ? "command" : "steps";
  const asked = options.signal === undefined ? undefined : parseSignal("--signal", options.signal);
  const signal = asked === "KILL" && target === "steps" ? undefined : asked;
  for (const { text, step } of references)
    if (step !== undefined && step !== "batch")
      throw new SetupError(`labq cannot reach the single step ${text}: signal its srun, or name the whole job`);
  const states = options.state === undefined ? undefined : parseStates(options.state);

  const client = connectForSlurm();
  const me = options.me !== undefined || (!ids && options.user === undefined);
  const listing = await listFiltered(client, { ...options, me }, { ids, endedWithinSeconds: 0 });
  const isChosen = (job: ListedJob) => listing.passes(job) && (states?.has(stateOf(job)) ?? true);
  const named = resolve(references, listing.jobs);
  const chosen = [...new Set(ids ? [...named.values()].flat() : listing.jobs)].filter(isChosen);

  const isVerbose = isSet("verbose");
  const verb = signal ? `Signal ${signal} to ${target === "command" ? "batch " : ""}job` : "Terminating job";
  const fail = (label: string, why: string) => complain("scancel", `error: Kill job error on job id ${label}: ${why}`);
  if (isVerbose)
    for (const label of ids ? references.map(({ text }) => text) : chosen.map(labelOf))
      complain("scancel", `${verb} ${label}`);
  // Cancelling a job that is gone is no failure, and signalling one is.
  const missing = references.filter((reference) => named.get(reference)?.length === 0);
  const isMissingFatal = signal !== undefined && options.quiet === undefined;
  if (isVerbose || isMissingFatal)
    for (const { text, id } of missing)
      fail(text, listing.unknownIds.has(id) || signal ? NO_SUCH_JOB : "Job/step already completing or completed");

  if (!signal) {
    const orders = cancelOrdersOf(chosen, listing.jobs, references);
    return actOnEach(
      orders,
      (order) => cancel(client, order),
      ({ job, isArray }, why) => fail(isArray ? `${job.array?.id}` : labelOf(job), why),
    );
  }
  const withStep = (step?: string) => [...named].flatMap(([reference, jobs]) => (reference.step === step ? jobs : []));
  const ofScript = new Set(withStep("batch"));
  // A waiting job is an error only where it alone was named.
  const alone = new Set([...named.values()].flatMap((jobs) => (jobs.length === 1 ? jobs : [])));
  const signalled = chosen.filter((job) => job.state !== "queued" || alone.has(job));
  const send = (job: ListedJob) => sendSignal(client, job, signal, ofScript.has(job) ? "command" : target);
  const code = await actOnEach(signalled, send, (job, why) => fail(labelOf(job), why));
  return code || Number(isMissingFatal && missing.length > 0);
}

interface CancelOrder {
  job: ListedJob;
  /** For all of the job's array. */
  isArray: boolean;
}

/** An array whose unfinished tasks are all chosen takes one request. */
function cancelOrdersOf(chosen: ListedJob[], listed: ListedJob[], references: Reference[]): CancelOrder[] {
  const listedByArray = Map.groupBy(listed, ({ array }) => array?.id);
  const ids = new Set(idsOf(references));
  return [...Map.groupBy(chosen, ({ array }) => array?.id)].flatMap(([arrayId, jobs]) => {
    // A task that was named by its own id is listed without the others.
    const isListedWhole = arrayId !== undefined && (ids.size === 0 || ids.has(arrayId));
    const isArray = isListedWhole && jobs.length > 1 && jobs.length === listedByArray.get(arrayId)?.length;
    return (isArray ? jobs.slice(0, 1) : jobs).map((job) => ({ job, isArray }));
  });
}

function cancel(client: Client, { job: { id, queue, jobSet }, isArray }: CancelOrder): Promise<unknown> {
  return isArray && jobSet
    ? client.call("cancelJobSet", { params: { queue, set: jobSet } })
    : client.call("cancelJob", { params: { id } });
}

async function sendSignal(client: Client, job: ListedJob, signal: SignalName, target: SignalTarget): Promise<void> {
  let { id, state } = job;
  if (state === "queued") throw new SetupError("Job is pending execution");
  for (const waitMs of PREPARATION_WAITS_MS) {
    if (state !== "starting") break;
    await sleep(waitMs);
    state = (await listJobs(client, { ids: [id] })).jobs.find((each) => each.id === id)?.state ?? "failed";
  }
  await client.call("signalJob", { params: { id }, body: { signal, target } });
}
