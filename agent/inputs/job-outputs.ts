// Fills a folder of the cache with other jobs' outputs, or mends such a folder.

import fs from "node:fs";
import path from "node:path";
import pMap from "p-map";
import type { Client } from "../../src/client/client.ts";
import { hasStatus } from "../../src/client/errors.ts";
import { removeTree, sha256Of } from "../../src/node/files.ts";
import { downloadOutput, partialNameOf } from "../../src/node/output-download.ts";
import type { FixedInput } from "../../src/protocol/data/inputs.ts";
import { type AnswerOf, TICKET_PATHS } from "../../src/protocol/endpoints.ts";
import { formatBytes, plural } from "../../src/protocol/format.ts";
import type { AttemptRef } from "../../src/protocol/frames.ts";
import { type OutputFile, outputPath } from "../../src/protocol/outputs.ts";
import type { Filling } from "./tree-cache.ts";

const JOBS_AT_ONCE = 4;
const FILES_AT_ONCE = 4;

type Listed = AnswerOf<"listInput">["jobs"][number];
type Input = FixedInput<"job" | "set">;

export class OutputsFetch {
  readonly #client: Client;
  readonly #input: Input;
  readonly #query: AttemptRef & { input: number };
  readonly #filling: Filling;
  #doneBytes = 0;
  #doneJobs = 0;

  /** `index` is the input's place in the attempt's order. */
  constructor(client: Client, ref: AttemptRef, input: Input, index: number, filling: Filling) {
    this.#client = client.with({ patienceMs: Number.POSITIVE_INFINITY, signal: filling.signal });
    this.#input = input;
    this.#query = { ...ref, input: index };
    this.#filling = filling;
  }

  /** Holds one page of the listing at a time. What the folder has already is kept if it has the right hash. */
  async run(): Promise<void> {
    const input = this.#input;
    const { dir, reserve } = this.#filling;
    const folderOf = ({ id }: Listed) => (input.kind === "set" ? path.join(dir, `${id}`) : dir);
    const names = new Set<string>();
    openFolder(dir);
    for (let after: number | null = 0; after !== null; ) {
      const page = await this.#list(after);
      const files = page.jobs.flatMap((job) => job.files);
      await reserve({ files: files.length, bytes: files.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0) });
      const keepers = page.jobs.filter(({ ticket }) => ticket !== null);
      await eachOf(keepers, JOBS_AT_ONCE, (job) => this.#fetchJob(job, folderOf(job)));
      for (const { id } of keepers) names.add(`${id}`);
      this.#doneJobs += page.jobs.length;
      this.#advance(0);
      after = page.nextAfter;
    }
    if (input.kind === "job") return;
    const archived = (input.successes?.count ?? 0) - this.#doneJobs;
    if (archived > 0) throw new Error(`${plural(archived, "job")} of the set had been archived, outputs and all`);
    if (names.size === 0) throw new Error("none of the set's jobs that succeeded has outputs");
    for (const name of fs.readdirSync(dir)) if (!names.has(name)) await removeTree(path.join(dir, name));
    fs.chmodSync(dir, 0o555);
  }

  #list(after: number, limit?: number): Promise<AnswerOf<"listInput">> {
    return this.#client.call("listInput", { query: { ...this.#query, after, limit } });
  }

  async #fetchJob(job: Listed, dir: string): Promise<void> {
    const files = new Map(job.files.map((file) => [path.join(dir, outputPath.parse(file.path)), file]));
    const folders = new Set([dir]);
    for (const target of files.keys())
      for (let parent = path.dirname(target); !folders.has(parent); parent = path.dirname(parent)) folders.add(parent);
    // Sorted, a folder comes before those in it. So each is known to be no link before anything is written through it.
    for (const folder of [...folders].sort()) {
      openFolder(folder);
      for (const entry of fs.readdirSync(folder, { withFileTypes: true })) {
        const found = path.join(folder, entry.name);
        if (!(entry.isDirectory() ? folders.has(found) : entry.isFile() && files.has(found))) await removeTree(found);
      }
    }
    await eachOf([...files], FILES_AT_ONCE, async ([target, file]) => {
      this.#filling.signal.throwIfAborted();
      const isThere = fs.existsSync(target) && (await sha256Of(target).catch(() => "")) === file.sha256;
      if (isThere) this.#advance(file.sizeBytes);
      else await this.#download(job, file, target);
      fs.chmodSync(target, file.isExecutable ? 0o555 : 0o444);
    });
    for (const folder of folders) fs.chmodSync(folder, 0o555);
  }

  /** A ticket is used until it is refused, since this machine's clock may be wrong. */
  async #download(job: Listed, file: OutputFile, target: string): Promise<void> {
    const partial = path.join(this.#filling.scratchDir, `${job.id}${partialNameOf(file)}`);
    const routeFrom = (offset: number) =>
      `${TICKET_PATHS.inputFile}?rank=${file.rank}&index=${file.index}&offset=${offset}`;
    for (let isFresh = false; ; isFresh = true) {
      let pieces = 0;
      const advance = (bytes: number) => {
        // The first piece is what an earlier try left, which this loop may have counted.
        if (pieces++ > 0 || !isFresh) this.#advance(bytes);
      };
      try {
        const client = this.#client.with({ token: job.ticket ?? "" });
        return await downloadOutput(client, routeFrom, file, { partial, target }, advance);
      } catch (error) {
        if (!hasStatus(error, 401) || (isFresh && pieces <= 1)) throw error;
        job.ticket = (await this.#list(job.id - 1, 1)).jobs[0]?.ticket ?? null;
      }
    }
  }

  #advance(bytes: number): void {
    const input = this.#input;
    this.#doneBytes += bytes;
    const jobs = input.kind === "set" ? `, ${this.#doneJobs} of ${plural(input.successes?.count ?? 0, "job")}` : "";
    this.#filling.progress(`fetching ${input.source}: ${formatBytes(this.#doneBytes)}${jobs}`);
  }
}

/** Leaves a folder that the agent can write in, in place of whatever else was there. */
function openFolder(dir: string): void {
  const stat = fs.lstatSync(dir, { throwIfNoEntry: false });
  if (stat && !stat.isDirectory()) fs.unlinkSync(dir);
  if (stat?.isDirectory()) fs.chmodSync(dir, 0o755);
  else fs.mkdirSync(dir, { mode: 0o755 });
}

/** Fails only once all the work under way has ended, so that none of it writes while the next fetch does. */
async function eachOf<Item>(items: Item[], concurrency: number, work: (item: Item) => Promise<void>): Promise<void> {
  const errors: unknown[] = [];
  const guarded = async (item: Item) => {
    if (errors.length === 0) await work(item).catch((error: unknown) => errors.push(error));
  };
  await pMap(items, guarded, { concurrency });
  if (errors.length > 0) throw errors[0];
}
