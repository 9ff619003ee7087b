// What may come next on a command line, worked out from the commands' own definitions.
import type { Argument, Command, Option } from "commander";
import { SLURM_COMMANDS, type SlurmCommand } from "../../src/protocol/slurm/commands.ts";
import { LOADERS } from "../slurm/run.ts";

/** The shell lists files and folders itself. */
export type Completions = "files" | "folders" | [word: string, description: string][];

/** A shell word, whose last quote may still be open. */
const WORD = /(?:\\.|"(?:\\.|[^"\\])*"?|'[^']*'?|\S)+/gs;
/** The placeholders that stand for a file. */
const FILE_NAMES = ["file", "path", "glob", "source", "destination", "command"];

/** `line` ends at the cursor. After `--option=`, the words are the option's values alone. */
export async function complete(program: Command, line: string): Promise<Completions> {
  // The added character keeps a word that has not been begun.
  const [, ...earlier] = `${line}x`.match(WORD) ?? [];
  const typed = earlier.pop()?.slice(0, -1) ?? "";
  const found = await findCandidates(program, earlier, typed);
  const prefix = typed.replace(/^--[^=]*=/, "");
  return typeof found === "string" ? found : found.filter(([word]) => word.startsWith(prefix));
}

async function findCandidates(program: Command, earlier: string[], typed: string): Promise<Completions> {
  let command = program;
  let operands = 0;
  let takesOptions = true;
  let awaiting: Option | undefined;
  const optionOf = (flag = "") => command.options.find(({ long, short }) => flag === long || flag === short);
  const nextArgument = () => command.registeredArguments.find(({ variadic }, index) => index === operands || variadic);

  for (const word of earlier) {
    const child = command.commands.find((each) => [each.name(), ...each.aliases()].includes(word));
    const slurmCommand = command.name() === "slurm" && SLURM_COMMANDS.find((name) => name === word);
    if (awaiting) awaiting = undefined;
    else if (word === "--") takesOptions = false;
    else if (takesOptions && word.startsWith("-")) awaiting = optionOf(word)?.required ? optionOf(word) : undefined;
    else if (slurmCommand) return typed.startsWith("-") ? optionsOfSlurm(slurmCommand) : "files";
    else if (child) command = child;
    else if (word !== "help" || command.commands.length === 0) {
      // The options after a job's command are that command's.
      takesOptions &&= nextArgument()?.name() !== "command";
      operands++;
    }
  }

  if (takesOptions && /^--[^=]*=/.test(typed)) return valuesOf(optionOf(typed.split("=")[0]));
  if (awaiting) return valuesOf(awaiting);
  const help = command.createHelp();
  if (takesOptions && typed.startsWith("-"))
    return help.visibleOptions(command).map(({ long, short = "", description }) => [long ?? short, description]);
  if (command.commands.length === 0) return valuesOf(nextArgument());
  return [
    ...help.visibleCommands(command).map((each): [string, string] => [each.name(), each.description()]),
    ...(command.name() === "slurm" ? SLURM_COMMANDS : []).map((name): [string, string] => [name, `Slurm's ${name}`]),
  ];
}

function valuesOf(taker: Option | Argument | undefined): Completions {
  if (!taker) return [];
  if (taker.argChoices) return taker.argChoices.map((choice) => [choice, ""]);
  const placeholder = "flags" in taker ? (/<(.*)>/.exec(taker.flags)?.[1] ?? "") : taker.name();
  if (placeholder === "dir") return "folders";
  if (/^jobs?$/.test(placeholder)) return [["last", "your latest job"]];
  return FILE_NAMES.includes(placeholder) ? "files" : [];
}

async function optionsOfSlurm(name: SlurmCommand): Promise<Completions> {
  const rows = Object.entries((await LOADERS[name]()).OPTIONS);
  return rows.filter(([, { fate }]) => fate !== "refused").map(([option, { note }]) => [`--${option}`, note]);
}
