// Turns what a job writes to LABQ_METRICS into its last values and its series, which is shipped and served as a log is.

import fs from "node:fs";
import path from "node:path";
import { readAt, readRecord, sizeOf, withoutDisk, writeAt, writeRecord } from "../../src/node/files.ts";
import { KIB, MIB } from "../../src/protocol/limits.ts";
import {
  LastValues,
  METRIC_LINE_BYTES_MAX,
  METRIC_TEXT_LENGTH_MAX,
  METRICS_BYTES_MAX,
  METRICS_MAX,
  type MetricsSummary,
  SERIES_BYTES_MAX,
} from "../../src/protocol/metrics.ts";
import { appendNotice, type Log } from "../logs/attempt-log.ts";
import { Masker } from "../logs/masker.ts";
import { readUid } from "../prepare/launch-context.ts";
import { type MetricRecord, parseLine } from "./lines.ts";
import { openMetricsFile } from "./source.ts";

const READ_BYTES = 2 * METRIC_LINE_BYTES_MAX;
const ANCHOR_BYTES = KIB;
const LINE_FEED = 0x0a;
const NOTHING = Buffer.alloc(0);

const WARNINGS = {
  values: `some metrics have no last value: a job keeps ${METRICS_MAX} names in ${METRICS_BYTES_MAX / KIB} KB, with no list or object, and no name or text over ${METRIC_TEXT_LENGTH_MAX} characters`,
  series: `the series of metrics ends at the first ${SERIES_BYTES_MAX / MIB} MB; the last values are still kept`,
  disk: "the end of the series of metrics could not be written to the worker's disk",
  file: "LABQ_METRICS is no longer a regular file that the job's user owns, so it is not read",
};

/** Saved before any reader sees the bytes that it counts, so offsets hold across restarts. */
interface Progress {
  /** How many bytes of the job's file have been read. */
  offset: number;
  /** The bytes just before `offset`, in base64. If they have changed, the job has written the file anew. */
  anchor: string;
  /** `offset` is inside a line that is being passed over. */
  isMidLine: boolean;
  size: number;
  skippedLines: number;
  warnings: string[];
}

const AT_START = { offset: 0, anchor: "", isMidLine: false };

export class AttemptMetrics implements Log {
  readonly file: string;
  readonly unfinished = NOTHING;
  isFinal = false;
  readonly #dir: string;
  readonly #source: string;
  readonly #bytesMax: number;
  readonly #masker: Masker;
  readonly #values: LastValues;
  readonly #progress: Progress;
  #seen = "";
  #lastWork: Promise<unknown> = Promise.resolve();

  constructor(attemptDir: string, source: string, bytesMax = SERIES_BYTES_MAX) {
    this.file = path.join(attemptDir, "metrics");
    this.#dir = attemptDir;
    this.#source = source;
    this.#bytesMax = bytesMax;
    this.#masker = new Masker(source, attemptDir);
    const record = readRecord<Progress & MetricsSummary>(`${this.file}.json`);
    // After a power cut the record can be ahead of the file.
    const saved = record && record.size <= sizeOf(this.file) ? record : undefined;
    this.#progress = saved ?? { ...AT_START, size: 0, skippedLines: 0, warnings: [] };
    this.#values = new LastValues(saved?.values);
  }

  get size(): number {
    return this.#progress.size;
  }

