// The job in which a step runs, as its variables describe it.

import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import type { Client } from "../../../src/client/client.ts";
import { SetupError } from "../../../src/node/setup-error.ts";
import type { Variables } from "../../../src/node/steps/variables.ts";
import { Visit } from "../../../src/node/visit.ts";
import { expandHosts } from "../syntax/hostlist.ts";
import type { Room } from "./layout.ts";

/** Shell text that prints a job's variables, and then an empty line. */
export const PRINT_VARIABLES = `(PATH=/usr/bin:/bin; env | grep -E '^(SLURM_|LABQ_NODE_GPUS=)'); echo`;
const OF_ONE_NODE = /^SLURM_(PROCID|LOCALID|NODEID|GTIDS|TASK_PID|JOB_GPUS|[CG]PUS_ON_NODE)$/;

export interface Allocation {
  id: number;
  /** By rank. */
  hosts: string[];
  rooms: Room[];
  variables: Variables;
}

export function parseVariables(printed: string): Variables {
  const pairs = [...printed.matchAll(/^(\w+)=(.*)$/gm)].map(([, name = "", value = ""]) => [name, value] as const);
  return Object.fromEntries(pairs.filter(([name]) => !OF_ONE_NODE.test(name)));
}

export function allocationOf(id: number, variables: Variables): Allocation {
  const { SLURM_JOB_NODELIST = "", SLURM_JOB_CPUS_PER_NODE = "", LABQ_NODE_GPUS } = variables;
  const hosts = expandHosts(SLURM_JOB_NODELIST);
  const cpus = [...SLURM_JOB_CPUS_PER_NODE.matchAll(/(\d+)(?:\(x(\d{1,4})\))?/g)].flatMap(([, count, times = 1]) =>
    Array<number>(Number(times)).fill(Number(count)),
  );
  const cards = LABQ_NODE_GPUS?.split(",").map(Number);
  if (cards?.length !== hosts.length || cpus.length !== hosts.length) {
    throw new SetupError(
      `job ${id} was not made by labq's sbatch or salloc, or its SLURM_JOB_* variables have been changed; ` +
        'use "labq step" for other jobs, and unset SLURM_JOB_ID for a new job',
    );
  }
  return { id, hosts, variables, rooms: cpus.map((count, rank) => ({ cpus: count, cards: cards[rank] ?? 0 })) };
}

/** For --jobid. The job's numbers of tasks and cards are left out, since only its own processes inherit them. */
export async function fetchAllocation(client: Client, jobId: number): Promise<Allocation> {
  const stdout = new PassThrough();
  const printed = text(stdout);
  const request = { command: ["/bin/sh", "-c", PRINT_VARIABLES] };
  await new Visit(client, { jobId, rank: 0, kind: "exec", request, stdout, stderr: process.stderr }).run();
  stdout.end();
  const all = Object.entries(parseVariables(await printed));
  return allocationOf(jobId, Object.fromEntries(all.filter(([name]) => !/^SLURM_(NTASKS|NPROCS|GPUS)/.test(name))));
}

/** A node is named by its host, its worker's name or its address. Gives -1 for a name that is none of the job's. */
export async function ranksOf(client: Client, { id, hosts }: Allocation, names: string[]): Promise<number[]> {
  if (names.every((name) => hosts.includes(name))) return names.map((name) => hosts.indexOf(name));
  const [{ placements }, { workers }] = await Promise.all([
    client.call("getJob", { params: { id } }),
    client.call("listWorkers"),
  ]);
  const addressOf = (worker: string) => workers.find(({ name }) => name === worker)?.address;
  return names.map((name) =>
    hosts.includes(name)
      ? hosts.indexOf(name)
      : placements.findIndex(({ worker }) => worker === name || addressOf(worker) === name),
  );
}
