// The options by which sbatch, srun and salloc ask for a job.

import { accepted, honoured, type OptionTable, type Parsed, parseOptions, refused } from "../syntax/options.ts";

const NO_TOPOLOGY = "labq does not bind to sockets, cores or threads";
const NO_CLOCKS = "Clocks and power stay as the machine has them";
const NO_NETWORK = "The nodes of a job are always in one site";
const NO_PROFILE = "labq measures GPU use by itself";
const AS_OWNER = "a job runs as its worker's `--run-as` says";
const NO_CONTAINER = "use `labq submit --image`, or call apptainer in the script";

export const JOB_OPTIONS = {
  account: honoured("-A NAME", "Recorded. The job goes to your own queue"),
  begin: honoured("-b TIME", "`--start-at`"),
  chdir: honoured("-D DIR", "`--workdir`. The present folder unless given"),
  comment: honoured("TEXT", "Recorded"),
  constraint: honoured("-C LIST", "GPU models and worker labels, with `&` and `|`. An unknown one gets a warning"),
  "cpus-per-gpu": honoured("N"),
  "cpus-per-task": honoured("-c N"),
  dependency: honoured("-d LIST", "Every kind, but no `+time`. One that can never be met cancels the job"),
  distribution: honoured("-m METHOD", "Passed on to srun"),
  exclude: honoured("-x HOSTS", "`--exclude-worker`. An unknown name gets a warning"),
  exclusive: honoured("[user|mcs]", "`--exclusive`, with any value"),
  "gpu-bind": honoured("METHOD", "Passed on to srun"),
  gpus: honoured("-G N", "Spread over the fewest equal nodes, so it may be rounded up"),
  "gpus-per-node": honoured("N"),
  "gpus-per-task": honoured("N"),
  gres: honoured("LIST", "`gpu[:MODEL][:N]`, where the model is strict. Other resources are refused"),
  hold: honoured("-H", "`--held`"),
  "job-name": honoured("-J NAME", "`--name`"),
  "mail-type": honoured("EVENTS", "`--notify-on`: [posts to your webhook](notifications.md#slurm), and sends no mail"),
  mem: honoured("SIZE", "`--memory`. With 0, as much as the smallest suitable worker has"),
  "mem-per-cpu": honoured("SIZE"),
  "mem-per-gpu": honoured("SIZE"),
  mincpus: honoured("N"),
  nice: honoured("[N]", "Lowers `--priority`, which orders the jobs of one queue"),
  nodefile: honoured("-F FILE", "As `--nodelist`"),
  nodelist: honoured("-w HOSTS", "`--worker`. With a smaller `--nodes`, any of them; a larger one is refused"),
  nodes: honoured("-N N", "Of a range, the fewest that can hold the job"),
  ntasks: honoured("-n N", "Spread over the fewest equal nodes"),
  "ntasks-per-gpu": honoured("N"),
  "ntasks-per-node": honoured("--tasks-per-node N"),
  overcommit: honoured("-O", "A node's tasks share one task's CPUs"),
  partition: honoured("-p NAMES", "An unknown one gets a warning, and the default"),
  priority: honoured("N", "10000 is labq's `--priority 0`"),
  qos: honoured("-q NAME", "Recorded"),
  quiet: honoured("-Q"),
  signal: honoured("SIGNAL@SECONDS", "`--warn-signal`: to the steps, or with `B:` to the script"),
  time: honoured("-t TIME", "`--time-limit`"),
  wckey: honoured("KEY", "Recorded"),

  "acctg-freq": accepted("LIST", NO_PROFILE),
  "cluster-constraint": accepted("LIST", "There is one cluster"),
  clusters: accepted("-M --cluster NAMES", "There is one cluster"),
  contiguous: accepted("", NO_NETWORK),
  "core-spec": accepted("-S N", NO_TOPOLOGY),
  "cores-per-socket": accepted("N", NO_TOPOLOGY),
  "cpu-freq": accepted("FREQUENCY", NO_CLOCKS),
  "delay-boot": accepted("TIME", "labq reboots nothing"),
  "extra-node-info": accepted("-B S:C:T", NO_TOPOLOGY),
  "gpu-freq": accepted("FREQUENCY", NO_CLOCKS),
  "gres-flags": accepted("FLAGS", NO_TOPOLOGY),
  hint: accepted("HINT", NO_TOPOLOGY),
  licenses: accepted("-L LIST", "With a warning: labq does not count licences"),
  "mail-user": accepted("ADDRESS", "Recorded. No mail is sent: notifications go to your webhook"),
  "mcs-label": accepted("LABEL", "labq has no such labels"),
  "mem-bind": accepted("METHOD", NO_TOPOLOGY),
  network: accepted("TYPE", NO_NETWORK),
  "no-kill": accepted("-k [off]", "With a warning: a job that loses a node fails"),
  "ntasks-per-core": accepted("N", NO_TOPOLOGY),
  "ntasks-per-socket": accepted("N", NO_TOPOLOGY),
  oversubscribe: accepted("-s --share", "Jobs still get CPUs and cards of their own"),
  power: accepted("FLAGS", NO_CLOCKS),
  prefer: accepted("LIST", "Any worker that fits may be chosen"),
  profile: accepted("LIST", NO_PROFILE),
  propagate: accepted("[LIMITS]", "A job has its worker's resource limits"),
  reservation: accepted("NAME", "With a warning: the job waits its turn"),
  "sockets-per-node": accepted("N", NO_TOPOLOGY),
  "spread-job": accepted("", "The fewest nodes are used"),
  switches: accepted("N", NO_NETWORK),
  "thread-spec": accepted("N", NO_TOPOLOGY),
  "threads-per-core": accepted("N", NO_TOPOLOGY),
  "time-min": accepted("TIME", "The job gets all of `--time`"),
  tmp: accepted("SIZE", "Disk is not booked. Each job has a TMPDIR of its own"),
  "use-min-nodes": accepted("", "The fewest nodes are used anyway"),
  verbose: accepted("-v"),
  "wait-all-nodes": accepted("0|1", "srun waits for any node that is not ready"),

  bb: refused("SPEC", "it has no burst buffers"),
  bbf: refused("FILE", "it has no burst buffers"),
  container: refused("PATH", NO_CONTAINER),
  "container-image": refused("IMAGE", NO_CONTAINER),
  "container-mounts": refused("LIST", NO_CONTAINER),
  deadline: refused("TIME", "a waiting job is never removed; use --time, or scancel"),
  gid: refused("GROUP", AS_OWNER),
  "gpus-per-socket": refused("N", "it does not know sockets; use --gpus-per-node"),
  reboot: refused("", "it reboots nothing"),
  uid: refused("USER", AS_OWNER),
} satisfies OptionTable;

