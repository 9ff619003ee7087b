import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";

/** Writes a file that lasts as long as the test, and returns its path. */
export function writeTrace(name: string, text: string): string {
  const directory = mkdtempSync(join(tmpdir(), "labq-trace-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  writeFileSync(join(directory, name), text);
  return join(directory, name);
}
