import { CLUSTER_NAME } from "../../../src/protocol/slurm/job.ts";
import { connectForSlurm } from "../login.ts";
import { foldArrays } from "../reports/arrays.ts";
import {
  type Field,
  fieldsIn,
  iterate,
  optionsOfVariables,
  parseLetters,
  parseNames,
  refuseOperands,
  render,
  sorterOf,
} from "../reports/columns.ts";
import { NO_DUMPS, ONE_CLUSTER } from "../reports/common-options.ts";
import { listFiltered, soleName } from "../reports/filters.ts";
import { parseStates, RECENT_SECONDS, type State, stateOf } from "../reports/job-facts.ts";
import { JOB_FIELDS, STEP_FIELDS } from "../reports/queue-fields.ts";
import { idsOf, matcherOf, parseReferences } from "../reports/references.ts";
import { stepsOf } from "../reports/steps.ts";
import { dateLine, printLines } from "../reports/values.ts";
import { accepted, honoured, type Parsed, parseOptions, refused } from "../syntax/options.ts";

export const OPTIONS = {
  account: honoured("-A --accounts NAMES"),
  all: accepted("-a", "No partition is hidden"),
  array: honoured("-r", "A line for each waiting task"),
  "array-unique": accepted("", "Waiting tasks are folded only where they are alike"),
  format: honoured("-o FORMAT", "A field that labq lacks shows as unset"),
  Format: honoured("-O FIELDS", "A field that labq lacks shows as unset"),
  hide: accepted("", "No partition is hidden"),
  iterate: honoured("-i SECONDS"),
  jobs: honoured("-j [IDS]", "An ended job is found for as long as labq keeps it"),
  licenses: refused("-L NAMES", "there are no licenses"),
  long: honoured("-l"),
  me: honoured(""),
  name: honoured("-n NAMES"),
  noconvert: accepted("", "Memory is shown in the largest unit that is exact"),
  nodelist: honoured("-w --node --nodes HOSTS"),
  noheader: honoured("-h"),
  partition: honoured("-p --partitions NAMES"),
  priority: accepted("-P", "A job has one partition"),
  qos: honoured("-q NAMES"),
  reservation: refused("-R NAME", "there are no named reservations"),
  sibling: accepted("", "There is one cluster"),
  sort: honoured("-S FIELDS"),
  start: honoured("", "Only a job with `--begin` has an expected start"),
  states: honoured("-t STATES", "Ended jobs are listed for 5 minutes"),
  steps: honoured("-s [IDS]"),
  user: honoured("-u --users NAMES", "A labq or Unix name. Your own Unix name means you"),
  verbose: accepted("-v", "It adds nothing"),
  ...ONE_CLUSTER,
  ...NO_DUMPS,
};
type Name = keyof typeof OPTIONS;
type Options = Parsed<Name>["options"];

const VARIABLES = {
  ...{ account: "ACCOUNT", array: "ARRAY", name: "NAMES", partition: "PARTITION", qos: "QOS", sort: "SORT" },
  ...{ states: "STATES", user: "USERS" },
};

const FORMATS = {
  usual: "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R",
  long: "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R",
  start: "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R",
  steps: "%.15i %.8j %.9P %.8u %.9M %N",
};

const UNFINISHED: State[] = ["PENDING", "RUNNING", "COMPLETING"];
const ENDED: State[] = ["COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED"];

export async function main(args: string[]): Promise<number> {
  const { options: given, operands } = parseOptions(OPTIONS, args);
  const options: Options = { ...optionsOfVariables<Name>("SQUEUE", VARIABLES), ...given };
  // The value of -j and -s is optional, so it may come as an operand.
  const lists = [options.jobs, options.steps].flatMap((list) => list ?? []);
  if (lists.length === 0) refuseOperands(operands);
  const references = parseReferences([...lists, ...operands]);
  const referencesTo = matcherOf(references);
  const isStart = options.start !== undefined;
  const states = options.states ? parseStates(options.states) : new Set<State>(isStart ? ["PENDING"] : UNFINISHED);
  const isOfSteps = options.steps !== undefined;
  const format = isStart ? FORMATS.start : options.long === undefined ? FORMATS.usual : FORMATS.long;
  const stepTable = isOfSteps ? tableOf(STEP_FIELDS, options, FORMATS.steps, "P,i") : undefined;
  const jobTable = isOfSteps ? undefined : tableOf(JOB_FIELDS, options, format, isStart ? "S" : "P,t,-p");
  const ids = idsOf(references);
  const filters = { ...options, me: options.me !== undefined };
  const selection = {
    ids,
    name: soleName(filters),
    endedWithinSeconds: ENDED.some((state) => states.has(state)) ? (ids ? undefined : RECENT_SECONDS) : 0,
    steps: isOfSteps || jobTable?.keys.includes("DerivedEC"),
  };
  const client = connectForSlurm();

  return iterate(options.iterate, async () => {
    const listing = await listFiltered(client, filters, selection);
    // Tools that must not fail on a forgotten job name it twice.
    if (references.length === 1 && listing.unknownIds.size > 0) {
      process.stderr.write("slurm_load_jobs error: Invalid job id specified\n");
      return 1;
    }
    const jobs = listing.jobs.filter(
      (job) => states.has(stateOf(job)) && listing.passes(job) && (!ids || referencesTo(job).length > 0),
    );
    const steps = (isOfSteps ? jobs : []).flatMap((job) =>
      stepsOf(job)
        .filter(({ state }) => state === "RUNNING")
        .filter(({ suffix }) => !ids || referencesTo(job).some(({ step = suffix }) => step === suffix))
        .map((step) => ({ job, step })),
    );
    const rows = options.array === undefined ? foldArrays(jobs, references) : jobs;
    const lines = stepTable?.linesOf(steps) ?? jobTable?.linesOf(rows);
    printLines([...titlesOf(options), ...(lines ?? [])]);
    return 0;
  });
}

function tableOf<Row>(fields: Field<Row>[], options: Options, usualFormat: string, usualOrder: string) {
  const hasOwn = [options.format, options.Format, options.long, options.start].some((each) => each !== undefined);
  const { format, Format } = hasOwn ? options : optionsOfVariables("SQUEUE", { format: "FORMAT", Format: "FORMAT2" });
  const layout =
    format === undefined && Format ? parseNames(fields, Format) : parseLetters(fields, format ?? usualFormat);
  const sort = sorterOf(fields, options.sort ?? usualOrder);
  return {
    keys: fieldsIn(layout).flatMap(({ keys }) => keys),
    linesOf: (rows: Row[]) => render(layout, sort(rows), options.noheader === undefined),
  };
}

function titlesOf({ noheader, long, iterate, clusters }: Options): string[] {
  if (noheader !== undefined) return [];
  return [...((long ?? iterate) === undefined ? [] : [dateLine()]), ...(clusters ? [`CLUSTER: ${CLUSTER_NAME}`] : [])];
}
