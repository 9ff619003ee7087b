import fs from "node:fs";
import { SetupError } from "../../../src/node/setup-error.ts";
import { plain } from "../../terminal/output.ts";
import type { Style } from "../control/show.ts";
import { ONE_CLUSTER } from "../reports/common-options.ts";
import { compareTexts, printLines } from "../reports/values.ts";
import { expandHosts, foldHosts } from "../syntax/hostlist.ts";
import { accepted, honoured, parseOptions, refused, VERSION_LINE } from "../syntax/options.ts";

export const OPTIONS = {
  all: accepted("-a", "No partition is hidden"),
  details: honoured("-d"),
  future: accepted("-F", "No node is in the state FUTURE"),
  help: honoured("-h --usage"),
  hide: accepted("", "No partition is hidden"),
  oneliner: honoured("-o"),
  quiet: accepted("-Q", "Only errors are printed in any case"),
  sibling: accepted("", "There is one cluster"),
  uid: refused("-u UID", "a command acts as the person whose token it has"),
  verbose: accepted("-v", "It adds nothing"),
  ...ONE_CLUSTER,
};

type Run = (words: string[], style: Style) => number | Promise<number>;

// Loaded only when needed: `scontrol show hostnames` starts most scripts for several nodes, and needs no login.
const connect = async () => (await import("../login.ts")).connectForSlurm();
const shown =
  (name: "showJobs" | "showSteps" | "showNodes" | "showPartitions" | "showConfig" | "ping"): Run =>
  async (words, style) =>
    (await import("../control/show.ts"))[name](await connect(), words, style);

function onJobs(
  choose: (actions: typeof import("../control/job-actions.ts")) => import("../control/job-actions.ts").JobAction,
): Run {
  return async (words) => {
    if (words.length === 0) throw new SetupError("too few arguments: name a job");
    const actions = await import("../control/job-actions.ts");
    return actions.actOnJobs(await connect(), words, choose(actions));
  };
}

function print(...lines: string[]): number {
  printLines(lines.map(plain));
  return 0;
}

/** A list may also be the path of a file that holds one. */
function hostsIn([list = process.env.SLURM_JOB_NODELIST ?? process.env.SLURM_NODELIST]: string[]): string[] {
  if (list === undefined) throw new SetupError("host list is empty");
  return expandHosts(list.startsWith("/") ? fs.readFileSync(list, "utf8") : list);
}

/** In both tables, a shortened word means the first that begins with it. */
const ENTITIES: Record<string, Run> = {
  jobs: shown("showJobs"),
  jobid: shown("showJobs"),
  nodes: shown("showNodes"),
  nodename: shown("showNodes"),
  partitions: shown("showPartitions"),
  partitionname: shown("showPartitions"),
  steps: shown("showSteps"),
  configuration: shown("showConfig"),
  hostnames: (words) => {
    printLines(hostsIn(words).map(plain));
    return 0;
  },
  hostlist: (words) => print(foldHosts(hostsIn(words))),
  hostlistsorted: (words) => print(foldHosts(hostsIn(words).sort(compareTexts))),
  reservations: () => print("No reservations in the system"),
  licenses: () => print("No licenses configured in Slurm."),
};

export const KEYWORDS: Record<string, Run> = {
  show: ([word = "", ...words], style) => {
    const [entity = "", ...value] = word.split("=");
    return choose(ENTITIES, entity, "show ")([...(value.length > 0 ? [value.join("=")] : []), ...words], style);
  },
  hold: onJobs(({ hold }) => hold),
  holdu: onJobs(({ hold }) => hold),
  uhold: onJobs(({ hold }) => hold),
  release: onJobs(({ release }) => release),
  requeue: onJobs(({ requeue }) => requeue(false)),
  requeuehold: onJobs(({ requeue }) => requeue(true)),
  update: async (words) => (await import("../control/update.ts")).update(await connect(), words),
  ping: shown("ping"),
  version: () => print(VERSION_LINE),
};

export async function main(args: string[]): Promise<number> {
  const { options, operands } = parseOptions(OPTIONS, args);
  const [keyword = "", ...words] = operands;
  return choose(
    KEYWORDS,
    keyword,
    "",
  )(words, { isOneLine: options.oneliner !== undefined, isDetailed: options.details !== undefined });
}

const WORD_LENGTH_MIN = 3;

function choose(table: Record<string, Run>, word: string, before: string): Run {
  const run = Object.entries(table).find(
    ([name]) => word.length >= WORD_LENGTH_MIN && name.startsWith(word.toLowerCase()),
  )?.[1];
  if (run) return run;
  const fault = word === "" ? "a word is missing" : `labq cannot honour "scontrol ${before}${word.slice(0, 200)}"`;
  throw new SetupError(`${fault}; give one of ${Object.keys(table).join(", ")}`);
}
