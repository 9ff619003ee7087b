import { type Command, InvalidArgumentError } from "commander";
import { type DatasetView, parseDatasetRef } from "../../../src/protocol/data/dataset.ts";
import { formatBytes, formatList, plural } from "../../../src/protocol/format.ts";
import { connect, defaultStateDir } from "../../login.ts";
import { defineCommand, examples, type JsonOption } from "../../parsing/help.ts";
import { describeAge } from "../../terminal/describe.ts";
import { print, say } from "../../terminal/output.ts";
import { ProgressLine, progressBar } from "../../terminal/progress.ts";
import { table } from "../../terminal/table.ts";

/** A transfer that ends sooner shows no progress. */
const QUIET_MS = 1000;

type Ref = NonNullable<ReturnType<typeof parseDatasetRef>>;

export function addDataCommands(program: Command): void {
  const data = program
    .command("data")
    .description("store folders as datasets, for jobs' --input")
    .addHelpText("after", examples("labq data push corpus ./corpus", "labq run --input data=data:corpus -- ls data/"));
  defineCommand(
    data,
    "push <name> <dir>",
    "store a folder as the next version, unless nothing has changed",
    "labq data push corpus ./corpus",
  )
    .option("--shared", "let every user read this version")
    .action(push);
  defineCommand(data, "list", "list the datasets that you may read, and the room that they take", "labq data ls")
    .alias("ls")
    .action(list);
  defineCommand(data, "pull", "download a dataset", "labq data pull corpus@2 --to corpus")
    .argument("<name[@version]>", "the newest version unless given", parseRef)
    .option("--to <dir>", "its other files stay (default: a folder with the dataset's name)")
    .action(pull);
  defineCommand(data, "remove", "remove a dataset; unfinished jobs keep their inputs", "labq data rm corpus@1")
    .alias("rm")
    .argument("<name[@version]>", "every version unless given", parseRef)
    .action(async ({ name, version }: Ref, options: JsonOption) => {
      const answer = await connect().call("removeDataset", { params: { name }, query: { version } });
      const removed = formatList(answer.versions.map((each) => `${name}@${each}`));
      print(options, answer, () => `removed ${removed || `the unfinished push of ${name}`}`);
    });
}

function parseRef(text: string): Ref {
  const ref = parseDatasetRef(text);
  if (!ref) throw new InvalidArgumentError("Give a dataset's name, or NAME@VERSION.");
  return ref;
}

async function push(name: string, dir: string, options: JsonOption & { shared?: boolean }): Promise<void> {
  const { DatasetPush } = await import("../../data/push.ts");
  const request = { name, dir, isShared: options.shared ?? false, stateDir: defaultStateDir("pushes"), note: say };
  const { dataset, earlier, uploadedBytes } = await withProgress((onProgress) =>
    new DatasetPush(connect(), { ...request, onProgress }).run(),
  );
  const outcome = dataset.version === earlier?.version ? "nothing has changed" : `${formatBytes(uploadedBytes)} sent`;
  print(options, { ...dataset, uploadedBytes }, () => `${describe(dataset)}; ${outcome}`);
  if (earlier?.isShared && !dataset.isShared)
    say(`others still get ${name}@${earlier.version}; to share this version too, push again with --shared`);
}

async function pull({ name, version }: Ref, options: JsonOption & { to?: string }): Promise<void> {
  const { fetchTree } = await import("../../../src/node/trees/fetch.ts");
  const { readerOf } = await import("../../data/reading.ts");
  const client = connect();
  const { ticket: _, ...dataset } = await client.call("getDataset", { params: { name }, query: { version } });
  const dir = options.to ?? name;
  const downloadedBytes = await withProgress((onProgress) => fetchTree(readerOf(client, dataset), dir, { onProgress }));
  print(options, { ...dataset, downloadedBytes }, () => `${describe(dataset)}; it is in ${dir}`);
}

async function list(options: JsonOption): Promise<void> {
  const client = connect();
  const datasets: DatasetView[] = [];
  for (let cursor: string | null | undefined; cursor !== null; ) {
    const page = await client.call("listDatasets", { query: { limit: 1000, cursor } });
    datasets.push(...page.datasets);
    cursor = page.cursor;
  }
  const { users } = await client.call("getDataUsage");
  const versions = datasets.map(({ name, version, owner, isShared, files, bytes, pushedAt }) => [
    ...[`${name}@${version}`, owner, isShared ? "shared" : "private"],
    ...[files, formatBytes(bytes), `${describeAge(pushedAt)} ago`],
  ]);
  const room = users.map(({ name, storedBytes, limitBytes }) => [
    name,
    formatBytes(storedBytes),
    limitBytes === null ? "none" : formatBytes(limitBytes),
  ]);
  print(options, { datasets, users }, () =>
    [
      table([["DATASET", "OWNER", "ACCESS", "FILES", "SIZE", "PUSHED"], ...versions]),
      table([["PERSON", "STORED", "LIMIT"], ...room]),
    ].join("\n\n"),
  );
}

function describe({ name, version, files, bytes }: DatasetView): string {
  return `${name}@${version} has ${plural(files, "file")} and ${formatBytes(bytes)}`;
}

async function withProgress<T>(work: (onProgress: (done: number, total: number) => void) => Promise<T>): Promise<T> {
  const line = new ProgressLine(process.stderr);
  let nextMs = performance.now() + QUIET_MS;
  const onProgress = (done: number, total: number) => {
    if (performance.now() < nextMs) return;
    nextMs = performance.now() + 100;
    line.show(`${progressBar(done, total)} ${formatBytes(done)} of ${formatBytes(total)}`);
  };
  return work(onProgress).finally(() => line.finish());
}
