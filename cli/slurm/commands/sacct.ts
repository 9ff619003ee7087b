import { plain } from "../../terminal/output.ts";
import { connectForSlurm } from "../login.ts";
import {
  ACCOUNTING_COLUMNS,
  type AccountingColumn,
  accountedStateOf,
  type Line,
  parseAccountingFormat,
} from "../reports/accounting-fields.ts";
import { foldArrays } from "../reports/arrays.ts";
import { refuseOperands } from "../reports/columns.ts";
import { NO_DUMPS, ONE_CLUSTER } from "../reports/common-options.ts";
import { listFiltered, soleName } from "../reports/filters.ts";
import { cpusOf, parseStates, type State } from "../reports/job-facts.ts";
import type { ListedJob } from "../reports/jobs.ts";
import { idsOf, matcherOf, parseReferences } from "../reports/references.ts";
import { stepsOf } from "../reports/steps.ts";
import { MEMORY_UNITS, printLines } from "../reports/values.ts";
import { accepted, honoured, type Parsed, parseOptions, refused } from "../syntax/options.ts";
import { invalid, parseMoment, parseTimeLimit } from "../syntax/values.ts";

export const OPTIONS = {
  accounts: honoured("-A NAMES"),
  allclusters: accepted("-L", "There is one cluster"),
  allocations: honoured("-X"),
  allusers: honoured("-a", "Inside a job, only its owner's jobs are seen"),
  associations: refused("-x IDS", "there are no associations"),
  "batch-script": refused("-B", "the script is sealed, and only the job's worker can read it"),
  brief: honoured("-b"),
  completion: accepted("-c", "There is one record of jobs"),
  constraints: honoured("-C NAMES"),
  delimiter: honoured("TEXT"),
  duplicates: refused("-D", "only a job's latest run is listed; `labq show` has the others"),
  endtime: honoured("-E TIME"),
  "env-vars": refused("", "the environment is sealed, and only the job's worker can read it"),
  file: refused("-f PATH", "there is no file of records"),
  flags: refused("-F FLAGS", "they are not recorded"),
  format: honoured("-o --fields FIELDS", "What labq does not measure, such as MaxRSS and TotalCPU, is empty"),
  group: refused("-g --gid GROUPS", "a job's group is not recorded"),
  help: honoured("-h --usage"),
  helpformat: honoured("-e"),
  jobs: honoured("-j IDS"),
  long: honoured("-l"),
  name: honoured("NAMES"),
  ncpus: honoured("-I RANGE"),
  nnodes: honoured("-i RANGE"),
  noconvert: honoured(""),
  nodelist: honoured("-N HOSTS"),
  noheader: honoured("-n"),
  parsable: honoured("-p"),
  parsable2: honoured("-P"),
  partition: honoured("-r NAMES"),
  qos: honoured("-q NAMES"),
  reason: refused("-R REASONS", "why a job waited is not kept"),
  starttime: honoured("-S TIME", "Held jobs and those with dependencies are listed too"),
  state: honoured("-s STATES"),
  "timelimit-max": honoured("-K TIME"),
  "timelimit-min": honoured("-k TIME"),
  truncate: honoured("-T"),
  units: honoured("UNIT"),
  "use-local-uid": accepted("", "The uid is the submitter's"),
  user: honoured("-u --uid NAMES", "A labq or Unix name. Your own Unix name means you"),
  verbose: accepted("-v", "It adds nothing"),
  wckeys: honoured("-W NAMES"),
  "whole-hetjob": accepted("[CHOICE]", "There are no heterogeneous jobs"),
  ...ONE_CLUSTER,
  ...NO_DUMPS,
};
type Name = keyof typeof OPTIONS;
type Options = Parsed<Name>["options"];

const USUAL_FORMAT = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode";
const FORMATS: Options = {
  brief: "JobID,State,ExitCode",
  long: `JobID JobIDRaw JobName Partition MaxVMSize MaxVMSizeNode MaxVMSizeTask AveVMSize MaxRSS MaxRSSNode MaxRSSTask AveRSS
    MaxPages MaxPagesNode MaxPagesTask AvePages MinCPU MinCPUNode MinCPUTask AveCPU NTasks AllocCPUS Elapsed State ExitCode
    AveCPUFreq ReqCPUFreqMin ReqCPUFreqMax ReqCPUFreqGov ReqMem ConsumedEnergy MaxDiskRead MaxDiskReadNode MaxDiskReadTask
    AveDiskRead MaxDiskWrite MaxDiskWriteNode MaxDiskWriteTask AveDiskWrite ReqTRES AllocTRES TRESUsageInAve TRESUsageInMax
    TRESUsageInMaxNode TRESUsageInMaxTask TRESUsageInMin TRESUsageInMinNode TRESUsageInMinTask TRESUsageInTot
    TRESUsageOutMax TRESUsageOutMaxNode TRESUsageOutMaxTask TRESUsageOutAve TRESUsageOutTot`,
};

