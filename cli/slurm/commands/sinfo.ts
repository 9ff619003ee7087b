import { CLUSTER_NAME } from "../../../src/protocol/slurm/job.ts";
import type { WorkerView } from "../../../src/protocol/worker.ts";
import { connectForSlurm } from "../login.ts";
import {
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
import { NODE_FIELDS, type NodeField, type NodeRow } from "../reports/node-fields.ts";
import {
  completeStateOf,
  NODE_STATES,
  nodeReasonOf,
  nodeStateOf,
  type Partition,
  readNodes,
  workersNamed,
} from "../reports/nodes.ts";
import { dateLine, printLines, splitList } from "../reports/values.ts";
import { expandHosts } from "../syntax/hostlist.ts";
import { accepted, honoured, type Parsed, parseOptions } from "../syntax/options.ts";
import { invalid } from "../syntax/values.ts";

export const OPTIONS = {
  all: accepted("-a", "No partition is hidden"),
  dead: honoured("-d", "Workers that are offline"),
  exact: honoured("-e"),
  format: honoured("-o FORMAT", "Free memory is what no job has booked. CPU load is not measured"),
  Format: honoured("-O FIELDS"),
  hide: accepted("", "No partition is hidden"),
  iterate: honoured("-i SECONDS"),
  "list-reasons": honoured("-R"),
  long: honoured("-l"),
  noconvert: accepted("", "Amounts are always shown in full"),
  Node: honoured("-N"),
  nodes: honoured("-n HOSTS"),
  noheader: honoured("-h"),
  partition: honoured("-p NAMES"),
  reservation: honoured("-T", "There are none"),
  responding: honoured("-r"),
  sort: honoured("-S FIELDS"),
  states: honoured("-t STATES"),
  summarize: honoured("-s"),
  verbose: accepted("-v", "It adds nothing"),
  ...ONE_CLUSTER,
  ...NO_DUMPS,
};
type Name = keyof typeof OPTIONS;
type Options = Parsed<Name>["options"];

/** For the first of these options that is given: the usual format, and that with --long. */
const FORMATS: [Name | undefined, string, string?][] = [
  ["summarize", "%#P %.5a %.10l %.16F %N"],
  ["Node", "%#N %.6D %.#P %6t", "%#N %.6D %.#P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E"],
  ["list-reasons", "%20E %9u %19H %N", "%20E %12U %19H %6t %N"],
  [undefined, "%#P %.5a %.10l %.6D %.6t %N", "%#P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N"],
];

const STATE_NAMES = [
  ...["idle", "allocated", "alloc", "mixed", "mix", "down", "drain", "drained", "draining", "drng", "no_respond"],
  // No worker is ever in these.
  ...["completing", "comp", "fail", "future", "futr", "maint", "reboot", "reserved", "resv", "planned", "cloud"],
  ...["perfctrs", "npc", "power_down", "powered_down", "powering_down", "powering_up", "unknown", "unk"],
];

export async function main(args: string[]): Promise<number> {
  const { options: given, operands } = parseOptions(OPTIONS, args);
  refuseOperands(operands);
  const options: Options = { ...optionsOfVariables<Name>("SINFO", { partition: "PARTITION", sort: "SORT" }), ...given };
  const has = (name: Name) => options[name] !== undefined;
  if (has("reservation")) {
    printLines(["No reservations in the system"]);
    return 0;
  }
  const [kind, usual = "", long = usual] = FORMATS.find(([name]) => !name || has(name)) ?? [];
  const format = options.format ?? (kind || has("long") ? undefined : process.env.SINFO_FORMAT);
  const layout = options.Format
    ? parseNames(NODE_FIELDS, options.Format)
    : parseLetters(NODE_FIELDS, format || (has("long") ? long : usual));
  const sort = sorterOf(NODE_FIELDS, options.sort ?? (has("Node") ? "N" : ""));
  const isInState = stateTestOf(options);
  const nodeNames = options.nodes === undefined ? undefined : expandHosts(options.nodes);
  const partitionNames = options.partition === undefined ? undefined : splitList(options.partition);
  const client = connectForSlurm();

  return iterate(options.iterate, async () => {
    const { workers, partitions } = await readNodes(client);
    const named = new Set(nodeNames?.flatMap((node) => workersNamed(workers, node)) ?? workers);
    const shown = partitions
      .filter(({ name }) => partitionNames?.includes(name) ?? true)
      .map((partition) => ({
        ...partition,
        workers: partition.workers.filter((each) => named.has(each) && isInState(each)),
      }));
    const titles = [
      ...(has("long") || has("iterate") ? [dateLine()] : []),
      ...(has("clusters") ? [`CLUSTER: ${CLUSTER_NAME}`] : []),
    ];
    const rows = sort(rowsOf(shown, fieldsIn(layout), options));
    printLines([...(has("noheader") ? [] : titles), ...render(layout, rows, !has("noheader"))]);
    return 0;
  });
}

/** In order of partition, and then of state. */
function rowsOf(partitions: Partition[], fields: NodeField[], options: Options): NodeRow[] {
  const singlesOf = (partition: Partition) => partition.workers.map((worker) => ({ partition, workers: [worker] }));
  if (options.Node !== undefined) return partitions.flatMap(singlesOf);
  const has = (...letters: string[]) => fields.some(({ keys }) => letters.includes(keys[0] ?? ""));
  const byState = sorterOf(NODE_FIELDS, has("t", "T") ? "-t" : "");
  const singles = partitions.flatMap((partition) =>
    partition.workers.length === 0 && has("P", "R") ? { partition, workers: [] } : byState(singlesOf(partition)),
  );
  const separating = fields.filter(
    ({ separates }) => separates === "always" || (separates && options.exact !== undefined),
  );
  const groups = Map.groupBy(singles, (row) => JSON.stringify(separating.map(({ textOf }) => textOf(row))));
  return [...groups.values()].map((rows) => ({
    ...(rows[0] as NodeRow),
    workers: [...new Set(rows.flatMap(({ workers }) => workers))],
  }));
}

/** States that are joined by "&" must all hold. */
function stateTestOf(options: Options): (worker: WorkerView) => boolean {
  const wanted = splitList(options.states?.toLowerCase() ?? "").map((item) => item.split("&"));
  for (const name of wanted.flat())
    if (name !== "all" && !STATE_NAMES.includes(name))
      throw invalid("--states", name, `some of ${STATE_NAMES.join(",")}`);
  return (worker) => {
    const state = nodeStateOf(worker);
    const isOffline = worker.state === "offline";
    const names = ["all", state, NODE_STATES[state], ...completeStateOf(worker).split("+"), isOffline && "no_respond"];
    if (names.includes("mixed")) names.push("mix");
    if (names.includes("allocated")) names.push("alloc");
    if (options[isOffline ? "responding" : "dead"] !== undefined) return false;
    if (options["list-reasons"] !== undefined && nodeReasonOf(worker) === undefined) return false;
    return wanted.length === 0 || wanted.some((all) => all.every((name) => names.includes(name)));
  };
}