  /** Undefined if the job has written nothing. */
  summary(): MetricsSummary | undefined {
    const { size, skippedLines, warnings } = this.#progress;
    if (size + skippedLines + warnings.length === 0) return undefined;
    return { values: this.#values.toJSON(), skippedLines, warnings: [...warnings] };
  }

  /** Takes in the whole lines that the job has written since the last call. */
  catchUp(): Promise<void> {
    return this.#serially(() => this.#takeIn(false));
  }

  /** Call when no process can write any more. */
  finish(): Promise<void> {
    return this.#serially(() => this.#takeIn(true).finally(() => (this.isFinal = true)));
  }

  /** Whole lines, so that a series which is cut off can be followed by the next attempt's. */
  async read(offset: number, lengthMax: number): Promise<Buffer> {
    if (offset >= this.size) return NOTHING;
    const bytes = await readAt(this.file, offset, Math.min(lengthMax, this.size - offset));
    return bytes.subarray(0, bytes.lastIndexOf(LINE_FEED) + 1);
  }

  async #takeIn(isEnd: boolean): Promise<void> {
    // Most jobs write no metrics, and this is all that they cost.
    const stat = fs.lstatSync(this.#source, { throwIfNoEntry: false });
    if (this.isFinal || !stat || (stat.isFile() && stat.size === 0)) return;
    const version = `${stat.size} ${stat.ctimeMs}`;
    if (version === this.#seen && !isEnd) return;

    await using handle = await openMetricsFile(this.#source, readUid(this.#dir));
    if (handle) await this.#readFrom(handle, stat.size, isEnd);
    else this.#warn("file");
    withoutDisk(() => writeRecord(`${this.file}.json`, { ...this.#progress, values: this.#values }));
    this.#seen = version;
  }

  async #readFrom(handle: fs.promises.FileHandle, writtenBytes: number, isEnd: boolean): Promise<void> {
    const progress = this.#progress;
    const readRange = async (from: number, to: number) => {
      const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(to - from), 0, to - from, from);
      return buffer.subarray(0, bytesRead);
    };
    const anchor = Buffer.from(progress.anchor, "base64");
    if (!anchor.equals(await readRange(progress.offset - anchor.length, progress.offset)))
      Object.assign(progress, AT_START);

    while (progress.offset < writtenBytes) {
      const isFull = Math.max(progress.offset, progress.size) >= this.#bytesMax;
      if (isFull) this.#warn("series");
      // Only the last values are wanted now, and a file of any size must not hold up the job's end.
      const tailOffset = writtenBytes - this.#bytesMax / 4;
      if (isFull && progress.offset < tailOffset)
        Object.assign(progress, { offset: tailOffset, anchor: "", isMidLine: true });

      const bytes = await readRange(progress.offset, Math.min(writtenBytes, progress.offset + READ_BYTES));
      const linesEnd = bytes.lastIndexOf(LINE_FEED) + 1;
      const takesRest = bytes.length - linesEnd > METRIC_LINE_BYTES_MAX || (isEnd && bytes.length < READ_BYTES);
      const taken = takesRest ? bytes : bytes.subarray(0, linesEnd);
      if (taken.length === 0) return;
      const records = this.#parse(taken);
      if (!isFull) await this.#append(records, isEnd);
      this.#count(records);
      progress.offset += taken.length;
      progress.anchor = taken.subarray(-ANCHOR_BYTES).toString("base64");
      progress.isMidLine = taken.at(-1) !== LINE_FEED;
    }
  }

  #parse(bytes: Buffer): (MetricRecord | null)[] {
    const mask = (text: string) => this.#masker.maskText(text);
    return bytes
      .toString()
      .split("\n")
      .slice(this.#progress.isMidLine ? 1 : 0)
      .flatMap((line) => (Buffer.byteLength(line) > METRIC_LINE_BYTES_MAX ? [null] : parseLine(line, mask)));
  }

  /** If the disk refuses, a later call tries the same lines again. After the job's end there is no later call. */
  async #append(records: (MetricRecord | null)[], isEnd: boolean): Promise<void> {
    const lines = Buffer.from(records.map((record) => (record ? `${record.json}\n` : "")).join(""));
    try {
      this.#progress.size = await writeAt(this.file, this.size, lines);
    } catch (error) {
      if (!isEnd) throw error;
      this.#warn("disk");
    }
  }

  #count(records: (MetricRecord | null)[]): void {
    for (const record of records) {
      if (!record) this.#progress.skippedLines++;
      for (const [name, value] of Object.entries(record?.values ?? {}))
        if (!this.#values.set(name, value)) this.#warn("values");
    }
  }

  #warn(about: keyof typeof WARNINGS): void {
    if (this.#progress.warnings.includes(WARNINGS[about])) return;
    this.#progress.warnings.push(WARNINGS[about]);
    withoutDisk(() => appendNotice(this.#dir, WARNINGS[about]));
  }

  #serially(work: () => Promise<void>): Promise<void> {
    const result = this.#lastWork.then(work);
    this.#lastWork = result.catch(() => {});
    return result;
  }
}
