// Fills in a sweep's `{name}` placeholders, or refuses them by name.
import path from "node:path";
import { SetupError } from "../../src/node/setup-error.ts";
import type { Layer } from "./layers.ts";
import { IN_FISH, type Limit, namesIn, PLACEHOLDER, referInScript, SHELLS } from "./shell-script.ts";
import { describeTypos, wordsOfScript } from "./typos.ts";

const FILLED_FIELDS = [
  ...["name", "labels", "env", "secrets", "workdir", "requirePaths", "outputs", "deps", "conda", "image"],
  ...["workerLabels", "gpuModels", "slotPool", "inputs"],
];

type Fields = Layer["fields"];
/** One job's values, by name. */
export type Point = Map<string, string>;
type Filler<T> = (point: Point) => T;

/** `variables` gives the environment variable of each swept name. The fields need not be valid yet. */
export function fillerOf(fields: Fields, variables: Map<string, string>): Filler<Fields> {
  const fillers = Object.entries(fields).flatMap(([field, value]): [string, Filler<unknown>][] => {
    const [name] = textsOf(value).flatMap((text) => namesIn(text, variables));
    if (name === undefined || field === "key") return [];
    if (field === "command") return [[field, commandFiller(value, variables)]];
    if (!FILLED_FIELDS.includes(field))
      throw new SetupError(`{${name}} cannot be filled in: all jobs of a sweep have the same ${field}`);
    const quote = field === "outputs" ? escapeGlob : undefined;
    return [[field, (point) => mapTexts(value, (text) => substitute(text, point, quote))]];
  });
  return (point) => ({ ...fields, ...Object.fromEntries(fillers.map(([field, fill]) => [field, fill(point)])) });
}

export function findWarnings(layers: Fields[], variables: Map<string, string>): string[] {
  const { command, key }: Fields = Object.assign({}, ...layers);
  const others = layers.flatMap(({ command: _command, key: _key, ...rest }) => Object.values(rest).flatMap(textsOf));
  const words = textsOf(command);
  const scriptAt = typeof command === "string" ? 0 : findScript(words)?.scriptAt;
  const commands = [
    words.filter((_, index) => index !== scriptAt),
    ...wordsOfScript(words[scriptAt ?? -1] ?? ""),
    ...others.map((text) => [text]),
  ];
  const inKey = textsOf(key).flatMap((text) => namesIn(text, variables));
  return [
    ...describeTypos([...words, ...others], commands, [...variables.keys()]),
    ...inKey.map((name) => `{${name}} stays as it is in the key; each job's key ends in its own number`),
  ];
}

function commandFiller(command: unknown, variables: Map<string, string>): Filler<unknown> {
  if (typeof command === "string") return scriptFiller(command, "sh", variables);
  if (!Array.isArray(command)) return () => command;
  const { scriptAt = -1, shell = "" } = findScript(command.map(String)) ?? {};
  const fillScript = scriptFiller(`${command[scriptAt] ?? ""}`, shell, variables);
  return (point) =>
    command.map((word, index) =>
      index === scriptAt ? fillScript(point) : mapTexts(word, (text) => substitute(text, point)),
    );
}

function scriptFiller(script: string, shell: string, variables: Map<string, string>): Filler<string> {
  // Fish quotes in its own way, so it is given the values themselves, and only harmless ones.
  const { text, limits } =
    shell === "fish"
      ? { text: undefined, limits: namesIn(script, variables).map((name): [string, Limit] => [name, IN_FISH]) }
      : referInScript(script, variables);
  return (point) => {
    for (const [name, { pattern, reason }] of limits) {
      const value = point.get(name) ?? "";
      if (!pattern.test(value))
        throw new SetupError(`{${name}} cannot be ${JSON.stringify(value)}: it is in ${reason}`);
    }
    return text ?? substitute(script, point);
  };
}

/** Finds SCRIPT in `sh -c SCRIPT`. In `sh train.sh -c`, the `-c` is an argument of train.sh. */
function findScript(command: string[]): { shell: string; scriptAt: number } | undefined {
  const isOption = (index: number) =>
    /^[-+][-a-zA-Z]*$/.test(command[index] ?? "") ||
    /^([-+][a-zA-Z]*[oO]|--rcfile|--init-file)$/.test(command[index - 1] ?? "");
  for (const [shellAt, word] of command.entries()) {
    const shell = path.basename(word);
    if (!SHELLS.includes(shell) && shell !== "fish") continue;
    const scriptAt = command.findIndex((_, index) => index > shellAt && !isOption(index));
    if (scriptAt >= 0 && command.slice(shellAt, scriptAt).some((option) => /^-[a-zA-Z]*c[a-zA-Z]*$/.test(option)))
      return { shell, scriptAt };
  }
  return undefined;
}

function substitute(text: string, point: Point, quote = (value: string) => value): string {
  return text.replace(PLACEHOLDER, (whole, name: string) => {
    const value = point.get(name);
    return value === undefined ? whole : quote(value);
  });
}

/** A value such as `[64,64]` names the folder that the job made with it. */
function escapeGlob(value: string): string {
  return value.replace(/[\\*?[\]{}]|^!/g, "\\$&");
}

/** Maps a text, a list's texts, or a record's names and texts. */
function mapTexts(value: unknown, map: (text: string) => string): unknown {
  const mapItem = (item: unknown) => (typeof item === "string" ? map(item) : item);
  if (typeof value !== "object" || value === null) return mapItem(value);
  if (Array.isArray(value)) return value.map(mapItem);
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [map(name), mapItem(item)]));
}

function textsOf(value: unknown): string[] {
  const items =
    typeof value === "object" && value !== null && !Array.isArray(value)
      ? Object.entries(value).flat()
      : [value].flat();
  return items.filter((item) => typeof item === "string");
}
