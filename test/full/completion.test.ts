// Tab, pressed in real shells on a terminal.
import fs from "node:fs";
import { expect, test } from "vitest";
import { LABQ_BIN } from "../../scripts/build.ts";
import { startProgram } from "../support/processes.ts";
import { eventually, scratchFor } from "../support/scratch.ts";

const CASES = [
  ["subm\t", "submit"],
  ["worker dra\tgpu-1", "worker|drain|gpu-1"],
  ["ls --sta\tru\t", "ls|--state|running"],
  ["ls --state=ru\t", "ls|--state=running"],
  ["run --env A=b --no-co\t", "run|--env|A=b|--no-code"],
  ["run -f my\t", "run|-f|my job.yaml"],
  ["run --code tr\tsrc", "run|--code|trials/src"],
  ["run --file=my\t", "run|--file=my job.yaml"],
  ["run -- python tra\t", "run|--|python|train.py"],
  ["slurm sba\t--job-n\tx", "slurm|sbatch|--job-name|x"],
];

test.for([
  ["bash", "bash --norc -i"],
  ["zsh", "zsh -f -i"],
])("%s completes commands, options, choices and files", async ([name, shell], context) => {
  const scratch = scratchFor(context);
  for (const file of ["my job.yaml", "train.py", "trials/src/x"]) scratch.write(file);
  fs.mkdirSync(scratch.path("bin"));
  fs.symlinkSync(LABQ_BIN, scratch.path("bin/labq"));
  const terminal = startProgram("script", ["-qc", shell, "/dev/null"], { cwd: scratch.dir, typed: true });
  context.onTestFinished(terminal.kill);
  // The function notes the finished line in place of running it.
  terminal.type(`PATH=$PWD/bin:$PATH; labq completion ${name} >rc; . ./rc; labq() { (IFS='|'; echo "$*") >>lines; }\n`);
  terminal.type("labq ready\n");
  const linesWhen = (count) =>
    eventually(
      () => terminal.stdout,
      () => scratch.lines("lines").length === count && scratch.lines("lines"),
    );
  await linesWhen(1);
  for (const [index, [keys, expected]] of CASES.entries()) {
    terminal.type(`labq ${keys}\n`);
    expect((await linesWhen(index + 2)).at(-1)).toBe(expected);
  }
});
