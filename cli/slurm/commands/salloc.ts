import { spawn } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { SetupError } from "../../../src/node/setup-error.ts";
import { pickVariables } from "../../../src/node/steps/variables.ts";
import { Watchdog } from "../../../src/node/steps/watchdog.ts";
import { LEDGER_VARIABLE } from "../../enter/step.ts";
import { connectForSlurm } from "../login.ts";
import { complain } from "../messages.ts";
import { type HeldJob, withAllocation } from "../steps/allocation.ts";
import { JOB_OPTIONS, readVariables } from "../submit/job-options.ts";
import { accepted, honoured, parseOptions, refused } from "../syntax/options.ts";
import { parseSignal } from "../syntax/values.ts";

export const OPTIONS = {
  ...JOB_OPTIONS,
  immediate: honoured("-I [SECONDS]"),
  "kill-command": honoured("-K [SIGNAL]"),
  bell: accepted("", "No bell is rung"),
  "get-user-env": accepted("[MODE]", "The command has this shell's variables"),
  "no-bell": accepted("", "No bell is rung"),
  "no-shell": refused("", "an allocation ends with its salloc; use sbatch --wrap 'sleep infinity' and srun --jobid"),
  x11: refused("[WHICH]", "it does not forward X11; use labq ssh-config and ssh -X"),
};

export async function main(args: string[]): Promise<number> {
  // Without a listener, Node would open its debugger to every user of the machine.
  process.on("SIGUSR1", () => {});
  const typed = parseOptions(OPTIONS, args, { endsAtOperand: true });
  const given = [...readVariables("SALLOC", OPTIONS), ...typed.given];
  const { chdir, quiet, "kill-command": kill } = typed.options;
  const inform = (message: string) => quiet === undefined && complain("salloc", message);
  const isShell = typed.operands.length === 0;
  const argv = isShell ? [process.env.SHELL || "/bin/sh"] : typed.operands;
  const named = kill && parseSignal("--kill-command", kill);
  const onRevoke = named || (isShell ? "HUP" : kill === undefined ? undefined : "TERM");

  const request = { command: "salloc", given, defaultName: "interactive" } as const;
  return withAllocation(connectForSlurm(), request, async (held) => {
    const { id, hosts } = held.job;
    inform(`Granted job allocation ${id}`);
    if (isShell) inform(`Nodes ${hosts.join(",")} are ready for job`);
    const code = await runCommand(held, argv, chdir, onRevoke && `SIG${onRevoke}`);
    inform(`Relinquishing job allocation ${id}`);
    return code;
  });
}

/** It runs on this machine, and reaches the job with srun. */
async function runCommand(
  { job, revoked }: HeldJob,
  [file = "", ...args]: string[],
  cwd: string | undefined,
  onRevoke: NodeJS.Signals | undefined,
): Promise<number> {
  const dir = fs.mkdtempSync(path.join(os.tmpdir(), "labq-salloc-"));
  const watchdog = new Watchdog(["rm", "-rf", dir]);
  const own = pickVariables(process.env, (name) => !(process.env.SLURM_JOB_ID && /^SLURMD?_/.test(name)));
  const env = { ...own, ...job.variables, [LEDGER_VARIABLE]: path.join(dir, `${job.id}`) };
  const child = spawn(file, args, { cwd, env, stdio: "inherit" });
  // The terminal sends these to the command itself.
  for (const signal of ["SIGINT", "SIGQUIT"]) process.on(signal, () => {});
  for (const signal of ["SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"] as const)
    process.on(signal, () => child.kill(signal));
  let isRunning = true;
  void revoked.then(() => {
    if (!isRunning) return;
    complain("salloc", `Job allocation ${job.id} has been revoked.`);
    if (onRevoke) child.kill(onRevoke);
  });
  try {
    return await new Promise((resolve, reject) => {
      child.on("exit", (code, signal) => resolve(signal ? 128 + os.constants.signals[signal] : (code ?? 1)));
      child.on("error", ({ message }) => reject(new SetupError(`Unable to run ${file}: ${message}`)));
    });
  } finally {
    isRunning = false;
    fs.rmSync(dir, { recursive: true, force: true });
    await watchdog.dismiss();
  }
}
