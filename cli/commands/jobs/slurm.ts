import fs from "node:fs";
import path from "node:path";
import type { Command } from "commander";
import { SetupError } from "../../../src/node/setup-error.ts";
import { COMMAND_MARK, commandScript } from "../../../src/node/slurm-commands.ts";
import { SLURM_COMMANDS } from "../../../src/protocol/slurm/commands.ts";
import { DEFAULT_PARTITION } from "../../../src/protocol/slurm/job.ts";
import { connect } from "../../login.ts";
import { defineCommand, examples, type JsonOption } from "../../parsing/help.ts";
import { collectPair } from "../../parsing/units.ts";
import { print, say } from "../../terminal/output.ts";
import { table } from "../../terminal/table.ts";

/** labq's scripts are far smaller, so a larger file need not be read. */
const SCRIPT_BYTES_MAX = 16_384;

/** main.ts runs Slurm's commands themselves, since their options are not Commander's. */
export function addSlurmCommands(program: Command): void {
  const slurm = program
    .command("slurm")
    .description("run Slurm's scripts and tools, with no Slurm")
    .addHelpText("after", `\nAlso: ${SLURM_COMMANDS.join(", ")}`)
    .addHelpText("after", examples("labq slurm install ~/.local/bin", "labq slurm sbatch train.sbatch"));
  slurm
    .command("install <dir>")
    .description("put sbatch, squeue and the others in a folder")
    .addHelpText("after", examples("labq slurm install ~/.local/bin"))
    .action(install);
  defineCommand(
    slurm,
    "partition [name]",
    "list the partitions or, for an admin, map one to the workers that have some labels",
    "labq slurm partition gpu --worker-label kind=gpu",
    "labq slurm partition short",
  )
    .option("--worker-label <key=value>", "repeatable; without any, it has every worker", collectPair)
    .option("--remove", "forget the partition")
    .action(partition);
}

function install(dir: string): void {
  const files = SLURM_COMMANDS.map((name) => ({ name, file: path.resolve(dir, name) }));
  for (const { file } of files)
    if (isAnothers(file))
      throw new SetupError(`${file} is not labq's, so nothing was installed; choose another folder`);
  const labq = [process.execPath, fs.realpathSync(process.argv[1] ?? "")];
  fs.mkdirSync(dir, { recursive: true });
  for (const { name, file } of files) fs.writeFileSync(file, commandScript(name, labq), { mode: 0o755 });
  say(`installed ${SLURM_COMMANDS.join(", ")} in ${path.resolve(dir)}`);
  const found = (process.env.PATH ?? "")
    .split(path.delimiter)
    .map((folder) => path.resolve(folder, "sbatch"))
    .find(fs.existsSync);
  if (found !== path.resolve(dir, "sbatch")) say(`put that folder on PATH${found ? `, before ${found}` : ""}`);
}

function isAnothers(file: string): boolean {
  const stats = fs.lstatSync(file, { throwIfNoEntry: false });
  if (!stats) return false;
  return !stats.isFile() || stats.size > SCRIPT_BYTES_MAX || !fs.readFileSync(file, "utf8").includes(COMMAND_MARK);
}

async function partition(
  name: string | undefined,
  options: JsonOption & { workerLabel?: Record<string, string>; remove?: boolean },
): Promise<void> {
  if (name === undefined && (options.workerLabel || options.remove)) throw new SetupError("name the partition");
  if (name === DEFAULT_PARTITION) throw new SetupError(`${name} is the default partition, and always has every worker`);
  const client = connect();
  const partitions = new Map(Object.entries((await client.call("getSettings")).slurmPartitions ?? {}));
  if (name !== undefined) {
    if (!options.remove) partitions.set(name, options.workerLabel ?? {});
    else if (!partitions.delete(name)) throw new SetupError(`there is no partition ${name}`);
    await client.call("changeSettings", { body: { slurmPartitions: Object.fromEntries(partitions) } });
  }
  const all = { [DEFAULT_PARTITION]: {}, ...Object.fromEntries(partitions) };
  const rows = Object.entries(all).map(([each, labels]) => [
    each,
    Object.entries(labels)
      .map((pair) => pair.join("="))
      .join(", ") || "all",
  ]);
  print(options, { partitions: all }, () => table([["PARTITION", "WORKERS"], ...rows]));
}
