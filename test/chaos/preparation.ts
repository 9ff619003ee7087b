// Jobs that need code, a dataset or another job's outputs, and check by content what they were given.
import { createHash, randomBytes } from "node:crypto";

const SMALL_FILES = 20;

/** Stores files that no worker has yet, in all three ways. Resolves with a job's fields and first command for each way. */
export async function storeFreshFiles(chaos, round) {
  const { lab } = chaos;
  const contents = [randomBytes(1_000_000), ...Array.from({ length: SMALL_FILES }, () => randomBytes(500))];
  for (const [index, bytes] of contents.entries()) lab.write(`round-${round}/files/${100 + index}`, bytes);
  const sha256 = createHash("sha256").update(Buffer.concat(contents)).digest("hex");
  const check = (dir) => `[ "$(cat ${dir}/* | sha256sum)" = "${sha256}  -" ] || ${chaos.record("wrongFiles")}`;

  const copy = chaos.script(`${check("files")}; cp -r files out`);
  const [{ version }, producer] = await Promise.all([
    chaos.labq("data", "push", "--json", "corpus", `round-${round}`),
    chaos.labq("submit", "--json", "--code", `round-${round}`, "--output", "out/*", "--", "sh", "-c", copy),
  ]);
  chaos.acknowledge(producer.id);
  return [
    { fields: { code: producer.spec.code }, check: check("files") },
    { fields: { inputs: { in: `data:corpus@${version}` } }, check: check("in/files") },
    { fields: { inputs: { in: `job:${producer.id}` } }, check: check("in/out") },
  ];
}
