import path from "node:path";
import { type Command, InvalidArgumentError } from "commander";
import { type AgentOptions, defaultWorkerName } from "../../agent/agent.ts";
import { isRoot } from "../../agent/machine/account.ts";
import { StateDir } from "../../agent/machine/state-dir.ts";
import { backend, name as nameSchema, variableName } from "../../src/protocol/fields.ts";
import { isoTime } from "../../src/protocol/format.ts";
import { CARDS_PER_WORKER_MAX, MIB_PER_GB } from "../../src/protocol/limits.ts";
import type { Card } from "../../src/protocol/worker.ts";
import { defaultStateDir, findLogin } from "../login.ts";
import { collectPair, parseCount, parseMebibytes, parseNumber } from "../parsing/units.ts";
import { plain } from "../terminal/output.ts";

export interface AgentFlags {
  runAs?: string;
  name?: string;
  state?: string;
  cpus?: number;
  memory?: number;
  gpus?: Card[];
  slots?: Record<string, number>;
  label?: Record<string, string>;
  env?: Record<string, string>;
  site?: string;
  address?: string;
  sharedDir?: string;
  keep?: number;
  dataCache?: number;
  minFreeDisk?: number;
  cgroup: boolean;
  gpuIds?: boolean;
}

export const AGENT_DEFAULTS = {
  env: {},
  keepMiB: 20 * MIB_PER_GB,
  dataCacheMiB: 200 * MIB_PER_GB,
  minFreeDiskMiB: MIB_PER_GB,
  useCgroup: true,
  note,
} satisfies Partial<AgentOptions>;

function note(message: string): void {
  process.stderr.write(`${isoTime(Date.now())} ${plain(message)}\n`);
}

export function addAgentOptions(command: Command): Command {
  return command
    .option("--name <name>", "the worker's name (default: the host's)", parseName)
    .option("--state <dir>", "its credential, journal and job folders; keep it on a local disk")
    .option("--cpus <count>", "CPUs to offer", parseNumber)
    .option("--memory <size>", "memory to offer", parseMebibytes)
    .option(
      "--gpus <cards>",
      "declare cards as BACKEND:COUNTxSIZE[:MODEL], or none; these are never sampled",
      collectCards,
    )
    .option("--gpu-ids", "name cards in CUDA_VISIBLE_DEVICES by their ids, and not by number")
    .option("--slots <pool=count>", "jobs of a pool at once (default: as many as CPUs); repeatable", collectSlots)
    .option("--label <key=value>", "a label that jobs can ask for; repeatable", collectPair)
    .option("--env <name=value>", "a variable for every job, such as NCCL_SOCKET_IFNAME; repeatable", collectVariable)
    .option("--site <name>", "workers of one site can form gangs (default: the subnet)")
    .option("--address <ip>", "where the other ranks of a gang reach this machine")
    .option("--shared-dir <dir>", "a folder that all workers mount, for checkpoints", (dir) => path.resolve(dir))
    .option("--keep <size>", "disk for the folders of finished jobs (default 20GB)", parseMebibytes)
    .option("--data-cache <size>", "disk for the datasets of jobs (default 200GB)", parseMebibytes)
    .option("--min-free-disk <size>", "decline jobs when less is free (default 1GB)", parseMebibytes)
    .option("--no-cgroup", "find a job's processes by ancestry, even where a cgroup could hold them")
    .option("--run-as <user>", "as root: run jobs as this Unix user, or as each `owner`'s recorded account");
}

/** With the name, because a lab's machines often share one home folder. */
export function stateDirOf({ state, name }: Pick<AgentFlags, "state" | "name">): string {
  const folder = `agent-${name ?? defaultWorkerName()}`;
  return path.resolve(state ?? (isRoot() ? path.join("/var/lib/labq", folder) : defaultStateDir(folder)));
}

export function agentOptionsOf(options: AgentFlags): AgentOptions {
  const stateDir = stateDirOf(options);
  // A worker that has joined keeps to its deployment, wherever its user signs in afterwards.
  const hasJoined = new StateDir(stateDir).readIdentity()?.credential !== undefined;
  return {
    ...AGENT_DEFAULTS,
    ...(hasJoined && !process.env.LABQ_URL ? {} : findLogin()),
    stateDir,
    name: options.name,
    cpus: options.cpus,
    memoryMiB: options.memory,
    cards: options.gpus,
    slots: options.slots,
    labels: options.label,
    env: options.env ?? {},
    site: options.site,
    address: options.address,
    sharedDir: options.sharedDir,
    keepMiB: options.keep ?? AGENT_DEFAULTS.keepMiB,
    dataCacheMiB: options.dataCache ?? AGENT_DEFAULTS.dataCacheMiB,
    minFreeDiskMiB: options.minFreeDisk ?? AGENT_DEFAULTS.minFreeDiskMiB,
    useCgroup: options.cgroup,
    useGpuIds: options.gpuIds,
    runAs: options.runAs,
  };
}

function parseName(text: string): string {
  const issue = nameSchema.safeParse(text).error?.issues[0];
  if (issue) throw new InvalidArgumentError(`It ${issue.message}.`);
  return text;
}

function collectSlots(text: string, earlier: Record<string, number> = {}): Record<string, number> {
  const pairs = Object.entries(collectPair(text)).map(([pool, count]) => [pool, parseCount(count)]);
  return { ...earlier, ...Object.fromEntries(pairs) };
}

function collectVariable(text: string, earlier?: Record<string, string>): Record<string, string> {
  if (!variableName.safeParse(text.split("=")[0]).success)
    throw new InvalidArgumentError("Give NAME=VALUE, with a variable's name.");
  return collectPair(text, earlier);
}

/** Repeat it for a machine with mixed cards. */
function collectCards(text: string, earlier: Card[] = []): Card[] {
  if (text.toLowerCase() === "none") return [];
  const [, vendor = "", count, size = "", model] = /^(\w+):(\d+)x([^:]+)(?::(.{1,100}))?$/i.exec(text) ?? [];
  const { data: kind } = backend.safeParse(vendor.toLowerCase());
  if (!kind)
    throw new InvalidArgumentError(
      "Give nvidia, amd or metal as in nvidia:4x24GB, or none. To offer some of the detected cards, set CUDA_VISIBLE_DEVICES instead.",
    );
  const memoryMiB = Math.round(parseMebibytes(size));
  if (memoryMiB < 1 || memoryMiB > 1e9 || earlier.length + Number(count) > CARDS_PER_WORKER_MAX) {
    throw new InvalidArgumentError(`Give at most ${CARDS_PER_WORKER_MAX} cards, of a size that a card can have.`);
  }
  const first = earlier.filter((card) => card.backend === kind).length;
  const cards = Array.from(
    { length: Number(count) },
    (_, index): Card => ({
      // CUDA takes the bare index.
      id: `${kind === "nvidia" ? "" : `${kind}-`}${first + index}`,
      backend: kind,
      model: model ?? kind,
      memoryMiB,
      usableMiB: memoryMiB,
      sizeGb: memoryMiB / MIB_PER_GB,
    }),
  );
  return [...earlier, ...cards];
}
