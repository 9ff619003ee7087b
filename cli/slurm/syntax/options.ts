// Reads a command line as Slurm's commands do, by a table that is also their help and their docs.

import { SetupError } from "../../../src/node/setup-error.ts";

/** The release whose behaviour is followed. Tools read the number to choose their options. */
export const VERSION_LINE = "slurm-labq 22.05.8";

export interface OptionRow {
  fate: "honoured" | "accepted" | "refused";
  /** What labq does with the option, or why it cannot. */
  note: string;
  short?: string;
  /** The name of its value, in brackets if it may be left out. */
  value?: string;
  aliases: string[];
}
export type OptionTable<Name extends string = string> = Record<Name, OptionRow>;

/** `usage` holds the short flag, other long names and the value's name, as in "-J NAME" or "--tasks-per-node N". */
function rowMaker(fate: OptionRow["fate"]) {
  return (usage: string, note = ""): OptionRow => {
    const words = usage.split(" ").filter(Boolean);
    return {
      ...{ fate, note },
      short: words.find((word) => /^-\w$/.test(word))?.slice(1),
      value: words.find((word) => !word.startsWith("-")),
      aliases: words.filter((word) => word.startsWith("--")).map((word) => word.slice(2)),
    };
  };
}
export const honoured = rowMaker("honoured");
/** For an option that changes nothing about what runs. */
export const accepted = rowMaker("accepted");
export const refused = rowMaker("refused");

/** Ends a command at once, with this on stdout. */
export class Answer extends Error {}

export interface Parsed<Name extends string> {
  /** In order. An option without a value has the empty text. */
  given: [name: Name, value: string][];
  /** The last value of each. */
  options: Partial<Record<Name, string>>;
  operands: string[];
}

/** With `endsAtOperand`, all from the first operand on belongs to another program. */
export function parseOptions<Name extends string>(
  rows: OptionTable<Name>,
  args: string[],
  { endsAtOperand = false } = {},
): Parsed<Name> {
  const all: OptionTable = { help: honoured("--usage"), version: honoured("-V"), ...rows };
  const rest = [...args];
  const given: Parsed<Name>["given"] = [];
  const operands: string[] = [];
  const take = (name: string, flag: string, attached: string | undefined) => {
    const { fate, note, value } = all[name] as OptionRow;
    if (name === "help") throw new Answer(describeOptions(rows));
    if (name === "version") throw new Answer(VERSION_LINE);
    if (fate === "refused") throw new SetupError(`labq cannot honour --${name}: ${note}`);
    if (attached !== undefined && !value) throw new SetupError(`option '${flag}' takes no value`);
    const text = attached ?? (value && !value.startsWith("[") ? rest.shift() : "");
    if (text === undefined) throw new SetupError(`option '${flag}' needs a value`);
    given.push([name as Name, text]);
  };
  for (let word = rest.shift(); word !== undefined; word = rest.shift()) {
    if (word === "--") {
      operands.push(...rest.splice(0));
    } else if (word.startsWith("--")) {
      const [flag = "", ...value] = word.split("=");
      take(findLong(all, flag), flag, value.length > 0 ? value.join("=") : undefined);
    } else if (/^-./s.test(word)) {
      const name = Object.keys(all).find((each) => all[each]?.short === word[1]);
      if (name === undefined) throw new SetupError(`unrecognized option '${word.slice(0, 2)}'`);
      const more = word.slice(2) || undefined;
      take(name, word.slice(0, 2), all[name]?.value ? more : undefined);
      if (more && !all[name]?.value) rest.unshift(`-${more}`);
    } else {
      operands.push(word, ...(endsAtOperand ? rest.splice(0) : []));
    }
  }
  return { given, options: Object.fromEntries(given) as Parsed<Name>["options"], operands };
}

/** Any start of a name will do, unless two options have it. */
function findLong(rows: OptionTable, flag: string): string {
  const typed = flag.slice(2).replaceAll("_", "-");
  const namesWhere = (matches: (spelling: string) => boolean) =>
    Object.entries(rows).flatMap(([name, { aliases }]) => ([name, ...aliases].some(matches) ? name : []));
  const [exact] = namesWhere((spelling) => spelling === typed);
  const names = exact ? [exact] : namesWhere((spelling) => spelling.startsWith(typed));
  if (names[0] === undefined) throw new SetupError(`unrecognized option '${flag}'`);
  if (names.length > 1) throw new SetupError(`option '${flag}' is ambiguous: it could be --${names.join(", --")}`);
  return names[0];
}

export function usageOf(name: string, { short, value }: OptionRow): string {
  const suffix = value?.startsWith("[") ? `[=${value.slice(1)}` : value ? `=${value}` : "";
  return `${short ? `-${short}, ` : ""}--${name}${suffix}`;
}

function describeOptions(rows: OptionTable): string {
  const options = Object.entries(rows).map(([name, row]) => ({ ...row, usage: usageOf(name, row) }));
  const lines = [{ usage: "OPTION", fate: "UNDER LABQ", note: "" }, ...options];
  const width = Math.max(...lines.map(({ usage }) => usage.length));
  return lines
    .map(({ usage, fate, note }) => `${usage.padEnd(width)}  ${fate.padEnd(10)}  ${note.replaceAll("`", "")}`.trimEnd())
    .join("\n");
}
