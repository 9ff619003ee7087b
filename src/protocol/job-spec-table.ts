// Every field of a job spec, one row each. The schema, the CLI's flags, spec files and Python's options derive from this table.
// After a change, `npm test -- test/cli/python-fields --update` rewrites python/labq/_fields.py.
import * as z from "zod";
import { inputs, SOURCE_USAGE } from "./data/inputs.ts";
import { DEPS_FILES, kindOfDeps } from "./deps.ts";
import {
  absolutePath,
  backend,
  boundedRecord,
  durationSeconds,
  jobId,
  jobSetReference,
  labels,
  name,
  pathText,
  processText,
  scalarText,
  sha256,
  variableName,
} from "./fields.ts";
import * as limits from "./limits.ts";
import { signalName, signalTarget } from "./signals.ts";
import { slurmJob } from "./slurm/job.ts";
import { closedObject } from "./validate.ts";

/**
 * How a person writes a field's value. Each client reads a kind in one way.
 * A `word` is one of a few choices, in any case. `names` may be joined by commas, and `paths` may not.
 * A `moment` is a date, a time of day or a span from now. A `signal` is a name in any case, with or without SIG.
 * Among `ids` a person may write `set:NAME`, which a client moves to the field of the same name that ends in `Sets`.
 */
export type FieldKind =
  | "text"
  | "path"
  | "word"
  | "count"
  | "integer"
  | "number"
  | "gigabytes"
  | "seconds"
  | "moment"
  | "signal"
  | "boolean"
  | "ids"
  | "names"
  | "paths"
  | "pairs";

export type HelpGroup = "needs" | "when" | "where" | "how";

export interface SpecField {
  schema: z.ZodType;
  kind: FieldKind;
  /** "agent" if the job would run wrongly on an agent that ignores the field. */
  actedOnBy: "scheduler" | "agent";
  flag?: {
    usage: string;
    /** A second spelling, which `--help` does not show. */
    alias?: string;
    help: string;
    /** The section of `--help`, and the rank within that section. */
    place: [group: HelpGroup, rank: number];
  };
  /** False if Python's `submit` has no keyword argument for the field. */
  isPythonOption?: false;
}

/** Earlier tiers run first. */
export const TIERS = ["interactive", "training", "evaluation", "data_processing"] as const;

/** What a job can ask to have posted to its owner's webhook. */
export const NOTIFY_EVENTS = ["start", "requeue", "failure", "end"] as const;

const RESERVED_VARIABLE =
  /^(LABQ_(JOB_ID|ATTEMPT|WORKER|CHECKPOINT_DIR|NODE_RANK|NODES|VRAM_MIB|PORT|RUN|TOKEN)|(CUDA|ROCR)_VISIBLE_DEVICES|__proto__)$/;

const command = z
  .union([processText, z.array(processText).max(limits.ARGUMENTS_MAX)], {
    error: ({ input }) =>
      Array.isArray(input) && input.length > limits.ARGUMENTS_MAX
        ? `must have at most ${limits.ARGUMENTS_MAX} words`
        : "must be given, as a string or a list of strings",
  })
  .refine((given) => (typeof given === "string" ? given.trim() : given[0]), "must not be empty");

export const jobVariable = variableName.refine((variable) => !RESERVED_VARIABLE.test(variable), "is reserved for labq");
const variables = boundedRecord(jobVariable, scalarText, limits.VARIABLES_MAX);

const glob = processText
  .min(1)
  .max(limits.PATH_LENGTH_MAX)
  .refine((pattern) => !/^!?\/|(^|\/)\.\.(\/|$)/.test(pattern), "must stay inside the job's folder");

export const priority = z
  .int()
  .min(-(2 ** 32))
  .max(2 ** 32);