/** More is asked for than the window holds, since this machine's clock may differ from the scheduler's. */
const CLOCK_SLACK_SECONDS = 300;

export async function main(args: string[]): Promise<number> {
  const { given, options, operands } = parseOptions(OPTIONS, args);
  refuseOperands(operands);
  if (options.helpformat !== undefined) return listFields();
  const allOf = (wanted: Name) => given.flatMap(([name, value]) => (name === wanted ? value : []));
  const listOf = (name: Name) => allOf(name).join(",") || undefined;
  const formats = given.flatMap(([name, value]) => (name === "format" ? value : (FORMATS[name] ?? [])));
  const columns = parseAccountingFormat(formats.join(",") || process.env.SACCT_FORMAT || USUAL_FORMAT);
  const unit = options.units?.toUpperCase() ?? (options.noconvert === undefined ? undefined : "M");
  if (unit !== undefined && !MEMORY_UNITS.includes(unit)) throw invalid("--units", unit, MEMORY_UNITS.join(", "));
  const references = parseReferences(allOf("jobs"));
  const ids = idsOf(references);
  const states = options.state === undefined ? undefined : parseStates(allOf("state").join(","));
  const isOfSize = sizeTestOf(options);
  const { fromMs } = windowOf(options, Date.now());

  const isEveryone = options.allusers !== undefined || options.user === "-1";
  const filters = {
    me: !isEveryone && !ids && options.user === undefined,
    user: isEveryone ? undefined : listOf("user"),
    ...{ name: listOf("name"), partition: listOf("partition"), account: listOf("accounts"), qos: listOf("qos") },
    ...{ wckey: listOf("wckeys"), constraint: listOf("constraints"), nodelist: options.nodelist },
  };
  const listing = await listFiltered(connectForSlurm(), filters, {
    ids,
    name: soleName(filters),
    endedWithinSeconds:
      fromMs > 0 ? Math.max(0, Math.ceil((Date.now() - fromMs) / 1000)) + CLOCK_SLACK_SECONDS : undefined,
    steps: options.allocations === undefined || columns.some(({ name }) => name === "DerivedExitCode"),
  });

  const window = windowOf(options, listing.nowMs);
  const referencesTo = matcherOf(references);
  const isAsked = (job: ListedJob, suffix?: string) =>
    !ids ||
    referencesTo(job).some(({ step }) => step === undefined || step === suffix || options.allocations !== undefined);
  const jobs = listing.jobs
    .filter((job) => listing.passes(job) && isOfSize(job) && wasIn(job, window, states))
    .filter((job) => !ids || referencesTo(job).length > 0);
  const lines = foldArrays(jobs, references).flatMap((whole): Line[] => {
    const cut = <Run extends Times>(run: Run) => (options.truncate === undefined ? run : truncate(run, window));
    const job = cut(whole);
    const steps = options.allocations === undefined ? stepsOf(whole).map(cut) : [];
    return [undefined, ...steps].flatMap((step) => (isAsked(job, step?.suffix) ? { job, step, unit } : []));
  });
  printLines(render(columns, lines, options));
  return 0;
}

interface Window {
  fromMs: number;
  toMs: number;
}
type Times = Pick<ListedJob, "startedAtMs" | "finishedAtMs">;

/** With states, it is by default one moment and not a span. */
function windowOf({ starttime, endtime, jobs, state }: Options, nowMs: number): Window {
  const parse = (option: string, text: string) =>
    parseMoment(option, text, { now: new Date(nowMs), isPast: true }).getTime();
  const usualFromMs = jobs ? 0 : state ? nowMs : new Date(nowMs).setHours(0, 0, 0, 0);
  const fromMs = starttime === undefined ? usualFromMs : parse("--starttime", starttime);
  const usualToMs = state && starttime !== undefined ? fromMs : Math.max(nowMs, fromMs);
  const toMs = endtime === undefined ? usualToMs : parse("--endtime", endtime);
  if (starttime !== undefined && toMs < fromMs) throw invalid("--endtime", `${endtime}`, "a time after --starttime");
  return { fromMs: Math.min(fromMs, toMs), toMs };
}

