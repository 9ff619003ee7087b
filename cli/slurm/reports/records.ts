// What `scontrol show` prints of a job, a step, a node and a partition, as lines of Key=Value.

import type { WorkerView } from "../../../src/protocol/worker.ts";
import { foldHosts } from "../syntax/hostlist.ts";
import { indexesOf, labelOf } from "./arrays.ts";
import { DEFAULT_QOS } from "./filters.ts";
import * as facts from "./job-facts.ts";
import type { ListedJob } from "./jobs.ts";
import * as nodes from "./nodes.ts";
import type { ListedStep } from "./steps.ts";
import { longSpan, memory, moment } from "./values.ts";

/** A line that is not text is left out. */
export type RecordLines = (string | false | undefined)[];

const NULL = "(null)";

export function jobRecordOf(job: ListedJob, isDetailed: boolean): RecordLines {
  const { id, array, user, hosts, timeLimitSeconds, maxParallel } = job;
  const at = (atMs: number | undefined) => moment(atMs, "Unknown");
  const eligible = at(facts.eligibleAtMsOf(job));
  const resources = facts.resourcesOf(job);
  const throttle = maxParallel ? `ArrayTaskThrottle=${maxParallel} ` : "";
  const ofArray = array ? `ArrayJobId=${array.id} ArrayTaskId=${indexesOf(job)} ${throttle}` : "";
  const leastMemory = job.memory?.per === "cpu" ? `CPU=${memory(job.memory.sizeMiB)}` : `Node=${memory(job.memoryMiB)}`;
  const gres = facts.gresOf(job);
  const isBatch = job.kind !== "allocation";
  const gresName = job.gres?.replace(/:\d+$/, "") ?? "gpu";
  const details = (isDetailed ? (job.cards ?? []) : []).map((cards, rank) => {
    const held = cards.length > 0 ? `${gresName}:${cards.length}(IDX:${cards.join(",")})` : "";
    return `  Nodes=${hosts[rank]} Mem=${job.memoryMiB} GRES=${held}`;
  });
  return [
    `JobId=${id} ${ofArray}JobName=${facts.nameOf(job)}`,
    `UserId=${user}(${job.uid}) GroupId=${NULL} MCS_label=N/A`,
    `Priority=${facts.priorityOf(job)} Nice=${0 - job.priority} Account=${job.account ?? NULL} QOS=${job.qos ?? DEFAULT_QOS}${job.wckey ? ` WCKey=${job.wckey}` : ""}`,
    `JobState=${facts.stateOf(job)} Reason=${facts.reasonOf(job)} Dependency=${facts.dependencyOf(job) ?? NULL}`,
    `Requeue=${Number(!job.isRequeueForbidden)} Restarts=${job.restarts ?? 0} BatchFlag=${Number(isBatch)} Reboot=0 ExitCode=${facts.exitOfJob(job).join(":")}`,
    isDetailed && `DerivedExitCode=${facts.derivedExitOf(job).join(":")}`,
    `RunTime=${longSpan(facts.elapsedOf(job))} TimeLimit=${timeLimitSeconds === null ? "UNLIMITED" : longSpan(timeLimitSeconds)} TimeMin=N/A`,
    `SubmitTime=${at(job.submittedAtMs)} EligibleTime=${eligible}`,
    `AccrueTime=${eligible}`,
    `StartTime=${at(facts.startMsOf(job))} EndTime=${at(facts.endMsOf(job))} Deadline=N/A`,
    `SuspendTime=None SecsPreSuspend=0 LastSchedEval=${at(job.startedAtMs ?? job.nowMs)} Scheduler=Main`,
    `Partition=${job.partition} AllocNode:Sid=${job.submitHost}:0`,
    `ReqNodeList=${foldHosts(job.onlyWorkers ?? []) || NULL} ExcNodeList=${foldHosts(job.excludeWorkers ?? []) || NULL}`,
    `NodeList=${foldHosts(hosts)}`,
    hosts[0] && `BatchHost=${hosts[0]}`,
    `NumNodes=${job.nodes} NumCPUs=${resources.cpus} NumTasks=${job.tasks} CPUs/Task=${job.cpusPerTask} ReqB:S:C:T=0:0:*:*`,
    `TRES=${facts.tresOf(resources).join(",")}`,
    "Socks/Node=* NtasksPerN:B:S:C=0:0:*:* CoreSpec=*",
    details.length > 0 && `JOB_GRES=${job.allocatedGpus ? `${gresName}:${job.allocatedGpus}` : NULL}`,
    ...details,
    `MinCPUsNode=${Math.ceil(job.cpus)} MinMemory${leastMemory} MinTmpDiskNode=0`,
    `Features=${job.constraint ?? NULL} DelayBoot=00:00:00`,
    `OverSubscribe=${job.exclusive ? "NO" : "OK"} Contiguous=0 Licenses=${NULL} Network=${NULL}`,
    `Command=${job.command ?? NULL}`,
    `WorkDir=${job.workdir ?? NULL}`,
    job.comment && `Comment=${job.comment} `,
    isBatch && `StdErr=${facts.fileOf(job, "stderr")}`,
    isBatch && `StdIn=${facts.fileOf(job, "stdin")}`,
    isBatch && `StdOut=${facts.fileOf(job, "stdout")}`,
    "Power=",
    gres && `TresPerNode=${gres}`,
    job.mailTypes && `MailUser=${job.mailUser ?? user} MailType=${job.mailTypes.join(",")}`,
  ];
}

