// A job's variables.

import type { Order } from "../../src/protocol/frames.ts";
import { specOf } from "../../src/protocol/order-spec.ts";
import type { Card } from "../../src/protocol/worker.ts";
import { type Account, accountVariables } from "../machine/account.ts";
import { interfaceWith, maySteerNccl } from "../machine/interfaces.ts";

export type Variables = Record<string, string>;

const NOT_INHERITED = [
  // The agent's credentials.
  /^(LABQ_(?!URL$)|CF_ACCESS_CLIENT_)/,
  // What describes the agent's own process.
  /^(NODE_CHANNEL_|(_|PWD|OLDPWD)$)/,
  /^(CUDA|ROCR|HIP)_VISIBLE_DEVICES$/,
  // Whatever launched the agent. With these, Lightning and others take a job for one rank of that launch.
  /^(SLURM_|PET_|TORCHELASTIC_|OMPI_COMM_WORLD_|PMIX?_)/,
  /^(MASTER_(ADDR|PORT)|((LOCAL|GROUP|ROLE|NODE)_)?(RANK|WORLD_SIZE))$/,
];

/** MKL, OpenBLAS and PyTorch follow the first, so a job that changes it changes them all. */
const THREAD_COUNTS = [
  ...["OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "RAYON_NUM_THREADS", "POLARS_MAX_THREADS", "VECLIB_MAXIMUM_THREADS"],
  ...["TF_NUM_INTRAOP_THREADS", "LOKY_MAX_CPU_COUNT", "PYTHON_CPU_COUNT", "GOMAXPROCS"],
];
/** These would override OMP_NUM_THREADS, so they are set only where the job would inherit them. */
const OVERRIDING_THREAD_COUNTS = ["MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMEXPR_NUM_THREADS"];

export function inheritedEnvironment(env: NodeJS.ProcessEnv): Variables {
  return Object.fromEntries(
    Object.entries(env).filter(
      (pair): pair is [string, string] => pair[1] !== undefined && !NOT_INHERITED.some((names) => names.test(pair[0])),
    ),
  );
}

const OF_THE_AGENT = inheritedEnvironment(process.env);

/** The agent's own variables, as a job's user inherits them. */
export function inheritedBy(account: Account | undefined): Variables {
  if (!account) return OF_THE_AGENT;
  const { XDG_RUNTIME_DIR: _agentsOwn, ...inherited } = OF_THE_AGENT;
  return { ...inherited, ...accountVariables(account) };
}

/** What the worker adds to an order. */
export interface Setting {
  worker: string;
  run: string;
  checkpointDir: string;
  metricsFile: string;
  /** From `labq agent --env`. */
  machineEnv: Variables;
  secrets: Variables;
  inherited?: Variables;
  /** From a Slurm job's bundle. */
  submitted?: Variables;
  machineCpus?: number;
  cards: Card[];
  /** CUDA's number for a card, where it may be given in place of the id. */
  cudaIndexOf?(cardId: string): number | undefined;
  tmpDir?: string;
  /** A service's. */
  port?: number;
  /** For torchrun on one node, so that two jobs on a machine do not both take its default. */
  rendezvousPort?: number;
}

/** Set on top of what the job inherits. A conda environment may change them. `address` is the worker's. */
export function defaultVariables(
  order: Order,
  inherited: Variables,
  address: string | null,
  hasNcclConfig = false,
): Variables {
  const name = order.gang ? interfaceWith(address) : undefined;
  const gloo = inherited.GLOO_SOCKET_IFNAME ?? name;
  // An image may have an NCCL config of its own. The `=` asks for an exact match, so that eth1 is not also eth10.
  const isNcclFree = name && order.image === undefined && !hasNcclConfig && maySteerNccl(name);
  const nccl = inherited.NCCL_SOCKET_IFNAME ?? (isNcclFree ? `=${name}` : undefined);
  return {
    PYTHONUNBUFFERED: "1",
    ...(order.gang && gloo && { GLOO_SOCKET_IFNAME: gloo }),
    ...(order.gang && nccl && { NCCL_SOCKET_IFNAME: nccl }),
  };
}

/** What labq chooses for a job unless a Slurm job's submitter has. */
export function chosenVariables(order: Order, setting: Setting): Variables {
  const { submitted = {}, inherited = {}, machineEnv, tmpDir } = setting;
  const cpus = cpusOf(order, setting);
  // Under Slurm each task sees only its own CPUs.
  const threads = (!specOf(order).exclusive && Number(submitted.SLURM_CPUS_PER_TASK)) || cpus;
  const chosen = {
    ...(threads > 0 && threadVariables(threads, inherited)),
    ...(!specOf(order).slurm && torchrunVariables(order, setting)),
    // torchrun kills its workers this long after a SIGTERM. Its default is 30 s.
    TORCH_ELASTIC_SHUTDOWN_TIMEOUT: `${Math.max(1, Math.ceil(order.graceSeconds))}`,
    ...machineEnv,
    ...(tmpDir && { TMPDIR: tmpDir }),
  };
  return Object.fromEntries(Object.entries(chosen).filter(([name]) => !(name in submitted) || name in machineEnv));
}

/** Set last, even after a conda environment. The job's own `env` overrides those above it, and never the rest. */
export function assignedVariables(order: Order, setting: Setting): Variables {
  const { env, slurm } = specOf(order);
  const cpus = cpusOf(order, setting);
  return {
    ...chosenVariables(order, setting),
    ...env,
    ...setting.secrets,
    ...(cpus > 0 && { LABQ_CPUS: `${cpus}` }),
    LABQ_JOB_ID: `${order.ref.jobId}`,
    LABQ_ATTEMPT: `${order.ref.attempt}`,
    LABQ_WORKER: setting.worker,
    LABQ_CHECKPOINT_DIR: setting.checkpointDir,
    LABQ_METRICS: setting.metricsFile,
    LABQ_RUN: setting.run,
    ...(order.vramMiB !== null && { LABQ_VRAM_MIB: `${order.vramMiB}` }),
    ...(setting.port && { LABQ_PORT: `${setting.port}` }),
    ...deviceVariables(order.gpus, setting),
    ...(order.gang && { LABQ_NODE_RANK: `${order.gang.rank}`, LABQ_NODES: `${order.gang.nodes}` }),
    // A Slurm job's launchers are told where to meet by its script, or work it out from Slurm's variables.
    ...(order.gang && !slurm && gangVariables(order.gang)),
  };
}

/** Zero for a job that has not asked for any. */
function cpusOf(order: Order, { machineCpus }: Setting): number {
  const { cpus, cpusRequested, exclusive } = specOf(order);
  if (exclusive && machineCpus) return Math.ceil(machineCpus);
  // Every spec has `cpus: 1` unless it says otherwise, so that value alone is no request.
  return cpus !== 1 || cpusRequested ? Math.ceil(cpus) : 0;
}

function torchrunVariables({ gang, gpus }: Order, { rendezvousPort }: Setting): Variables {
  return {
    ...((gang || gpus.length > 0) && { PET_NPROC_PER_NODE: `${Math.max(1, gpus.length)}` }),
    ...(rendezvousPort && { PET_MASTER_PORT: `${rendezvousPort}` }),
  };
}

function threadVariables(threads: number, inherited: Variables): Variables {
  const names = [...THREAD_COUNTS, ...OVERRIDING_THREAD_COUNTS.filter((name) => name in inherited)];
  return Object.fromEntries(names.map((name) => [name, `${threads}`]));
}

function deviceVariables(cardIds: string[], { cards, cudaIndexOf }: Setting): Variables {
  const backendOf = (id: string) => cards.find((card) => card.id === id)?.backend ?? "nvidia";
  const amd = cardIds.filter((id) => backendOf(id) === "amd").map((id) => id.replace(/^amd-/, ""));
  const nvidia = cardIds.filter((id) => backendOf(id) === "nvidia");
  // DeepSpeed and vLLM call int() on each part. CUDA cannot mix numbers with ids.
  const indexes = nvidia.map((id) => cudaIndexOf?.(id));
  return {
    LABQ_GPU_IDS: cardIds.join(","),
    // So that an index means what it means in nvidia-smi.
    CUDA_DEVICE_ORDER: "PCI_BUS_ID",
    CUDA_VISIBLE_DEVICES: (indexes.includes(undefined) ? nvidia : indexes).join(","),
    ...(cards.some(({ backend }) => backend === "amd") && { ROCR_VISIBLE_DEVICES: amd.join(",") }),
    // Without this HIP would heed the empty CUDA_VISIBLE_DEVICES. It counts within what ROCR lets through.
    ...(amd.length > 0 && { HIP_VISIBLE_DEVICES: amd.map((_, index) => index).join(",") }),
  };
}

/** Given only MASTER_ADDR and MASTER_PORT, torchrun silently runs each node alone. It reads the PET_ ones. */
function gangVariables({ rank, nodes, masterAddress, masterPort }: NonNullable<Order["gang"]>): Variables {
  return {
    MASTER_ADDR: masterAddress,
    MASTER_PORT: `${masterPort}`,
    PET_NODE_RANK: `${rank}`,
    PET_NNODES: `${nodes}`,
    PET_MASTER_ADDR: masterAddress,
    PET_MASTER_PORT: `${masterPort}`,
  };
}
