// The fields of sacct.

import { SetupError } from "../../../src/node/setup-error.ts";
import { CLUSTER_NAME } from "../../../src/protocol/slurm/job.ts";
import { foldHosts } from "../syntax/hostlist.ts";
import { labelOf } from "./arrays.ts";
import { DEFAULT_QOS } from "./filters.ts";
import * as facts from "./job-facts.ts";
import type { ListedJob } from "./jobs.ts";
import type { ListedStep } from "./steps.ts";
import { longSpan, memory, moment, secondsBetween, splitList } from "./values.ts";

/** A job's own line, or that of one of its steps. */
export interface Line {
  job: ListedJob;
  step?: ListedStep;
  /** For memory. */
  unit?: string;
}

type Value = string | number | undefined;
/** A negative width puts the value on the left. labq does not measure a field that has no function. */
type Row = [name: string, width: number, textOf?: (line: Line) => Value];

export interface AccountingColumn {
  name: string;
  width: number;
  textOf(line: Line): Value;
}

const ofJob = (textOf: (job: ListedJob, unit?: string) => Value) => (line: Line) =>
  line.step ? undefined : textOf(line.job, line.unit);
const suffixOf = ({ step }: Line) => (step ? `.${step.suffix}` : "");
const resourcesOf = ({ job, step }: Line) => step ?? facts.resourcesOf(job);
const cpusOf = (line: Line) => resourcesOf(line).cpus;
const hasStarted = ({ job }: Line) => job.startedAtMs !== undefined;
const tresOf = (line: Line) =>
  facts
    .tresOf(resourcesOf(line), line.unit)
    .filter((each) => !line.step || !each.startsWith("billing"))
    .sort()
    .join(",");

function elapsedOf({ job, step }: Line): number {
  return step ? secondsBetween(step.startedAtMs, step.finishedAtMs ?? job.nowMs) : facts.elapsedOf(job);
}

function waitOf(job: ListedJob): number {
  const untilMs = job.startedAtMs ?? job.finishedAtMs ?? job.nowMs;
  return secondsBetween(facts.eligibleAtMsOf(job) ?? untilMs, untilMs);
}

/** Tools that read sacct do not expect COMPLETING. */
export function accountedStateOf(job: ListedJob): facts.State {
  return job.state === "stopping" ? "RUNNING" : facts.stateOf(job);
}

function stateTextOf({ job, step }: Line): string {
  if (step) return step.state;
  // Only an admin can cancel another person's job, so that shows as root.
  const isByPerson = job.state === "cancelled" && job.cancelledBy !== undefined;
  return isByPerson ? `CANCELLED by ${job.cancelledBy === job.owner ? job.uid : 0}` : accountedStateOf(job);
}

function exitTextOf({ job, step }: Line): string {
  const state = step?.state ?? facts.stateOf(job);
  if (state === "OUT_OF_MEMORY") return "0:125";
  return (step?.exit ?? (state === "FAILED" ? facts.exitOfJob(job) : [0, 0])).join(":");
}

const unmeasured = (width: number, names: string): Row[] => names.split(" ").map((name) => [name, width]);
const usageFields = ["In", "Out"].flatMap((way) =>
  ["Ave", "Max", "MaxNode", "MaxTask", "Min", "MinNode", "MinTask", "Tot"].map((kind): Row => {
    const name = `TRESUsage${way}${kind}`;
    return [name, name.length];
  }),
);

