import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { type Client, pathOf } from "../../src/client/client.ts";
import { hasStatus } from "../../src/client/errors.ts";
import { packArchive } from "../../src/node/archive.ts";
import { isInside } from "../../src/node/files.ts";
import { SetupError } from "../../src/node/setup-error.ts";
import { formatBytes, formatList, plural } from "../../src/protocol/format.ts";
import type { JobSpec } from "../../src/protocol/job-spec.ts";
import { say } from "../terminal/output.ts";
import { readCommit } from "./git.ts";
import { fingerprintOf, type Hashes, recall, remember } from "./remembered.ts";
import { archiveMembersOf, type Survey, surveyFolder } from "./survey.ts";

const UPLOAD_PATIENCE_MS = 120_000;

/** Packs and uploads the folder, unless it is already stored. Returns the spec's fields that name it. */
export async function uploadSnapshot(
  client: Client,
  dir: string,
  included: string[],
  hasKey: boolean,
  deps: Iterable<string> = [],
): Promise<Pick<JobSpec, "code" | "codeContents" | "git">> {
  // Git works while the folder is packed and sent.
  const git = readCommit(dir);
  const survey = surveyFolder(dir, included);
  for (const file of deps) requireDepsFile(survey, file);
  const { members, leftOut, sizeBytes } = survey;
  const { hashes, archive } = await packUnlessStored(client, survey, hasKey);
  const rest = leftOut.length > 0 ? `; left out ${formatList(leftOut, 8)} (--include PATH sends a path anyway)` : "";
  say(`code: ${plural(members.length, "file")}, ${formatBytes(sizeBytes)}${archive ? "" : ", uploaded before"}${rest}`);
  if (archive)
    await client
      .with({ patienceMs: UPLOAD_PATIENCE_MS })
      .retrying(() => client.upload("PUT", pathOf("putSnapshot", { params: { sha256: hashes.code } }), archive));
  return { ...hashes, git: await git };
}

/** The archive is left out if the deployment has it. Only the deployment knows: it may have expired, or be another's. */
async function packUnlessStored(
  client: Client,
  survey: Survey,
  hasKey: boolean,
): Promise<{ hashes: Hashes; archive?: Buffer }> {
  const isStored = (sha256: string) =>
    client
      .call("getSnapshot", { params: { sha256 } })
      .then(Boolean, (error) => (hasStatus(error, 404) ? false : Promise.reject(error)));
  const members = archiveMembersOf(survey);
  const fingerprint = fingerprintOf(members, survey.stats, hasKey);
  const known = recall(fingerprint);
  if (known && (await isStored(known.code))) return { hashes: known };

  const [archive, codeContents] = await Promise.all([packArchive(members), hasKey ? hashContents(survey) : undefined]);
  const hashes = { code: hashOf(archive), codeContents };
  remember(fingerprint, hashes);
  return hashes.code !== known?.code && (await isStored(hashes.code)) ? { hashes } : { hashes, archive };
}

function requireDepsFile({ root, members }: Survey, file: string): void {
  // The file may be behind a link to a folder.
  if (members.some((member) => isInside(member.path, path.normalize(file)))) return;
  throw new SetupError(
    fs.existsSync(path.join(root, file))
      ? `--deps: ${file} is left out of the code that is sent; add --include ${file}`
      : `--deps: there is no ${file} in ${root}, the folder that is sent`,
  );
}

/** The hash of an archive with no times or folders. 0.1.0 sent these bytes, so its jobs' keys can be repeated. */
async function hashContents({ members }: Survey): Promise<string> {
  return hashOf(await packArchive(members.map((member) => ({ ...member, modifiedAtMs: undefined }))));
}

function hashOf(archive: Buffer): string {
  return createHash("sha256").update(archive).digest("hex");
}