const gigabytes = z.number().max(1_000_000);
const jobIds = z.array(jobId).max(limits.DEPENDENCIES_MAX).optional();
const jobSets = z.array(jobSetReference).max(limits.SET_DEPENDENCIES_MAX).optional();
const workerNames = z.array(name).max(limits.NODES_MAX).optional();

const TABLE = {
  command: {
    schema: command.describe("A list runs as it is. A string goes through `sh -c`"),
    kind: "text",
    actedOnBy: "agent",
    isPythonOption: false,
  },
  name: {
    schema: z.string().max(256).optional(),
    kind: "text",
    actedOnBy: "scheduler",
    flag: { usage: "--name <text>", help: "a name to show in lists", place: ["how", 80] },
  },
  labels: {
    schema: labels.optional(),
    kind: "pairs",
    actedOnBy: "scheduler",
    flag: {
      usage: "--label <key=value>",
      alias: "--labels",
      help: "a note for people and scripts to read; repeatable",
      place: ["how", 90],
    },
  },
  key: {
    schema: z.string().min(1).max(256).optional().describe("Submitting the same key and spec again gives the same job"),
    kind: "text",
    actedOnBy: "scheduler",
    flag: { usage: "--key <text>", help: "submitting the same key again gives the same job", place: ["how", 100] },
  },
  queue: {
    schema: name.optional().describe("The submitter's own queue unless given"),
    kind: "text",
    actedOnBy: "scheduler",
    flag: { usage: "--queue <name>", help: "the queue to submit to (default: your own)", place: ["when", 10] },
  },
  jobSet: {
    schema: name.optional(),
    kind: "text",
    actedOnBy: "scheduler",
    flag: { usage: "--job-set <name>", help: "group the job with others", place: ["when", 60] },
  },
  maxParallel: {
    schema: z.int().positive().optional().describe("Wait while this many jobs of the job set run"),
    kind: "count",
    actedOnBy: "scheduler",
    flag: {
      usage: "--max-parallel <count>",
      help: "run at most this many of the job set at once",
      place: ["when", 70],
    },
  },
  type: {
    schema: z
      .enum(["batch", "service"])
      .default("batch")
      .describe("A service is restarted when it fails, and gets LABQ_PORT"),
    kind: "word",
    actedOnBy: "agent",
    flag: { usage: "--type <type>", help: "batch, or service, which is restarted when it fails", place: ["how", 10] },
  },
  slotPool: {
    schema: name.optional().describe("The job's type unless given"),
    kind: "text",
    actedOnBy: "scheduler",
    flag: {
      usage: "--slot-pool <name>",
      help: "the worker's pool of slots that the job counts against",
      place: ["needs", 100],
    },
  },
  priority: {
    schema: priority.default(0).describe("Higher runs first within the queue"),
    kind: "integer",
    actedOnBy: "scheduler",
    flag: { usage: "--priority <number>", help: "higher runs first within the queue", place: ["when", 20] },
  },
  tier: {
    schema: z.enum(TIERS).default("training"),
    kind: "word",
    actedOnBy: "scheduler",
    flag: { usage: "--tier <name>", help: TIERS.join(", "), place: ["when", 30] },
  },
  held: {
    schema: z.boolean().optional().describe("Wait until released"),
    kind: "boolean",
    actedOnBy: "scheduler",
    flag: { usage: "--held", help: "wait for `labq release`", place: ["when", 50] },
  },
  after: {
    schema: jobIds.describe("Jobs that must succeed first"),
    kind: "ids",
    actedOnBy: "scheduler",
    flag: { usage: "--after <jobs>", help: "jobs, or set:NAME, that must succeed first", place: ["when", 40] },
  },
  afterSets: {
    schema: jobSets.describe("Job sets, as NAME or QUEUE/NAME, whose present jobs must all succeed first"),
    kind: "names",
    actedOnBy: "scheduler",
    isPythonOption: false,
  },
  afterAny: {
    schema: jobIds.describe("Jobs that must end first, in any way"),
    kind: "ids",
    actedOnBy: "scheduler",
    flag: {
      usage: "--after-any <jobs>",
      help: "jobs, or set:NAME, that must end first, in any way",
      place: ["when", 45],
    },
  },
  afterAnySets: {
    schema: jobSets.describe("Job sets, as NAME or QUEUE/NAME, whose present jobs must all end first"),
    kind: "names",
    actedOnBy: "scheduler",
    isPythonOption: false,
  },
  afterFailure: {
    schema: jobIds.describe("Jobs that must fail or be cancelled first"),
    kind: "ids",
    actedOnBy: "scheduler",
    flag: {
      usage: "--after-failure <jobs>",
      help: "jobs, or set:NAME, that must end first without success",
      place: ["when", 46],
    },
  },
  afterFailureSets: {
    schema: jobSets.describe("Job sets whose present jobs must all end first, and not all succeed"),
    kind: "names",
    actedOnBy: "scheduler",
    isPythonOption: false,
  },
  afterStart: {
    schema: jobIds.describe("Jobs that must start, or be cancelled, first"),
    kind: "ids",
    actedOnBy: "scheduler",
    flag: { usage: "--after-start <jobs>", help: "jobs, or set:NAME, that must start first", place: ["when", 47] },
  },
  afterStartSets: {
    schema: jobSets.describe("Job sets whose present jobs must all start, or be cancelled, first"),
    kind: "names",
    actedOnBy: "scheduler",
    isPythonOption: false,
  },
  anyDependency: {
    schema: z.boolean().optional().describe("One met dependency is enough. Inputs are still awaited"),
    kind: "boolean",
    actedOnBy: "scheduler",
    flag: { usage: "--any-dependency", help: "start once any one of those is met", place: ["when", 48] },
  },
  singleton: {
    schema: z.boolean().optional().describe("Wait until the owner's earlier jobs with this name have ended"),
    kind: "boolean",
    actedOnBy: "scheduler",
    flag: { usage: "--singleton", help: "wait for your earlier jobs with the same --name", place: ["when", 49] },
  },
  startAt: {
    schema: z.iso
      .datetime({ offset: true, error: "must be a time, such as 2027-03-01T18:00:00Z" })
      .max(40)
      .optional()
      .describe("Wait until this time"),
    kind: "moment",
    actedOnBy: "scheduler",
    flag: { usage: "--start-at <time>", help: "wait until a date, or for a span such as 2h", place: ["when", 52] },
  },
  leaderOnly: {
    schema: z.boolean().optional().describe("The command runs on rank 0 alone. The other nodes are held for its steps"),
    kind: "boolean",
    actedOnBy: "agent",
    flag: {
      usage: "--leader-only",
      help: "run the command on the first node alone, and hold the others for steps",
      place: ["how", 15],
    },
  },
  exclusive: {
    schema: z.boolean().optional().describe("Take each worker whole: all its CPUs and cards, with no other job beside"),
    kind: "boolean",
    actedOnBy: "agent",
    flag: { usage: "--exclusive", help: "the whole machine, with all its CPUs and cards", place: ["needs", 85] },
  },
  nodes: {
    schema: z.int().min(1).max(limits.NODES_MAX).default(1).describe("Workers. Resources are per worker"),
    kind: "count",
    actedOnBy: "agent",
    flag: { usage: "--nodes <count>", help: "start on this many workers at once", place: ["needs", 80] },
  },
  gpus: {
    schema: z.int().min(0).max(limits.CARDS_PER_WORKER_MAX).optional().describe("0 unless given; 1 with `vramGb`"),
    kind: "count",
    actedOnBy: "agent",
    flag: { usage: "--gpus <count>", help: "cards, not shared unless --vram is given", place: ["needs", 10] },
  },
  vramGb: {
    schema: gigabytes.positive().optional().describe("Reserve this much of each card, and share the rest"),
    kind: "gigabytes",
    actedOnBy: "agent",
    flag: { usage: "--vram <size>", help: "reserve this much of a card, and share the rest", place: ["needs", 20] },
  },
  minVramGb: {
    schema: gigabytes.min(0).optional().describe("Least card size, as sold"),
    kind: "gigabytes",
    actedOnBy: "scheduler",
    flag: { usage: "--min-vram <size>", help: "least card size, as sold", place: ["needs", 30] },
  },
  gpuBackend: {
    schema: backend.optional().describe("NVIDIA or AMD unless given"),
    kind: "word",
    actedOnBy: "scheduler",
    flag: { usage: "--gpu-backend <name>", help: "nvidia, amd or metal", place: ["needs", 50] },
  },
  gpuModels: {
    schema: z
      .array(
        z
          .string()
          .max(64)
          .regex(/[a-z\d]/i, "must name a model, such as a100"),
      )
      .max(32)
      .optional(),
    kind: "names",
    actedOnBy: "scheduler",
    flag: { usage: "--gpu-models <names>", alias: "--gpu-model", help: "such as a100,h100", place: ["needs", 40] },
  },
  cpus: {
    schema: z.number().min(0).max(100_000).default(1),
    kind: "number",
    actedOnBy: "scheduler",
    flag: { usage: "--cpus <count>", help: "CPUs (default 1)", place: ["needs", 60] },
  },
  cpusRequested: {
    schema: z
      .boolean()
      .optional()
      .describe("Marks `cpus: 1` as asked for, and not the default. Any other `cpus` needs no mark"),
    kind: "boolean",
    actedOnBy: "scheduler",
    isPythonOption: false,
  },
  memoryGb: {
    schema: gigabytes.min(0).default(0),
    kind: "gigabytes",
    actedOnBy: "agent",
    flag: { usage: "--memory <size>", help: "main memory", place: ["needs", 70] },
  },
  workerLabels: {
    schema: labels.optional(),
    kind: "pairs",
    actedOnBy: "scheduler",
    flag: {
      usage: "--worker-label <key=value>",
      alias: "--worker-labels",
      help: "a label that the worker must have; repeatable",
      place: ["needs", 90],
    },
  },
  workers: {
    schema: workerNames.describe("Run only on workers with these names"),
    kind: "names",
    actedOnBy: "scheduler",
    flag: {
      usage: "--worker <name>",
      alias: "--workers",
      help: "run only on this worker; repeat it to allow several",
      place: ["needs", 92],
    },
  },
  excludeWorkers: {
    schema: workerNames.describe("Never run on workers with these names"),
    kind: "names",
    actedOnBy: "scheduler",
    flag: {
      usage: "--exclude-worker <name>",
      alias: "--exclude-workers",
      help: "never run on this worker; repeatable",
      place: ["needs", 94],
    },
  },
  requirePaths: {
    schema: z.array(absolutePath).max(16).optional().describe("Paths that must exist on the worker"),
    kind: "paths",
    actedOnBy: "agent",
    flag: {
      usage: "--require-path <path>",
      alias: "--require-paths",
      help: "run only on a worker that has this path; repeatable",
      place: ["where", 40],
    },
  },
  code: {
    schema: sha256.optional().describe("An uploaded snapshot to run in"),
    kind: "path",
    actedOnBy: "agent",
  },
  codeContents: {
    schema: sha256
      .optional()
      .describe("A hash of the snapshot without its file times. A repeated `key` compares this in place of `code`"),
    kind: "text",
    actedOnBy: "scheduler",
    isPythonOption: false,
  },
  git: {
    schema: closedObject({
      commit: z.string().regex(/^([\da-f]{40}|[\da-f]{64})$/, "must be a commit's full hash"),
      isDirty: z.boolean(),
    })
      .optional()
      .describe("The commit that `code` was sent from, and whether it had changes. A repeated `key` ignores this"),
    kind: "text",
    actedOnBy: "scheduler",
    isPythonOption: false,
  },
  workdir: {
    schema: absolutePath.optional().describe("A folder on the worker to run in"),
    kind: "path",
    actedOnBy: "agent",
    flag: {
      usage: "--workdir <dir>",
      help: "run in this folder of the worker's, and send no code",
      place: ["where", 10],
    },
  },
  deps: {
    schema: pathText
      .refine((file) => !/^\/|(^|\/)\.\.(\/|$)/.test(file), "must be a path inside the job's folder, such as uv.lock")
      .refine(kindOfDeps, `must name ${DEPS_FILES}`)
      .optional()
      .describe("A file in the job's folder, from which each worker builds the environment"),
    kind: "path",
    actedOnBy: "agent",
    flag: {
      usage: "--deps <file>",
      help: "build the environment from uv.lock, pyproject.toml, requirements.txt, environment.yml or pixi.lock",
      place: ["where", 15],
    },
  },
  conda: {
    schema: pathText
      .min(1)
      .refine(
        (which) => !/\.(ya?ml|txt|lock|toml)$/.test(which),
        "names a file, and not an environment that the workers have; to build one from a file, use --deps",
      )
      .optional()
      .describe("An environment on the worker, by name or path"),
    kind: "path",
    actedOnBy: "agent",
    flag: { usage: "--conda <env>", help: "an environment on the worker, by name or path", place: ["where", 20] },
  },
  image: {
    schema: z
      .string()
      .max(limits.PATH_LENGTH_MAX)
      .regex(/^[\w/][\w.:/@+-]*$/, "must name a container image")
      .optional(),
    kind: "path",
    actedOnBy: "agent",
    flag: { usage: "--image <image>", help: "a container image", place: ["where", 30] },
  },
  inputs: {
    schema: inputs.optional().describe(`What to put, read-only, at each path in the job's folder: ${SOURCE_USAGE}`),
    kind: "pairs",
    actedOnBy: "agent",
    flag: {
      usage: "--input <path=source>",
      alias: "--inputs",
      help: `put ${SOURCE_USAGE} at this path, read-only; repeatable`,
      place: ["where", 45],
    },
  },
  resume: {
    schema: jobId.optional().describe("An ended job, from a copy of whose checkpoints this one starts"),
    kind: "count",
    actedOnBy: "agent",
  },
  outputs: {
    schema: z.array(glob).max(64).optional().describe("Globs of the files to keep"),
    kind: "paths",
    actedOnBy: "agent",
    flag: {
      usage: "--output <glob>",
      alias: "--outputs",
      help: "files to keep for `labq get`; repeatable",
      place: ["where", 50],
    },
  },
  env: {
    schema: variables.optional(),
    kind: "pairs",
    actedOnBy: "agent",
    flag: { usage: "--env <name=value>", help: "a variable; repeatable", place: ["how", 20] },
  },
  secrets: {
    schema: z
      .array(jobVariable)
      .max(limits.SECRETS_PER_JOB_MAX)
      .optional()
      .describe("Stored secrets to add to the variables"),
    kind: "names",
    actedOnBy: "agent",
    flag: {
      usage: "--secret <name>",
      alias: "--secrets",
      help: "a stored secret to add to the variables; repeatable",
      place: ["where", 60],
    },
  },
  timeLimitSeconds: {
    schema: durationSeconds.optional().describe("Limit on one attempt"),
    kind: "seconds",
    actedOnBy: "agent",
    flag: { usage: "--time-limit <time>", help: "limit on one attempt, such as 2h", place: ["how", 30] },
  },
  graceSeconds: {
    schema: z.number().min(0).max(86_400).default(30).describe("Time from SIGTERM to SIGKILL"),
    kind: "seconds",
    actedOnBy: "agent",
    flag: { usage: "--grace <time>", help: "from SIGTERM to SIGKILL (default 30s)", place: ["how", 40] },
  },
  warnSignal: {
    schema: signalName.optional().describe("Sent once, before the time limit, if there is one"),
    kind: "signal",
    actedOnBy: "agent",
    flag: { usage: "--warn-signal <name>", help: "send this before the time limit, such as USR1", place: ["how", 42] },
  },
  warnBeforeSeconds: {
    schema: z.number().min(0).max(86_400).optional().describe("60 unless given"),
    kind: "seconds",
    actedOnBy: "agent",
    flag: { usage: "--warn-before <time>", help: "how long before the limit (default 60s)", place: ["how", 44] },
  },
  warnTarget: {
    schema: signalTarget.optional().describe("`command` unless given"),
    kind: "word",
    actedOnBy: "agent",
    flag: { usage: "--warn-target <whom>", help: "command (the default), steps or all", place: ["how", 46] },
  },
  slurm: {
    schema: slurmJob.optional().describe("Set by labq's Slurm commands"),
    kind: "text",
    actedOnBy: "agent",
    isPythonOption: false,
  },
  interactive: {
    schema: z
      .boolean()
      .optional()
      .describe("The command starts when a client connects to it, and reads that client's input"),
    kind: "boolean",
    actedOnBy: "agent",
    flag: { usage: "--interactive", help: "the command reads your terminal or pipe", place: ["how", 5] },
    isPythonOption: false,
  },
  retries: {
    schema: z.int().min(0).max(limits.RETRIES_MAX).default(0),
    kind: "count",
    actedOnBy: "scheduler",
    flag: { usage: "--retries <count>", help: "more attempts after a failure or a lost worker", place: ["how", 50] },
  },
  offlineLimitSeconds: {
    schema: durationSeconds.min(5).optional().describe("How long it may run with no contact"),
    kind: "seconds",
    actedOnBy: "agent",
    flag: { usage: "--offline-limit <time>", help: "how long it may run with no contact", place: ["how", 60] },
  },
  preemptible: {
    schema: z.boolean().default(false).describe("Safe to stop and run again"),
    kind: "boolean",
    actedOnBy: "scheduler",
    flag: { usage: "--preemptible", help: "safe to stop and run again", place: ["how", 70] },
  },
  notify: {
    schema: z.boolean().optional().describe("Post to the owner's webhook when the job ends, or when its job set does"),
    kind: "boolean",
    actedOnBy: "scheduler",
    flag: { usage: "--notify", help: "post to your webhook when the job, or its job set, ends", place: ["how", 75] },
  },
  notifyOn: {
    schema: z
      .array(z.enum(NOTIFY_EVENTS, `must be one of ${NOTIFY_EVENTS.join(", ")}`))
      .max(16)
      .optional()
      .describe("Post these events in place of `end`, unless `notify` is false"),
    kind: "names",
    actedOnBy: "scheduler",
    flag: { usage: "--notify-on <events>", help: `post only these: ${NOTIFY_EVENTS.join(", ")}`, place: ["how", 76] },
  },
} satisfies Record<string, SpecField>;

export type FieldName = keyof typeof TABLE;

export const SPEC_FIELDS = Object.entries(TABLE).map(([field, row]): SpecField & { field: FieldName } => ({
  field: field as FieldName,
  ...row,
}));

export const jobSpecFields = Object.fromEntries(SPEC_FIELDS.map(({ field, schema }) => [field, schema])) as {
  [Field in FieldName]: (typeof TABLE)[Field]["schema"];
};

/** The fields that an agent must understand to run a job that uses them. */
export const AGENT_FIELDS = SPEC_FIELDS.filter(({ actedOnBy }) => actedOnBy === "agent").map(({ field }) => field);

export function fieldsOfKind(...kinds: FieldKind[]): string[] {
  return SPEC_FIELDS.filter(({ kind }) => kinds.includes(kind)).map(({ field }) => field);
}
