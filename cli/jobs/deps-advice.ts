// A first job often fails because its owner expects their own packages to travel with the code.
import fs from "node:fs";
import path from "node:path";
import type { JobView } from "../../src/protocol/job.ts";
import { ENVIRONMENT_FIELDS } from "../specs/layers.ts";
import { say } from "../terminal/output.ts";

const USUAL_FILES = ["uv.lock", "pixi.lock", "environment.yml", "environment.yaml", "requirements.txt"];
const BRINGS_ITS_OWN = /\b(uv|pixi|conda|mamba|micromamba) run\b/;

/** `dir` is the folder that was sent. */
export function adviseDeps({ spec, reason }: JobView, dir: string): void {
  if (reason?.code !== "exit_code" && reason?.code !== "start_failed") return;
  if (spec.code === undefined || ENVIRONMENT_FIELDS.some((field) => spec[field] !== undefined)) return;
  if (BRINGS_ITS_OWN.test([spec.command].flat().join(" "))) return;
  const file = USUAL_FILES.find((name) => fs.existsSync(path.join(dir, name)));
  if (file) say(`it had only the worker's own programs and packages; --deps ${file} would build yours there`);
}