/** What was given, in order, of any command's options. */
export type Given = Parsed<string>["given"];
export type JobOptions = Partial<Record<keyof typeof JOB_OPTIONS | (string & {}), string>>;

/** The options that a variable can give, where the variable's name ends as the option's does. */
const BY_OWN_NAME = [
  ...["account", "clusters", "constraint", "container", "cpus-per-gpu", "distribution", "error", "exclusive", "export"],
  ...["get-user-env", "gpu-bind", "gpus", "gpus-per-node", "gpus-per-task", "gres", "ignore-pbs", "input", "job-name"],
  ...["mem-per-cpu", "mem-per-gpu", "no-kill", "no-requeue", "open-mode", "output", "overcommit", "partition", "qos"],
  ...["requeue", "reservation", "signal", "wait", "wckey"],
];
const OPTION_OF_ENDING = {
  ...Object.fromEntries(BY_OWN_NAME.map((name) => [name.toUpperCase().replaceAll("-", "_"), name])),
  ...{ ARRAY_INX: "array", BURST_BUFFER: "bb", MEM_PER_NODE: "mem", TIMELIMIT: "time" },
};

/** Options from variables such as SBATCH_PARTITION, where `prefix` is SBATCH. */
export function readVariables(prefix: string, rows: OptionTable): Given {
  const args = Object.entries(OPTION_OF_ENDING).flatMap(([ending, name]) => {
    const value = process.env[`${prefix}_${ending}`];
    if (value === undefined || !rows[name]) return [];
    if (rows[name].value && !rows[name].value.startsWith("[")) return value ? `--${name}=${value}` : [];
    return /^(0|no|off)$/i.test(value) ? [] : `--${name}`;
  });
  return parseOptions(rows, args).given;
}
