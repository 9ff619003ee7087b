// The hashes of recent snapshots, by their files' metadata, so that an unchanged folder is not read and packed again.
// The folder is still surveyed each time, so a change to an ignore rule shows as a change in its members.
import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import type { Member } from "../../src/node/archive.ts";
import { readRecord, withoutDisk, writeRecord } from "../../src/node/files.ts";
import { stampOf, unsteadyMsOf } from "../../src/node/trees/stamps.ts";
import { VERSION } from "../../src/protocol/version.ts";
import { cacheDir } from "../login.ts";

const REMEMBERED_MAX = 100;

export interface Hashes {
  code: string;
  codeContents?: string;
}

/** Undefined while a file is so new that it could still change and keep its times. Take it before the files are read. */
export function fingerprintOf(members: Member[], stats: fs.Stats[], hasKey: boolean): string | undefined {
  if (stats.some((stat) => unsteadyMsOf(stat) >= 0)) return undefined;
  const stamps = stats.map((stat) => [stat.dev, ...stampOf(stat)]);
  return createHash("sha256")
    .update(JSON.stringify([VERSION, hasKey, members, stamps]))
    .digest("hex");
}

export function recall(fingerprint: string | undefined): Hashes | undefined {
  return fingerprint === undefined ? undefined : readAll()[fingerprint];
}

export function remember(fingerprint: string | undefined, hashes: Hashes): void {
  if (fingerprint === undefined) return;
  const recent = Object.entries({ ...readAll(), [fingerprint]: hashes }).slice(-REMEMBERED_MAX);
  withoutDisk(() => {
    fs.mkdirSync(cacheDir(), { recursive: true, mode: 0o700 });
    writeRecord(recordFile(), Object.fromEntries(recent));
  });
}

function readAll(): Record<string, Hashes> {
  try {
    return readRecord(recordFile()) ?? {};
  } catch {
    return {};
  }
}

function recordFile(): string {
  return path.join(cacheDir(), "snapshots.json");
}