function wasIn(job: ListedJob, { fromMs, toMs }: Window, states: Set<State> | undefined): boolean {
  const { submittedAtMs, startedAtMs, finishedAtMs } = job;
  const overlaps = (beginMs: number | undefined, endMs = Number.POSITIVE_INFINITY) =>
    beginMs !== undefined && Math.floor(beginMs / 1000) <= Math.floor(toMs / 1000) && endMs >= fromMs;
  if (!states) return overlaps(submittedAtMs, finishedAtMs);
  if (states.has("PENDING") && overlaps(submittedAtMs, startedAtMs ?? finishedAtMs)) return true;
  if (states.has("RUNNING") && overlaps(startedAtMs, finishedAtMs)) return true;
  return states.has(accountedStateOf(job)) && overlaps(finishedAtMs, finishedAtMs);
}

function truncate<Run extends Times>(run: Run, { fromMs, toMs }: Window): Run {
  const clamp = (atMs: number) => Math.min(toMs, Math.max(fromMs, atMs));
  const { startedAtMs, finishedAtMs = toMs } = run;
  return startedAtMs === undefined
    ? run
    : { ...run, startedAtMs: clamp(startedAtMs), finishedAtMs: clamp(finishedAtMs) };
}

/** A least value without a greatest asks for exactly that. */
function sizeTestOf(options: Options): (job: ListedJob) => boolean {
  const rangeOf = (name: Name) => {
    const text = options[name];
    if (text === undefined) return [0, Number.POSITIVE_INFINITY];
    const [, least, most = least] = /^(\d+)(?:-(\d+))?$/.exec(text) ?? [];
    if (least === undefined) throw invalid(`--${name}`, text, "a number, or MIN-MAX");
    return [Number(least), Number(most)];
  };
  const limitOf = (name: Name) =>
    options[name] === undefined ? undefined : (parseTimeLimit(`--${name}`, options[name]) ?? Number.POSITIVE_INFINITY);
  const [cpus, nodes, shortest] = [rangeOf("ncpus"), rangeOf("nnodes"), limitOf("timelimit-min")];
  const limits = [shortest ?? 0, limitOf("timelimit-max") ?? shortest ?? Number.POSITIVE_INFINITY];
  const isWithin = (amount: number, [least = 0, most = 0]: number[]) => amount >= least && amount <= most;
  return (job) =>
    isWithin(cpusOf(job), cpus) &&
    isWithin(job.nodes, nodes) &&
    isWithin(job.timeLimitSeconds ?? Number.POSITIVE_INFINITY, limits);
}

function render(columns: AccountingColumn[], lines: Line[], options: Options): string[] {
  const rows = lines.map((line) => columns.map(({ textOf }) => plain(`${textOf(line) ?? ""}`)));
  const { parsable, parsable2, delimiter = "|", noheader } = options;
  if ((parsable ?? parsable2) !== undefined) {
    const header = noheader === undefined ? [columns.map(({ name }) => name)] : [];
    return [...header, ...rows].map((cells) => cells.join(delimiter) + (parsable2 === undefined ? delimiter : ""));
  }
  const header = [
    columns.map(({ name, width }) => name.slice(0, Math.abs(width))),
    columns.map(({ width }) => "-".repeat(Math.abs(width))),
  ];
  const fit = (text: string, width: number) => {
    const size = Math.abs(width);
    if (text.length > size) return `${text.slice(0, size - 1).toWellFormed()}+`;
    return width < 0 ? text.padEnd(size) : text.padStart(size);
  };
  return [...(noheader === undefined ? header : []), ...rows].map((cells) =>
    columns.map(({ width }, at) => `${fit(cells[at] ?? "", width)} `).join(""),
  );
}

function listFields(): number {
  const names = ACCOUNTING_COLUMNS.map(({ name }) => name.padEnd(19));
  printLines(names.flatMap((_, at) => (at % 4 === 0 ? names.slice(at, at + 4).join(" ") : [])));
  return 0;
}
