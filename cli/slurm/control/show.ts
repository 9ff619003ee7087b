// What `scontrol show` has to ask the scheduler for.

import type { Client } from "../../../src/client/client.ts";
import { ARRAY_TASKS_MAX, CLUSTER_NAME } from "../../../src/protocol/slurm/job.ts";
import { plain } from "../../terminal/output.ts";
import { foldArrays } from "../reports/arrays.ts";
import { RECENT_SECONDS } from "../reports/job-facts.ts";
import { listJobs } from "../reports/jobs.ts";
import { readNodes, workersNamed } from "../reports/nodes.ts";
import { jobRecordOf, nodeRecordOf, partitionRecordOf, type RecordLines, stepRecordOf } from "../reports/records.ts";
import { idsOf, matcherOf, parseReferences } from "../reports/references.ts";
import { stepsOf } from "../reports/steps.ts";
import { moment, printLines } from "../reports/values.ts";
import { expandHosts } from "../syntax/hostlist.ts";
import { VERSION_LINE } from "../syntax/options.ts";
import { NO_SUCH_JOB } from "./acting.ts";

export interface Style {
  isOneLine: boolean;
  isDetailed: boolean;
}

export async function showJobs(client: Client, words: string[], style: Style): Promise<number> {
  const { jobs, isUnknown } = await findShown(client, words, style.isDetailed);
  if (isUnknown) {
    process.stderr.write(`slurm_load_jobs error: ${NO_SUCH_JOB}\n`);
    return 1;
  }
  return printRecords(
    foldArrays(jobs, parseReferences(words)).map((job) => jobRecordOf(job, style.isDetailed)),
    style,
    "Job",
    words,
  );
}

export async function showSteps(client: Client, words: string[], style: Style): Promise<number> {
  const { jobs, referencesTo } = await findShown(client, words, true);
  const records = jobs.flatMap((job) =>
    stepsOf(job)
      .filter(({ state }) => state === "RUNNING")
      .filter(({ suffix }) => words.length === 0 || referencesTo(job).some(({ step = suffix }) => step === suffix))
      .map((step) => stepRecordOf(job, step)),
  );
  return printRecords(records, style, "Job step", words);
}

async function findShown(client: Client, words: string[], steps: boolean) {
  const references = parseReferences(words);
  const ids = idsOf(references);
  const referencesTo = matcherOf(references);
  const { jobs, unknownIds } = await listJobs(client, {
    ids,
    steps,
    endedWithinSeconds: ids ? undefined : RECENT_SECONDS,
  });
  return {
    jobs: jobs.filter((job) => !ids || referencesTo(job).length > 0),
    isUnknown: unknownIds.size > 0,
    referencesTo,
  };
}

export async function showNodes(client: Client, words: string[], style: Style): Promise<number> {
  const names = expandHosts(words.join(","));
  const { workers, partitions } = await readNodes(client);
  const unknown = names.find((name) => workersNamed(workers, name).length === 0);
  if (unknown !== undefined) return printRecords([], style, "Node", [unknown]);
  const shown = names.length > 0 ? names.flatMap((name) => workersNamed(workers, name)) : workers;
  return printRecords(
    shown.map((worker) => nodeRecordOf(worker, partitions, style.isDetailed)),
    style,
    "Node",
    words,
  );
}

export async function showPartitions(client: Client, words: string[], style: Style): Promise<number> {
  const { partitions } = await readNodes(client);
  const shown = partitions.filter(({ name }) => words.length === 0 || words.includes(name));
  return printRecords(shown.map(partitionRecordOf), style, "Partition", words);
}

/** The settings that tools look for. */
export async function showConfig(client: Client): Promise<number> {
  const settings = {
    AccountingStorageEnforce: "none",
    AccountingStorageType: "accounting_storage/slurmdbd",
    ClusterName: CLUSTER_NAME,
    DefMemPerNode: "UNLIMITED",
    GresTypes: "gpu",
    JobRequeue: 1,
    MaxArraySize: ARRAY_TASKS_MAX,
    MaxMemPerNode: "UNLIMITED",
    MinJobAge: `${RECENT_SECONDS} sec`,
    MpiDefault: "none",
    SelectType: "select/cons_tres",
    SelectTypeParameters: "CR_CPU_MEMORY",
    "SlurmctldHost[0]": new URL(client.url).hostname,
    SLURM_VERSION: VERSION_LINE.split(" ").at(-1),
  };
  const lines = Object.entries(settings).map(([name, value]) => `${name.padEnd(23)} = ${value}`);
  printLines([`Configuration data as of ${moment(Date.now(), "")}`, ...lines, ""]);
  return ping(client);
}

export async function ping(client: Client): Promise<number> {
  let state = "DOWN";
  try {
    await client.with({ patienceMs: 0 }).call("getCaller");
    state = "UP";
    return 0;
  } finally {
    printLines([`Slurmctld(primary) at ${new URL(client.url).hostname} is ${state}`]);
  }
}

function printRecords(records: RecordLines[], { isOneLine }: Style, noun: string, asked: string[]): number {
  const texts = records.map((record) => {
    const lines = record.flatMap((line) => (line ? plain(line) : []));
    return isOneLine ? lines.join(" ") : `${lines.join("\n   ")}\n`;
  });
  const none =
    asked.length > 0 ? plain(`${noun} ${asked.join(" ")} not found`) : `No ${noun.toLowerCase()}s in the system`;
  printLines(texts.length > 0 ? texts : [none]);
  return Number(texts.length === 0 && asked.length > 0);
}
