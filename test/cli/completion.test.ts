import { expect, test } from "vitest";
import { complete } from "../../cli/parsing/completions.ts";
import { loadProgram } from "../../cli/program.ts";

const program = await loadProgram();

async function wordsAfter(line) {
  const found = await complete(program, line);
  return typeof found === "string" ? found : found.map(([word]) => word);
}

test.for([
  ["labq wor", ["workers", "worker"]],
  ["labq step", ["step"]],
  ["labq help su", ["submit"]],
  ["labq worker dr", ["drain"]],
  ["labq data ls --j", ["--json"]],
  ["labq ls --state s", ["starting", "stopping", "succeeded"]],
  ["labq ls --mine --state=ru", ["running"]],
  ["labq ls --queue ", []],
  ["labq ls --queue ls --mi", ["--mine"]],
  ["labq show ", ["last"]],
  ["labq show 7 ", []],
  ["labq completion ", ["bash", "zsh"]],
  ["labq run -f ", "files"],
  ["labq run --code=", "folders"],
  ['labq run --name "a b" --env A=b --no-c', ["--no-code"]],
  ['labq run --name "a --no-c', []],
  ["labq run -- python --no-c", "files"],
  ["labq run python --no-c", "files"],
  ["labq slurm sq", ["squeue"]],
  ["labq slurm sbatch --job-n", ["--job-name"]],
  ["labq slurm squeue --lic", []],
  ["labq slurm sbatch ", "files"],
])("%s", async ([line, expected]) => {
  expect(await wordsAfter(line)).toEqual(expected);
});

test("every command and long option that the help shows is offered", async () => {
  const check = async (command, line) => {
    const help = command.createHelp();
    const options = help.visibleOptions(command).map(({ long, short }) => long ?? short);
    expect(await wordsAfter(`${line} -`), line).toEqual(options);
    for (const child of help.visibleCommands(command).filter((each) => each.name() !== "help")) {
      expect(await wordsAfter(`${line} `)).toContain(child.name());
      await check(child, `${line} ${child.name()}`);
    }
  };
  await check(program, "labq");
});
