import { spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import { findSources } from "../../agent/devices/detect.ts";
import { isRoot } from "../../agent/machine/account.ts";
import { findDepsTool } from "../../agent/machine/deps-tools.ts";
import { readLocks } from "../../src/node/lock.ts";
import { DEPS_TOOLS, type DepsTool, describeDepsTool } from "../../src/protocol/deps.ts";
import { formatList, formatMemory, messageOf } from "../../src/protocol/format.ts";
import { MIB } from "../../src/protocol/limits.ts";
import { AGENT_DEFAULTS } from "./agent-options.ts";
import { isOnNetworkDisk, statDisk } from "./disks.ts";

export interface Check {
  name: string;
  state: "ok" | "warning" | "failed" | "skipped";
  finding: string;
  remedy?: string;
}

export async function checkMachine(stateDir: string): Promise<Check[]> {
  const tools = [await checkGpuTools(), await checkDepsTools()];
  return [...checkAgent(stateDir), ...tools, checkDisk(stateDir), ...checkSharedMemory()];
}

/** Only where an agent has been started. */
function checkAgent(stateDir: string): Check[] {
  if (!fs.existsSync(`${stateDir}/identity.json`)) return [];
  const name = "agent";
  const { holderPid } = readLocks(stateDir);
  if (holderPid !== undefined) return [{ name, state: "ok", finding: `it runs as pid ${holderPid}` }];
  const remedy = 'start its service, or "labq agent"; "labq agent install" sets it up to run at every boot';
  return [{ name, state: "warning", finding: "it is not running, so this machine takes no jobs", remedy }];
}

async function checkGpuTools(): Promise<Check> {
  const name = "GPU tools";
  const sources = findSources();
  if (sources.length === 0)
    return {
      name,
      state: "skipped",
      finding: "none found",
      remedy: "if this machine has GPUs, put nvidia-smi, rocm-smi or amd-smi on PATH",
    };
  const results = await Promise.allSettled(sources.map((source) => source.read()));
  const devices = results
    .flatMap((result) => (result.status === "fulfilled" ? result.value : []))
    .filter(({ isExcluded }) => !isExcluded);
  const faults = results.flatMap((result) => (result.status === "rejected" ? messageOf(result.reason) : [])).join("; ");
  const cards = formatList(
    devices.map(({ card }) => `${card.model} (${card.sizeGb} GB)`),
    8,
  );
  if (!faults) return { name, state: "ok", finding: cards || "no cards are visible" };
  // As in the agent, a failing tool costs only its own vendor's cards.
  if (cards)
    return {
      name,
      state: "warning",
      finding: `${cards}; ${faults}`,
      remedy: "the cards listed take jobs; the failing tool matters only if this machine also has cards of its vendor",
    };
  return {
    name,
    state: "failed",
    finding: faults,
    remedy: "after a driver upgrade or a lost card, reboot; the agent takes GPU jobs again by itself",
  };
}

async function checkDepsTools(): Promise<Check> {
  const tools = Object.keys(DEPS_TOOLS) as DepsTool[];
  const found = await Promise.all(tools.map((tool) => findDepsTool(tool, { home: os.homedir() })));
  const files = found.filter(Boolean).join(", ");
  const missing = tools.filter((_, index) => !found[index]).map(describeDepsTool);
  return {
    name: "--deps tools",
    state: files ? "ok" : "skipped",
    finding: files || "none found",
    ...(missing.length > 0 && { remedy: `an agent here takes no jobs that need ${missing.join(", or ")}` }),
  };
}

function checkDisk(stateDir: string): Check {
  const { bavail, bsize } = statDisk(stateDir);
  const freeMiB = (bavail * bsize) / MIB;
  const check = { name: "disk", finding: `${formatMemory(freeMiB)} free for ${stateDir}` };
  if (freeMiB < AGENT_DEFAULTS.minFreeDiskMiB)
    return {
      ...check,
      state: "failed",
      remedy: "an agent here would decline jobs; free some space, or give it another --state",
    };
  if (isOnNetworkDisk(stateDir))
    return { ...check, state: "warning", remedy: "that is a network mount; give an agent a --state on a local disk" };
  return { ...check, state: "ok" };
}

/** Only where systemd's logind runs. PyTorch's data loaders and NCCL keep their buffers in shared memory. */
function checkSharedMemory(): Check[] {
  const ask = (...args: string[]) => spawnSync("loginctl", args, { encoding: "utf8", timeout: 5000 }).stdout ?? "";
  const removesIpc = /^RemoveIPC=(\w+)/m.exec(ask("show-session"))?.[1];
  if (removesIpc === undefined) return [];
  const name = "shared memory";
  const isLingering = !isRoot() && ask("show-user", `${os.userInfo().uid}`).includes("Linger=yes");
  if (removesIpc === "no" || isLingering) return [{ name, state: "ok", finding: "it outlasts a logout" }];
  const finding =
    "RemoveIPC is on, so systemd deletes a job's shared memory when the job's user logs out of this machine";
  const remedy =
    "set RemoveIPC=no in /etc/systemd/logind.conf, or run `loginctl enable-linger USER` for each user that jobs run as";
  return [{ name, state: "warning", finding, remedy }];
}
