// The fields of squeue's -o and -O.

import { CLUSTER_NAME } from "../../../src/protocol/slurm/job.ts";
import { foldHosts } from "../syntax/hostlist.ts";
import { indexesOf, labelOf } from "./arrays.ts";
import { type Field, field } from "./columns.ts";
import { DEFAULT_QOS } from "./filters.ts";
import * as facts from "./job-facts.ts";
import type { ListedJob } from "./jobs.ts";
import type { ListedStep } from "./steps.ts";
import { memory, moment, secondsBetween, shortSpan } from "./values.ts";

const NULL = "(null)";
const NEVER = Number.MAX_SAFE_INTEGER;

const ofJob = field<ListedJob>;

function span<Row>(keys: string, header: string, secondsOf: (row: Row) => number | null): Field<Row> {
  const textOf = (seconds: number | null) => (seconds === null ? "UNLIMITED" : shortSpan(seconds));
  return field(keys, header, (row) => textOf(secondsOf(row)), {
    rankOf: (row) => secondsOf(row) ?? NEVER,
    isWhole: () => true,
  });
}

function time<Row>(keys: string, header: string, atMsOf: (row: Row) => number | undefined): Field<Row> {
  return field(keys, header, (row) => moment(atMsOf(row), "N/A"), { rankOf: (row) => atMsOf(row) ?? NEVER });
}

function placeOrReasonOf(job: ListedJob): string {
  return job.state === "queued" || job.state === "failed" ? `(${facts.reasonOf(job)})` : foldHosts(job.hosts);
}

function timeLeftOf(job: ListedJob): number | null {
  return job.timeLimitSeconds === null ? null : Math.max(0, job.timeLimitSeconds - facts.elapsedOf(job));
}

const memoryOf = (job: ListedJob) => (job.memory?.per === "cpu" ? job.memory.sizeMiB : job.memoryMiB);
const waitStatusOf = ([code, signal]: [number, number]) => code * 256 + signal;

/** labq's ids grow longer than Slurm's, and a format made for those must not cut them. */
const UNCUT_ID = { isWhole: ({ indexes }: ListedJob) => indexes === undefined };

