// The fields of sinfo's -o and -O.

import { CLUSTER_NAME } from "../../../src/protocol/slurm/job.ts";
import type { WorkerView } from "../../../src/protocol/worker.ts";
import { foldHosts } from "../syntax/hostlist.ts";
import { type Field, field } from "./columns.ts";
import * as nodes from "./nodes.ts";
import { moment } from "./values.ts";

/** A line stands for nodes that are alike. That of an empty partition has none. */
export interface NodeRow {
  partition: nodes.Partition;
  workers: WorkerView[];
}

export interface NodeField extends Field<NodeRow> {
  /** Whether nodes that differ in it get lines of their own: always, or only with --exact. */
  separates?: "always" | "exactly";
}

const ofRow = field<NodeRow>;

function ofPartition(keys: string, header: string, textOf: (partition: nodes.Partition) => string): NodeField {
  return { ...ofRow(keys, header, ({ partition }) => textOf(partition)), separates: "always" };
}

function ofNode(keys: string, header: string, textOf: (worker: WorkerView) => string | number): NodeField {
  return { ...ofRow(keys, header, ({ workers: [first] }) => (first ? textOf(first) : "n/a")), separates: "always" };
}

/** The least among the nodes, and a plus if some have more. */
function amount(keys: string, header: string, amountOf: (worker: WorkerView) => number, suffix = ""): NodeField {
  const amountsOf = ({ workers }: NodeRow) => workers.map((worker) => Math.floor(amountOf(worker)));
  const rankOf = (row: NodeRow) => (row.workers.length > 0 ? Math.min(...amountsOf(row)) : 0);
  const textOf = (row: NodeRow) => `${rankOf(row)}${new Set(amountsOf(row)).size > 1 ? "+" : ""}${suffix}`;
  return { ...ofRow(keys, header, textOf, { rankOf }), separates: "exactly" };
}

/** Allocated, idle, other and total. */
function tally({ workers }: NodeRow, totalOf: (worker: WorkerView) => number, usedOf: (worker: WorkerView) => number) {
  const sum = (amountOf: (worker: WorkerView) => number) => workers.reduce((total, each) => total + amountOf(each), 0);
  const [used, total] = [sum(usedOf), sum(totalOf)];
  const idle = sum((worker) => (worker.state === "online" ? totalOf(worker) - usedOf(worker) : 0));
  return [used, idle, total - used - idle, total];
}

const nodeTally = (row: NodeRow) =>
  tally(
    row,
    () => 1,
    ({ jobs }) => Number(jobs.length > 0),
  );
const cpuTally = (row: NodeRow) => tally(row, ({ cpus }) => Math.floor(cpus), nodes.usedCpusOf);
const STATE_ORDER = Object.keys(nodes.NODE_STATES);
const stateRankOf = ({ workers: [first] }: NodeRow) => (first ? -STATE_ORDER.indexOf(nodes.nodeStateOf(first)) : 0);
const sinceOf = ({ offlineSince }: WorkerView) =>
  moment(offlineSince ? Date.parse(offlineSince) : undefined, "Unknown");

export const NODE_FIELDS: NodeField[] = [
  ofRow("A NodeAI", "NODES(A/I)", (row) => nodeTally(row).slice(0, 2).join("/")),
  ofNode("b features_act", "ACTIVE_FEATURES", nodes.featuresOf),
  amount("c CPUs", "CPUS", ({ cpus }) => cpus),
  ofRow("C CPUsState", "CPUS(A/I/O/T)", (row) => cpuTally(row).join("/")),
  ofRow("D Nodes", "NODES", ({ workers }) => workers.length),
  amount("e FreeMem", "FREE_MEM", ({ freeMemoryMiB }) => freeMemoryMiB),
  ofNode("E Reason", "REASON", (worker) => nodes.nodeReasonOf(worker) ?? "none"),
  ofNode("f Features", "AVAIL_FEATURES", nodes.featuresOf),
  ofRow("F NodeAIOT", "NODES(A/I/O/T)", (row) => nodeTally(row).join("/")),
  ofNode("G Gres", "GRES", nodes.nodeGresOf),
  ofNode("H TimeStamp", "TIMESTAMP", sinceOf),
  amount("m Memory", "MEMORY", ({ memoryMiB }) => memoryMiB),
  ofNode("n NodeHost", "HOSTNAMES", nodes.hostOf),
  ofRow("N NodeList", "NODELIST", ({ workers }) => foldHosts(workers.map(nodes.hostOf))),
  ofNode("o NodeAddr", "NODE_ADDR", (worker) => worker.address ?? nodes.hostOf(worker)),
  ofPartition("P Partition", "PARTITION", ({ name, isDefault }) => (isDefault ? `${name}*` : name)),
  ofPartition("R PartitionName", "PARTITION", ({ name }) => name),
  {
    ...ofNode("t StateCompact", "STATE", (worker) => nodes.NODE_STATES[nodes.nodeStateOf(worker)]),
    rankOf: stateRankOf,
  },
  { ...ofNode("T StateLong", "STATE", nodes.nodeStateOf), rankOf: stateRankOf },
  ofNode("v Version", "VERSION", ({ version }) => version),
  amount("X Sockets", "SOCKETS", ({ cpus }) => cpus),
  amount("z SocketCoreThread", "S:C:T", ({ cpus }) => cpus, ":1:1"),
  ofNode("AllocMem", "ALLOCMEM", ({ memoryMiB, freeMemoryMiB }) => Math.round(memoryMiB - freeMemoryMiB)),
  ofNode("GresUsed", "GRES_USED", nodes.usedGresOf),
  ofNode("StateComplete", "STATECOMPLETE", nodes.completeStateOf),

  // The same for every node and partition.
  ofRow("a Available", "AVAIL", "up"),
  ofRow("B MaxCPUsPerNode", "MAX_CPUS_PER_NODE", "UNLIMITED"),
  ofRow("d Disk", "TMP_DISK", 0),
  ofRow("g Groups", "GROUPS", "all"),
  ofRow("h OverSubscribe", "OVERSUBSCRIBE", "NO"),
  ofRow("I PriorityJobFactor", "PRIO_JOB_FACTOR", 1),
  ofRow("l Time", "TIMELIMIT", "infinite"),
  ofRow("L DefaultTime", "DEFAULTTIME", "n/a"),
  ofRow("M PreemptMode", "PREEMPT_MODE", "OFF"),
  ofRow("O CPUsLoad", "CPU_LOAD", "N/A"),
  ofRow("p PriorityTier", "PRIO_TIER", 1),
  ofRow("r Root", "ROOT", "no"),
  ofRow("s Size", "JOB_SIZE", "1-infinite"),
  ofRow("S AllocNodes", "ALLOCNODES", "all"),
  ofRow("u User", "USER", "Unknown"),
  ofRow("U UserLong", "USER", "Unknown"),
  ofRow("V Cluster", "CLUSTER", CLUSTER_NAME),
  ofRow("w Weight", "WEIGHT", 1),
  ofRow("Y Cores", "CORES", 1),
  ofRow("Z Threads", "THREADS", 1),
  ofRow("Comment", "COMMENT", "(null)"),
  ofRow("Extra", "EXTRA", "(null)"),
  ofRow("Port", "PORT", "N/A"),
];
