import path from "node:path";
import { SetupError } from "../../../src/node/setup-error.ts";
import { pickVariables } from "../../../src/node/steps/variables.ts";
import { hasTerminal } from "../../enter/raw-terminal.ts";
import { connectForSlurm } from "../login.ts";
import { allocationOf, fetchAllocation } from "../steps/job.ts";
import { launchStep } from "../steps/launch.ts";
import { inheritedOptions, SRUN_OPTIONS, type SrunOptions } from "../steps/options.ts";
import { readVariables } from "../submit/job-options.ts";
import { Answer, parseOptions } from "../syntax/options.ts";
import { parseWhole } from "../syntax/values.ts";

export const OPTIONS = SRUN_OPTIONS;

/** The job that srun makes has met these, so its step does not read them again. */
const OF_THE_JOB = ["nodes", "nodelist", "nodefile", "exclude", "exclusive", "time", "immediate", "relative"];
/** An idle shell ignores SIGTERM. */
const SHELL_GRACE_SECONDS = 5;

export async function main(args: string[]): Promise<number> {
  // Without a listener, Node would open its debugger to every user of the machine.
  process.on("SIGUSR1", () => {});
  const { given, options: typed, operands: argv } = parseOptions(OPTIONS, args, { endsAtOperand: true });
  requireNoMpi({ ...inheritedOptions(process.env), ...typed });
  if (argv.length === 0) throw new SetupError("No command given to execute");
  if (
    argv.some((word, index) => word === ":" && (index === 0 || /^(-n|-N|--ntasks|--nodes)/.test(argv[index + 1] ?? "")))
  )
    throw new SetupError('labq cannot honour ":": it has no heterogeneous jobs');
  const client = connectForSlurm();

  const { SLURM_JOBID, SLURM_JOB_ID = SLURM_JOBID } = process.env;
  const named = typed.jobid ?? SLURM_JOB_ID;
  if (named) {
    const id = parseWhole("--jobid", named);
    const job =
      named === SLURM_JOB_ID ? allocationOf(id, pickVariables(process.env)) : await fetchAllocation(client, id);
    return launchStep(client, { job, typed, argv, isOwnJob: false });
  }

  const inherited = Object.entries(inheritedOptions(process.env));
  const all = [...readVariables("SLURM", OPTIONS), ...inherited, ...given];
  const isShell = "pty" in typed && hasTerminal();
  const request = {
    ...({ command: "srun", given: all, defaultName: path.basename(argv[0] ?? "") } as const),
    spec: isShell ? ({ tier: "interactive", graceSeconds: SHELL_GRACE_SECONDS } as const) : {},
  };
  const ofStep = Object.fromEntries(all.filter(([name]) => !OF_THE_JOB.includes(name)));
  // A step in a job is the common case in loops, and loads none of this.
  const { withAllocation } = await import("../steps/allocation.ts");
  return withAllocation(client, request, ({ job }) => launchStep(client, { job, typed: ofStep, argv, isOwnJob: true }));
}

function requireNoMpi({ mpi = "none" }: SrunOptions): void {
  if (mpi === "list") throw new Answer("MPI plugin types are...\n\tnone");
  if (mpi !== "none")
    throw new SetupError(`labq cannot honour --mpi=${mpi}: it has no PMI, so it cannot launch MPI; use --mpi=none`);
}
