import { createHash } from "node:crypto";
import fs from "node:fs";
import { pipeline } from "node:stream/promises";
import { runSystemTool } from "./system-tool.ts";

export function hasCode(error: unknown, code: string): boolean {
  return error instanceof Error && (error as NodeJS.ErrnoException).code === code;
}

export function readIfExists(file: string): string | undefined {
  try {
    // A job's start looks for several absent files, and a thrown error costs far more than this check.
    return fs.statSync(file, { throwIfNoEntry: false }) && fs.readFileSync(file, "utf8");
  } catch (error) {
    if (hasCode(error, "ENOENT")) return undefined;
    throw error;
  }
}

/** Undefined for a file that is missing, or that a power cut left torn. */
export function readRecord<T>(file: string): T | undefined {
  const text = readIfExists(file);
  try {
    return text === undefined ? undefined : (JSON.parse(text) as T);
  } catch {
    return undefined;
  }
}

/** Writes atomically, through a rename. Only the file's owner may read it. */
export function writeWhole(file: string, text: string, { flush = false } = {}): void {
  fs.writeFileSync(`${file}.new`, text, { mode: 0o600, flush });
  fs.renameSync(`${file}.new`, file);
}

export function writeRecord(file: string, record: unknown, options?: { flush: boolean }): void {
  writeWhole(file, JSON.stringify(record), options);
}

export function isInside(dir: string, file: string): boolean {
  return `${file}/`.startsWith(dir.endsWith("/") ? dir : `${dir}/`);
}

export function removeIfEmpty(dir: string): boolean {
  try {
    fs.rmdirSync(dir);
    return true;
  } catch (error) {
    return hasCode(error, "ENOENT");
  }
}

export function sizeOf(file: string): number {
  return fs.statSync(file, { throwIfNoEntry: false })?.size ?? 0;
}

export async function readAt(file: string, offset: number, lengthMax: number): Promise<Buffer> {
  await using handle = await fs.promises.open(file);
  const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(lengthMax), 0, lengthMax, offset);
  return buffer.subarray(0, bytesRead);
}

/** Writes at an offset instead of appending, to overwrite whatever a crash left there. Resolves with the end. */
export async function writeAt(file: string, offset: number, bytes: Buffer): Promise<number> {
  if (bytes.length === 0) return offset;
  await using handle = await fs.promises.open(file, fs.constants.O_WRONLY | fs.constants.O_CREAT, 0o600);
  const { bytesWritten } = await handle.write(bytes, 0, bytes.length, offset);
  if (bytesWritten < bytes.length) throw new Error("the disk is full");
  return offset + bytes.length;
}

export async function sha256Of(file: string | Buffer): Promise<string> {
  const hash = createHash("sha256");
  await pipeline(fs.createReadStream(file), hash);
  return hash.digest("hex");
}

/** For writes that are useful but not needed, so that the agent carries on when the disk is full. */
export function withoutDisk(write: () => void): void {
  try {
    write();
  } catch {
    // Ignored on purpose.
  }
}

/** Also removes read-only folders, such as Go's module cache and some package managers leave. */
export async function removeTree(dir: string): Promise<void> {
  const remove = () => fs.promises.rm(dir, { recursive: true, force: true });
  await remove().catch(async () => {
    await runSystemTool(["chmod", "-R", "u+rwX", dir]).catch(() => {});
    await remove();
  });
}

/** False for a folder that cannot be read. */
export function isEmptyOrAbsent(dir: string): boolean {
  try {
    return fs.readdirSync(dir).length === 0;
  } catch (error) {
    return hasCode(error, "ENOENT");
  }
}

/** Like `removeIfEmpty`, but the removal goes on in the background: on some disks it takes as long as a job's start. */
export function discardIfEmpty(dir: string): boolean {
  const isEmpty = isEmptyOrAbsent(dir);
  if (isEmpty) fs.rmdir(dir, () => {});
  return isEmpty;
}
