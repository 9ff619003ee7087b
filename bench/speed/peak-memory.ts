import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { LABQ_BIN } from "../../scripts/build.ts";
import { readProc } from "../../src/node/processes.ts";
import { KIB } from "../../src/protocol/limits.ts";

const PRINT_PEAK = "data:text/javascript,process.on('exit',()=>console.log(process.resourceUsage().maxRSS))";

/** Runs a labq command, and resolves with the most memory that it held, in MiB. */
export async function runForPeakMiB(args: string[], env: NodeJS.ProcessEnv): Promise<number> {
  const { stdout } = await promisify(execFile)(process.execPath, ["--import", PRINT_PEAK, LABQ_BIN, ...args], { env });
  return Number(stdout.trim().split("\n").at(-1)) / KIB;
}

export function peakMiBOf(pid: number): number {
  return Number(/^VmHWM:\s+(\d+)/m.exec(readProc(pid, "status") ?? "")?.[1]) / KIB;
}
