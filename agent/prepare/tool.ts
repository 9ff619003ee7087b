// Running a program on a job's behalf while the job is being prepared.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import { type Account, dropPrivilegesTo } from "../machine/account.ts";

/** More than any environment can hold. */
const STDOUT_CHARACTERS_MAX = 8 * 1024 * 1024;
const OUTPUT_CHARACTERS_MAX = 64 * 1024;
/** A daemon that the tool has started may hold its output open for ever. */
const DRAIN_MS = 500;

/** The tool's own words become the attempt's log. */
export class ToolFailure extends Error {
  readonly output: string;

  constructor(what: string, output: string) {
    // Package managers follow an error with advice, or with the address for bug reports.
    const complaint = output.match(/^\W*(error|critical|cause:|\w+Error:).*/gim)?.at(-1);
    super(`${what} failed: ${lastLineOf(complaint ?? output) || "it printed nothing"}`);
    this.output = output;
  }
}

export interface ToolRun {
  argv: string[];
  account: Account | undefined;
  /** Set before privileges are dropped, so never a job's own variables. */
  env: Record<string, string>;
  signal: AbortSignal;
  input?: string;
  /** Standard input then ends only when the tool exits or the agent dies. */
  keepsInputOpen?: boolean;
  onLine?(line: string): void;
}

export interface ToolResult {
  isOk: boolean;
  stdout: string;
  /** The end of stdout and stderr together. */
  output: string;
}

/** Runs the tool as the job's user. An abort kills it with all that it started, and rejects only once it has exited. */
export async function runTool(run: ToolRun): Promise<ToolResult> {
  const { argv, account, env, signal, input = "", keepsInputOpen, onLine } = run;
  signal.throwIfAborted();
  // Node waits until its child has been executed, so the child is never a program that may be on a dead mount.
  const [file = "", ...args] = [...(account ? dropPrivilegesTo(account) : ["/usr/bin/env"]), ...argv];
  const child = spawn(file, args, { cwd: "/", env, detached: true });
  child.stdin.on("error", () => {}).write(input);
  if (!keepsInputOpen) child.stdin.end();
  const result = { isOk: false, stdout: "", output: "" };
  child.stdout.setEncoding("utf8").on("data", (text: string) => {
    if (result.stdout.length < STDOUT_CHARACTERS_MAX) result.stdout += text;
  });
  for (const stream of [child.stdout, child.stderr.setEncoding("utf8")]) {
    stream.on("data", (text: string) => {
      result.output = (result.output + text).slice(-OUTPUT_CHARACTERS_MAX);
      onLine?.(lastLineOf(result.output));
    });
  }
  const closed = once(child, "close").catch(() => {});
  const kill = () => child.pid && process.kill(-child.pid, "SIGKILL");
  signal.addEventListener("abort", kill);
  const [exitCode] = await once(child, "exit").finally(() => signal.removeEventListener("abort", kill));
  await Promise.race([closed, delay(DRAIN_MS)]);
  child.stdout.destroy();
  child.stderr.destroy();
  signal.throwIfAborted();
  return { ...result, isOk: exitCode === 0 };
}

function lastLineOf(output: string): string {
  return (
    output
      .trimEnd()
      .split(/[\r\n]/)
      .at(-1) ?? ""
  )
    .trim()
    .slice(0, 300);
}
