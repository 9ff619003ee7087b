// Paths in a tree are strings with one character for each byte, which sort in byte order and can hold any name.

import fs from "node:fs";
import { setImmediate } from "node:timers/promises";

const BUSY_MS_MAX = 5;

export function toBytePath(text: string): string {
  return Buffer.from(text).toString("latin1");
}

/** As `fs` must be given it. */
export function onDisk(bytePath: string): string | Buffer {
  return /[\x80-\xff]/.test(bytePath) ? Buffer.from(bytePath, "latin1") : bytePath;
}

export function shown(bytePath: string): string {
  return Buffer.from(bytePath, "latin1").toString();
}

/** Whether a comes before b in a tree, where a folder's contents follow the folder at once. */
export function isBefore(a: string, b: string): boolean {
  return a !== b && a.replaceAll("/", "\0") < b.replaceAll("/", "\0");
}

export interface Found {
  /** Relative to the root. */
  path: string;
  stat: fs.Stats;
}

/** Everything below a folder, in a tree's order. It follows no link. */
export function* walk(root: string): Generator<Found> {
  const namesIn = (prefix: string) =>
    fs
      .readdirSync(onDisk(`${root}/${prefix}`), "latin1")
      .sort()
      .reverse();
  const open = [{ prefix: "", names: namesIn("") }];
  for (let folder = open.at(-1); folder; folder = open.at(-1)) {
    const name = folder.names.pop();
    if (name === undefined) {
      open.pop();
      continue;
    }
    const path = folder.prefix + name;
    const stat = fs.lstatSync(onDisk(`${root}/${path}`));
    yield { path, stat };
    if (stat.isDirectory()) open.push({ prefix: `${path}/`, names: namesIn(`${path}/`) });
  }
}

/** Synchronous calls handle small files several times as fast. A loop of them pauses, so that sockets and timers run. */
export class Pauses {
  #lastMs = performance.now();

  get isDue(): boolean {
    return performance.now() - this.#lastMs > BUSY_MS_MAX;
  }

  async take(): Promise<void> {
    await setImmediate();
    this.#lastMs = performance.now();
  }
}
