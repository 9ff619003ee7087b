import fs from "node:fs";
import type { Client } from "../client/client.ts";
import { isTransient, RequestError } from "../client/errors.ts";
import type { OutputFile } from "../protocol/outputs.ts";
import { sha256Of, sizeOf } from "./files.ts";
import { SetupError } from "./setup-error.ts";

const STALL_MS = { least: 30_000, most: 240_000 };

/** A name for the unfinished download, under which a later try finds it. */
export function partialNameOf({ sha256, rank, index }: OutputFile): string {
  return `.labq-${sha256.slice(0, 16)}-${rank}-${index}`;
}

/** Resumes a partial download, and puts the file in place only when its hash is right. */
export async function downloadOutput(
  client: Client,
  routeFrom: (offset: number) => string,
  file: OutputFile,
  { partial, target }: { partial: string; target: string },
  advance: (bytes: number) => void,
): Promise<void> {
  fs.appendFileSync(partial, "");
  advance(sizeOf(partial));
  // Each stretch gets the client's whole patience, so that a download of hours outlasts a break in its last hour.
  while (sizeOf(partial) < file.sizeBytes) {
    const offset = sizeOf(partial);
    const beganMs = performance.now();
    await client.retrying(async () => {
      // A proxy that scans files, and the local R2, read a whole file before they send any of it.
      const stallMs = Math.min(STALL_MS.most, STALL_MS.least + performance.now() - beganMs);
      try {
        await using handle = await fs.promises.open(partial, "a");
        for await (const chunk of client.download(routeFrom(offset), stallMs)) {
          await handle.appendFile(chunk);
          advance(chunk.length);
        }
        if (sizeOf(partial) === offset)
          throw new RequestError(0, "cut_short", `the download of ${file.path} keeps stopping early`);
      } catch (error) {
        if (!isTransient(error) || sizeOf(partial) === offset) throw error;
      }
    });
  }
  if ((await sha256Of(partial)) !== file.sha256) {
    fs.rmSync(partial);
    throw new SetupError(`${file.path} arrived with the wrong checksum; run this again`);
  }
  if (file.isExecutable) fs.chmodSync(partial, 0o755);
  fs.renameSync(partial, target);
}
