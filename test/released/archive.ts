// A stored release's archive. Its text files have placeholders for whatever belongs to one machine or one run.
import assert from "node:assert/strict";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { extractArchive, packArchive } from "../../src/node/archive.ts";
import { BOOT_ID, machineId } from "../../src/node/processes.ts";

const CHECKOUT = path.resolve(import.meta.dirname, "../..");
const LEFT_OUT = /^project|^\.cache|\/job\.sh$|-shm$/;

/** The boot's id is never filled in, so that to the agent the machine has rebooted. */
const placeholdersOf = (lab) => ({
  "@DIR@": lab.dir,
  "@URL@": lab.url,
  "@MACHINE@": machineId(),
  "@NODE@": process.execPath,
  "@CHECKOUT@": CHECKOUT,
});
const isText = (file) => !file.startsWith("scheduler/") && !file.startsWith("agent-real/code/");

export function packLab(lab) {
  const placeholders = Object.entries({ ...placeholdersOf(lab), "@BOOT@": BOOT_ID });
  const traces = [...Object.values(placeholdersOf(lab)), path.join(os.tmpdir(), "labq-"), `${os.homedir()}/`];
  const members = fs
    .readdirSync(lab.dir, { recursive: true })
    .filter((file) => fs.lstatSync(lab.path(file)).isFile() && !LEFT_OUT.test(file))
    // Not those behind a link to an input.
    .filter((file) => fs.realpathSync(lab.path(file)) === lab.path(file))
    .map((file) => {
      let text = fs.readFileSync(lab.path(file), "latin1");
      if (isText(file)) for (const [placeholder, value] of placeholders) text = text.replaceAll(value, placeholder);
      for (const trace of traces) assert.ok(!text.includes(trace), `${file} has this machine's ${trace}`);
      return { path: file, read: () => Buffer.from(text, "latin1") };
    });
  return packArchive(members);
}

/** Gives the function that fills in the placeholders, which needs the scheduler's URL. */
export async function unpackLab(archive, lab) {
  const files = await extractArchive(archive, lab.dir);
  return () => {
    for (const file of files.filter((each) => isText(path.relative(lab.dir, each)) && fs.statSync(each).isFile())) {
      let text = fs.readFileSync(file, "latin1");
      for (const pair of Object.entries(placeholdersOf(lab))) text = text.replaceAll(...pair);
      fs.writeFileSync(file, text, "latin1");
    }
  };
}
