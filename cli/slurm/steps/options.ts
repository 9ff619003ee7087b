// The options by which srun shapes a step.

import { JOB_OPTIONS } from "../submit/job-options.ts";
import { accepted, honoured, type OptionTable, refused } from "../syntax/options.ts";

const NO_BINDING = "labq does not bind to sockets, cores or threads";
const IN_SCRIPT = "run it from the script";
const NO_HETEROGENEOUS = "it has no heterogeneous jobs";

export const SRUN_OPTIONS = {
  ...JOB_OPTIONS,
  chdir: honoured("-D DIR", "A task fails if the folder is missing"),
  "cpus-per-task": honoured("-c N", "Implies `--exact`. CPUs are counted, and not bound"),
  "disable-status": honoured("-X", "One Ctrl-C is enough"),
  distribution: honoured("-m METHOD", "`block`, `cyclic` or `plane=N` over the nodes. Other methods are refused"),
  error: honoured("-e FILE", "As `--output`"),
  exact: honoured(""),
  exclusive: honoured("[user|mcs]", "In a job, as `--exact`. Outside one, `--exclusive`"),
  export: honoured("LIST", "A task always has labq's own variables"),
  "gpu-bind": honoured(
    "METHOD",
    "`single`, `per_task`, `map_gpu` and `mask_gpu`. `closest` gives all the step's cards",
  ),
  immediate: honoured("-I [SECONDS]"),
  input: honoured("-i FILE", "Also `all`, `none` or a task's number"),
  jobid: honoured("ID"),
  "kill-on-bad-exit": honoured("-K [0|1]"),
  label: honoured("-l"),
  mpi: honoured("TYPE", "Only `none`. labq has no PMI, so it cannot launch MPI"),
  "multi-prog": honoured(""),
  "open-mode": honoured("MODE"),
  output: honoured("-o FILE", "Also `all`, `none` or a task's number. Missing folders are made"),
  overlap: honoured(""),
  "preserve-env": honoured("-E"),
  pty: honoured("", "Ignored without a terminal, as in Slurm"),
  "quit-on-interrupt": honoured(""),
  relative: honoured("-r N"),
  "task-prolog": honoured("FILE"),
  "test-only": refused("", "use sbatch --test-only"),
  time: honoured("-t TIME", "In a job, the step's limit. Outside one, `--time-limit`"),
  unbuffered: honoured("-u", "Parts of lines are passed on. Other nodes still send their output in batches"),
  wait: honoured("-W SECONDS"),
  whole: honoured(""),

  "accel-bind": accepted("METHOD", NO_BINDING),
  "cpu-bind": accepted("METHOD", NO_BINDING),
  "msg-timeout": accepted("SECONDS", "A step outwaits any outage"),
  "slurmd-debug": accepted("LEVEL", "There is no slurmd"),
  threads: accepted("-T N", "All nodes are reached at once"),

  bcast: refused("[PATH]", "it does not copy programs; use a shared folder, or labq submit -f"),
  compress: refused("[TYPE]", "it has no --bcast"),
  epilog: refused("FILE", IN_SCRIPT),
  "het-group": refused("--pack-group LIST", NO_HETEROGENEOUS),
  "no-allocate": refused("-Z", "a step runs only inside a job"),
  prolog: refused("FILE", IN_SCRIPT),
  "resv-ports": refused("[N]", "it reserves no ports; use MASTER_PORT"),
  "task-epilog": refused("FILE", "run it from the task"),
  x11: refused("[WHICH]", "it does not forward X11; use labq ssh-config and ssh -X"),
} satisfies OptionTable;

export type SrunOptions = Partial<Record<keyof typeof SRUN_OPTIONS, string>>;

/** Later variables win. A job's SLURM_CPUS_PER_TASK is not among them, as in Slurm 22.05. */
const OPTION_OF_VARIABLE = {
  SLURM_DISTRIBUTION: "distribution",
  SLURM_EXACT: "exact",
  SLURM_EXPORT_ENV: "export",
  SLURM_GPU_BIND: "gpu-bind",
  SLURM_KILL_BAD_EXIT: "kill-on-bad-exit",
  SLURM_LABELIO: "label",
  SLURM_MPI_TYPE: "mpi",
  SLURM_NPROCS: "ntasks",
  SLURM_NTASKS: "ntasks",
  SLURM_NTASKS_PER_GPU: "ntasks-per-gpu",
  SLURM_NTASKS_PER_NODE: "ntasks-per-node",
  SLURM_OPEN_MODE: "open-mode",
  SLURM_OVERCOMMIT: "overcommit",
  SLURM_OVERLAP: "overlap",
  SLURM_STDERRMODE: "error",
  SLURM_STDINMODE: "input",
  SLURM_STDOUTMODE: "output",
  SLURM_TASK_PROLOG: "task-prolog",
  SLURM_UNBUFFEREDIO: "unbuffered",
  SLURM_WAIT: "wait",
  SRUN_CPUS_PER_TASK: "cpus-per-task",
  SRUN_EXPORT_ENV: "export",
} satisfies Record<string, keyof SrunOptions>;

/** The options that a step takes from variables, unless its command line gives them. */
export function inheritedOptions(env: NodeJS.ProcessEnv): SrunOptions {
  const pairs = Object.entries(OPTION_OF_VARIABLE).flatMap(([variable, name]) => {
    const value = env[variable];
    return value && (SRUN_OPTIONS[name].value || !/^(0|no|off)$/i.test(value)) ? [[name, value]] : [];
  });
  return Object.fromEntries(pairs);
}