const ROWS: Row[] = [
  ["Account", 10, ({ job }) => job.account],
  ["AllocCPUS", 10, cpusOf],
  ["AllocNodes", 10, (line) => (hasStarted(line) ? resourcesOf(line).nodes : 0)],
  ["AllocTRES", 10, (line) => (hasStarted(line) ? tresOf(line) : undefined)],
  ["Cluster", 10, () => CLUSTER_NAME],
  ["Comment", 14, ofJob((job) => job.comment)],
  ["Constraints", 19, ofJob((job) => job.constraint)],
  ["CPUTime", 10, (line) => longSpan(elapsedOf(line) * cpusOf(line))],
  ["CPUTimeRAW", 10, (line) => elapsedOf(line) * cpusOf(line)],
  ["DBIndex", -10, ({ job }) => job.id],
  ["DerivedExitCode", 15, ofJob((job) => facts.derivedExitOf(job).join(":"))],
  ["Elapsed", 10, (line) => longSpan(elapsedOf(line))],
  ["ElapsedRaw", 10, elapsedOf],
  ["Eligible", 19, ({ job, step }) => moment(step?.startedAtMs ?? facts.eligibleAtMsOf(job), "Unknown")],
  ["End", 19, ({ job, step }) => moment((step ?? job).finishedAtMs, "Unknown")],
  ["ExitCode", 8, exitTextOf],
  ["JobID", -12, (line) => labelOf(line.job) + suffixOf(line)],
  ["JobIDRaw", -12, (line) => line.job.id + suffixOf(line)],
  ["JobName", 10, ({ job, step }) => step?.name ?? facts.nameOf(job)],
  ["NCPUS", 10, cpusOf],
  ["NNodes", 8, (line) => resourcesOf(line).nodes],
  ["NodeList", 15, ({ job, step }) => foldHosts((step ?? job).hosts) || "None assigned"],
  ["NTasks", 8, ({ step }) => step?.tasks],
  ["Partition", 10, ofJob((job) => job.partition)],
  ["Priority", 10, ofJob(facts.priorityOf)],
  ["QOS", 10, ofJob((job) => job.qos ?? DEFAULT_QOS)],
  ["Reason", 22, ofJob((job) => (job.startedAtMs === undefined ? facts.reasonOf(job) : "None"))],
  ["ReqCPUS", 8, ({ job, step }) => step?.cpus ?? Math.ceil(job.cpus) * job.nodes],
  ["ReqMem", 10, ofJob((job, unit) => memory(job.memoryMiB * job.nodes, unit))],
  ["ReqNodes", 8, (line) => resourcesOf(line).nodes],
  ["ReqTRES", 10, ofJob((job, unit) => tresOf({ job: { ...job, allocatedCpus: undefined, allocatedGpus: 0 }, unit }))],
  ["Reserved", 10, ofJob((job) => longSpan(waitOf(job)))],
  ["ResvCPU", 10, ofJob((job) => longSpan(waitOf(job) * facts.cpusOf(job)))],
  ["ResvCPURAW", 10, ofJob((job) => waitOf(job) * facts.cpusOf(job))],
  ["Start", 19, ({ job, step }) => moment((step ?? job).startedAtMs, job.finishedAtMs ? "None" : "Unknown")],
  ["State", 10, stateTextOf],
  ["Submit", 19, ({ job, step }) => moment(step?.startedAtMs ?? job.submittedAtMs, "Unknown")],
  ["Suspended", 10, () => longSpan(0)],
  ["Timelimit", 10, ofJob(({ timeLimitSeconds: limit }) => (limit === null ? "UNLIMITED" : longSpan(limit)))],
  ["TimelimitRaw", 10, ofJob(({ timeLimitSeconds: limit }) => (limit === null ? "UNLIMITED" : Math.ceil(limit / 60)))],
  ["UID", 6, ofJob((job) => job.uid)],
  ["User", 9, ofJob((job) => job.user)],
  ["WCKey", 10, ofJob((job) => job.wckey)],
  ["WorkDir", 20, ofJob((job) => job.workdir)],
  ...unmeasured(6, "GID QOSRAW"),
  ...unmeasured(7, "AssocID"),
  ...unmeasured(8, "MaxPages ReservationId"),
  ...unmeasured(9, "Group Layout"),
  ...unmeasured(10, "AveCPU AveCPUFreq AvePages AveRSS AveVMSize MaxRSS MaxRSSNode MaxRSSTask MaxVMSize MinCPU"),
  ...unmeasured(10, "MinCPUNode MinCPUTask ReqCPUFreq SystemCPU TotalCPU UserCPU WCKeyID"),
  ...unmeasured(12, "MaxDiskRead MaxDiskWrite MaxPagesNode McsLabel"),
  ...unmeasured(13, "ReqCPUFreqGov ReqCPUFreqMax ReqCPUFreqMin"),
  ...unmeasured(14, "AveDiskRead AveDiskWrite ConsumedEnergy MaxPagesTask MaxVMSizeNode MaxVMSizeTask"),
  ...unmeasured(15, "AdminComment MaxDiskReadNode MaxDiskReadTask SystemComment"),
  ...unmeasured(16, "BlockID MaxDiskWriteNode MaxDiskWriteTask"),
  ...unmeasured(17, "ConsumedEnergyRaw"),
  ...unmeasured(19, "Container Flags"),
  ...unmeasured(20, "Reservation SubmitLine"),
  ...usageFields,
];

/** In order of name, so a shortened name means the first that begins with it. */
export const ACCOUNTING_COLUMNS = ROWS.map(
  ([name, width, textOf = () => undefined]): AccountingColumn => ({ name, width, textOf }),
).sort((a, b) => (a.name.toLowerCase() < b.name.toLowerCase() ? -1 : 1));

/** Such as "jobid,state%20,jobname%-30". */
export function parseAccountingFormat(format: string): AccountingColumn[] {
  return splitList(format.replace(/\s+/g, ",")).flatMap((item) => {
    const [, typed = "", width] = /^([^%]+)(?:%(-?\d{0,4}))?$/.exec(item.toLowerCase()) ?? [];
    const found = typed && ACCOUNTING_COLUMNS.find(({ name }) => name.toLowerCase().startsWith(typed));
    const columns = typed === "all" ? ACCOUNTING_COLUMNS : found ? [found] : undefined;
    if (!columns) throw new SetupError(`Invalid field requested: "${item.slice(0, 200)}"`);
    return columns.map((column) => ({ ...column, width: Number(width) || column.width }));
  });
}
