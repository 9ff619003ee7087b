import fs from "node:fs";
import type { Client } from "../client/client.ts";
import { RequestError } from "../client/errors.ts";
import type { OutputFile } from "../protocol/outputs.ts";
import { sha256Of, sizeOf } from "./files.ts";
import { SetupError } from "./setup-error.ts";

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
  await client.retrying(async () => {
    if (sizeOf(partial) >= file.sizeBytes) return;
    await using handle = await fs.promises.open(partial, "a");
    for await (const chunk of client.download(routeFrom(sizeOf(partial)))) {
      await handle.appendFile(chunk);
      advance(chunk.length);
    }
    if (sizeOf(partial) < file.sizeBytes)
      throw new RequestError(0, "cut_short", `the download of ${file.path} keeps stopping early`);
  });
  if ((await sha256Of(partial)) !== file.sha256) {
    fs.rmSync(partial);
    throw new SetupError(`${file.path} arrived with the wrong checksum; run this again`);
  }
  if (file.isExecutable) fs.chmodSync(partial, 0o755);
  fs.renameSync(partial, target);
}