export const JOB_FIELDS: Field<ListedJob>[] = [
  ofJob("a Account", "ACCOUNT", (job) => job.account ?? NULL),
  ofJob("A JobID", "JOBID", (job) => job.id, UNCUT_ID),
  ofJob("b tres-per-node gres", "TRES_PER_NODE", (job) => facts.gresOf(job) ?? "N/A"),
  ofJob("B BatchHost", "EXEC_HOST", (job) => job.hosts[0] ?? "n/a"),
  ofJob("c MinCpus", "MIN_CPUS", (job) => Math.ceil(job.cpus)),
  ofJob("C NumCPUs", "CPUS", facts.cpusOf),
  ofJob("D NumNodes", "NODES", (job) => job.nodes),
  time("e EndTime", "END_TIME", facts.endMsOf),
  ofJob("E Dependency", "DEPENDENCY", (job) => facts.dependencyOf(job) ?? NULL),
  ofJob("f Feature", "FEATURES", (job) => job.constraint ?? NULL),
  ofJob("F ArrayJobID", "ARRAY_JOB_ID", (job) => job.array?.id ?? job.id, UNCUT_ID),
  ofJob("h OverSubscribe", "OVER_SUBSCRIBE", (job) => (job.exclusive ? "NO" : "OK")),
  ofJob("i JobArrayID", "JOBID", labelOf, UNCUT_ID),
  ofJob("j Name", "NAME", facts.nameOf),
  ofJob("k Comment", "COMMENT", (job) => job.comment ?? NULL),
  ofJob("K ArrayTaskID", "ARRAY_TASK_ID", (job) => indexesOf(job) ?? "N/A"),
  span("l TimeLimit", "TIME_LIMIT", (job) => job.timeLimitSeconds),
  span("L TimeLeft", "TIME_LEFT", timeLeftOf),
  ofJob("m MinMemory", "MIN_MEMORY", (job) => memory(memoryOf(job)), { rankOf: memoryOf }),
  span("M TimeUsed", "TIME", facts.elapsedOf),
  ofJob("n ReqNodes", "REQ_NODES", (job) => foldHosts(job.onlyWorkers ?? [])),
  ofJob("N NodeList", "NODELIST", (job) => foldHosts(job.hosts)),
  ofJob("o Command", "COMMAND", (job) => job.command ?? NULL),
  ofJob("p Priority", "PRIORITY", (job) => (facts.priorityOf(job) / 2 ** 32).toFixed(14), { rankOf: facts.priorityOf }),
  ofJob("P Partition", "PARTITION", (job) => job.partition),
  ofJob("q QOS", "QOS", (job) => job.qos ?? DEFAULT_QOS),
  ofJob("Q PriorityLong", "PRIORITY", facts.priorityOf),
  ofJob("r Reason", "REASON", facts.reasonOf),
  ofJob("R ReasonList", "NODELIST(REASON)", placeOrReasonOf),
  time("S StartTime", "START_TIME", facts.startMsOf),
  ofJob("t StateCompact", "ST", (job) => facts.STATE_CODES[facts.stateOf(job)]),
  ofJob("T State", "STATE", facts.stateOf),
  ofJob("u UserName", "USER", (job) => job.user),
  ofJob("U UserID", "UID", (job) => job.uid),
  time("V SubmitTime", "SUBMIT_TIME", (job) => job.submittedAtMs),
  ofJob("w WCKey", "WCKEY", (job) => job.wckey ?? NULL),
  ofJob("x ExcNodes", "EXC_NODES", (job) => foldHosts(job.excludeWorkers ?? [])),
  ofJob("y Nice", "NICE", (job) => 0 - job.priority),
  ofJob("Z WorkDir", "WORK_DIR", (job) => job.workdir ?? NULL),
  time("AccrueTime", "ACCRUE_TIME", facts.eligibleAtMsOf),
  ofJob("AllocNodes", "ALLOC_NODES", (job) => job.submitHost),
  ofJob("BatchFlag", "BATCH_FLAG", (job) => Number(job.kind !== "allocation")),
  ofJob("cpus-per-task", "CPUS_PER_TASK", (job) => job.cpusPerTask),
  ofJob("DerivedEC", "DERIVED_EC", (job) => waitStatusOf(facts.derivedExitOf(job))),
  time("EligibleTime", "ELIGIBLE_TIME", facts.eligibleAtMsOf),
  ofJob("exit_code", "EXIT_CODE", (job) => waitStatusOf(facts.exitOfJob(job))),
  time("LastSchedEval", "LAST_SCHED_EVAL", (job) => facts.startMsOf(job) ?? job.nowMs),
  ofJob("MaxCPUs", "MAX_CPUS", facts.cpusOf),
  ofJob("MaxNodes", "MAX_NODES", (job) => job.nodes),
  ofJob("mem-per-tres", "MEM_PER_TRES", ({ memory }) => (memory?.per === "gpu" ? `gres:gpu:${memory.sizeMiB}` : "N/A")),
  ofJob("NTPerNode", "NTASKS_PER_NODE", (job) => Math.ceil(job.tasks / job.nodes)),
  ofJob("NumTasks", "TASKS", (job) => job.tasks),
  ofJob("PendingTime", "PENDING_TIME", (job) =>
    secondsBetween(job.submittedAtMs, job.startedAtMs ?? job.finishedAtMs ?? job.nowMs),
  ),
  ofJob("Requeue", "REQUEUE", (job) => Number(!job.isRequeueForbidden)),
  ofJob("RestartCnt", "RESTART_COUNT", (job) => job.restarts ?? 0),
  ofJob("STDERR", "STDERR", (job) => facts.fileOf(job, "stderr")),
  ofJob("STDIN", "STDIN", (job) => facts.fileOf(job, "stdin")),
  ofJob("STDOUT", "STDOUT", (job) => facts.fileOf(job, "stdout")),
  ofJob("tres-alloc tres", "TRES_ALLOC", (job) => facts.tresOf(facts.resourcesOf(job)).join(",")),
  ofJob("Cluster", "CLUSTER", CLUSTER_NAME),

  // labq has none of these. Each shows what Slurm does for a job that did not ask for it.
  ...Object.entries({
    [NULL]: [
      ...["g GroupName GROUP", "v Reservation RESERVATION", "W Licenses LICENSES", "Y SchedNodes SCHEDNODES"],
      ...["admin_comment ADMIN_COMMENT", "system_comment SYSTEM_COMMENT", "BurstBuffer BURST_BUFFER"],
      ...["BurstBufferState BURST_BUFFER_STATE", "ClusterFeature CLUSTER_FEATURES", "Container CONTAINER"],
      ...["MCSLabel MCSLABEL", "Network NETWORK", "Prefer PREFER"],
    ],
    "N/A": [
      ...["G GroupID GROUP", "X CoreSpec CORE_SPEC", "cpus-per-tres CPUS_PER_TRES", "Deadline DEADLINE"],
      ...["HetJobID HET_JOB_ID", "HetJobIDSet HET_JOB_ID_SET", "HetJobOffset HET_JOB_OFFSET", "Origin ORIGIN"],
      ...["PreemptTime PREEMPT_TIME", "ResizeTime RESIZE_TIME", "tres-bind TRES_BIND", "tres-freq TRES_FREQ"],
      ...["tres-per-job TRES_PER_JOB", "tres-per-socket TRES_PER_SOCKET", "tres-per-task TRES_PER_TASK"],
      ...["NTPerCore NTASKS_PER_CORE", "NTPerSocket NTASKS_PER_SOCKET"],
    ],
    0: [
      ...["d MinTmpDisk MIN_TMP_DISK", "O Contiguous CONTIGUOUS", "AllocSID ALLOC_SID", "AssocID ASSOC_ID"],
      ...["BoardsPerNode BOARDS_PER_NODE", "NTPerBoard NTASKS_PER_BOARD", "Reboot REBOOT", "ReqSwitch REQ_SWITCH"],
    ],
    "0:00": ["DelayBoot DELAY_BOOT", "MinTime TIME_MIN", "Wait4Switch WAIT4SWITCH"],
    "*": ["H Sockets SOCKETS_PER_NODE", "I Cores CORES_PER_SOCKET", "J Threads THREADS_PER_CORE"],
    "*:*:*": ["z SCT S:C:T"],
    "": ["s SelectJobInfo SELECT_JOBINFO"],
  }).flatMap(([value, rows]) => rows.map((row) => ofJob(row.replace(/ \S+$/, ""), row.replace(/.* /, ""), value))),
];