export function stepRecordOf(job: ListedJob, step: ListedStep): RecordLines {
  return [
    `StepId=${labelOf(job)}.${step.suffix} UserId=${job.uid} StartTime=${moment(step.startedAtMs, "")} TimeLimit=UNLIMITED`,
    `State=${step.state} Partition=${job.partition} NodeList=${foldHosts(step.hosts)}`,
    `Nodes=${step.nodes} CPUs=${step.cpus} Tasks=${step.tasks} Name=${step.name} Network=${NULL}`,
    `TRES=${facts.tresOf(step).join(",")}`,
  ];
}

export function nodeRecordOf(worker: WorkerView, partitions: nodes.Partition[], isDetailed: boolean): RecordLines {
  const host = nodes.hostOf(worker);
  const total = totalOf([worker]);
  const used = {
    cpus: nodes.usedCpusOf(worker),
    memoryMiB: Math.round(worker.memoryMiB - worker.freeMemoryMiB),
    gpus: worker.gpus.filter(({ jobs }) => jobs.length > 0).length,
    nodes: 0,
  };
  const reason = nodes.nodeReasonOf(worker);
  const names = partitions.filter(({ workers }) => workers.includes(worker)).map(({ name }) => name);
  return [
    `NodeName=${host} CoresPerSocket=1 `,
    `CPUAlloc=${used.cpus} CPUEfctv=${total.cpus} CPUTot=${total.cpus} CPULoad=N/A`,
    `AvailableFeatures=${nodes.featuresOf(worker)}`,
    `ActiveFeatures=${nodes.featuresOf(worker)}`,
    `Gres=${nodes.nodeGresOf(worker)}`,
    isDetailed && `GresUsed=${nodes.usedGresOf(worker)}`,
    `NodeAddr=${worker.address ?? host} NodeHostName=${host} Version=${worker.version}`,
    `RealMemory=${total.memoryMiB} AllocMem=${used.memoryMiB} FreeMem=${Math.floor(worker.freeMemoryMiB)} Sockets=${total.cpus} Boards=1`,
    `State=${nodes.completeStateOf(worker).toUpperCase()} ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A`,
    `Partitions=${names.join(",")} `,
    `CfgTRES=${facts.tresOf({ ...total, nodes: 0 }, "M").join(",")}`,
    `AllocTRES=${facts
      .tresOf(used, "M")
      .filter((each) => !each.startsWith("billing"))
      .join(",")}`,
    reason && `Reason=${reason}`,
  ];
}

export function partitionRecordOf({ name, isDefault, workers }: nodes.Partition): RecordLines {
  const total = totalOf(workers);
  return [
    `PartitionName=${name}`,
    "AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL",
    `AllocNodes=ALL Default=${isDefault ? "YES" : "NO"} QoS=N/A`,
    "DefaultTime=NONE DisableRootJobs=NO ExclusiveUser=NO GraceTime=0 Hidden=NO",
    "MaxNodes=UNLIMITED MaxTime=UNLIMITED MinNodes=0 LLN=NO MaxCPUsPerNode=UNLIMITED",
    `Nodes=${foldHosts(workers.map(nodes.hostOf)) || NULL}`,
    "PriorityJobFactor=1 PriorityTier=1 RootOnly=NO ReqResv=NO OverSubscribe=NO",
    "OverTimeLimit=NONE PreemptMode=OFF",
    `State=UP TotalCPUs=${total.cpus} TotalNodes=${total.nodes} SelectTypeParameters=NONE`,
    `JobDefaults=${NULL}`,
    "DefMemPerNode=UNLIMITED MaxMemPerNode=UNLIMITED",
    `TRES=${facts.tresOf(total, "M").join(",")}`,
  ];
}

function totalOf(workers: WorkerView[]): facts.Resources {
  const sum = (amountOf: (worker: WorkerView) => number) =>
    workers.reduce((total, each) => total + Math.floor(amountOf(each)), 0);
  return {
    cpus: sum(({ cpus }) => cpus),
    memoryMiB: sum(({ memoryMiB }) => memoryMiB),
    gpus: sum(({ gpus }) => gpus.length),
    nodes: workers.length,
  };
}