export interface StepRow {
  job: ListedJob;
  step: ListedStep;
}

const ofStep = field<StepRow>;
const SHARED_WITH_STEPS = ["P", "u", "U", "b", "F", "K", "Cluster"];

export const STEP_FIELDS: Field<StepRow>[] = [
  ofStep("A NumTasks", "TASKS", ({ step }) => step.tasks),
  ofStep("i StepID", "STEPID", ({ job, step }) => `${labelOf(job)}.${step.suffix}`, { isWhole: () => true }),
  ofStep("j StepName", "NAME", ({ step }) => step.name),
  span("l TimeLimit", "TIME_LIMIT", () => null),
  span("M TimeUsed", "TIME", ({ job, step }) => secondsBetween(step.startedAtMs, job.nowMs)),
  ofStep("N Nodes", "NODELIST", ({ step }) => foldHosts(step.hosts)),
  time("S StartTime", "START_TIME", ({ step }) => step.startedAtMs),
  ofStep("JobID", "JOB_ID", ({ job }) => job.id),
  ofStep("NumCPUs", "NUM_CPUS", ({ step }) => step.cpus),
  ofStep("StepState", "STATE", ({ step }) => step.state),
  ...JOB_FIELDS.filter(({ keys }) => SHARED_WITH_STEPS.includes(keys[0] ?? "")).map(({ keys, header, textOf }) =>
    ofStep(keys.join(" "), header, ({ job }) => textOf(job)),
  ),
];
