// The spec's fields as options of `run` and `submit`.
import { type Command, Option } from "commander";
import type { Client } from "../../src/client/client.ts";
import { SetupError } from "../../src/node/setup-error.ts";
import type { JobSpec } from "../../src/protocol/job-spec.ts";
import { type FieldKind, fieldsOfKind, type HelpGroup, SPEC_FIELDS } from "../../src/protocol/job-spec-table.ts";
import { plainSignalOf } from "../../src/protocol/signals.ts";
import { describeFlaw } from "../../src/protocol/validate.ts";
import { resolveJob } from "../jobs/references.ts";
import { parseMoment } from "../parsing/moments.ts";
import {
  collectEach,
  collectList,
  collectPair,
  parseCount,
  parseGigabytes,
  parseNumber,
  parseSeconds,
} from "../parsing/units.ts";
import type { Layer } from "./layers.ts";

const lowerCase = (text: string) => text.toLowerCase();

const PARSER_OF_KIND: Record<FieldKind, ((text: string, earlier: never) => unknown) | undefined> = {
  text: undefined,
  path: undefined,
  word: lowerCase,
  count: parseCount,
  integer: parseNumber,
  number: parseNumber,
  gigabytes: parseGigabytes,
  seconds: parseSeconds,
  moment: (text) => parseMoment(text),
  signal: plainSignalOf,
  boolean: undefined,
  ids: collectList,
  names: collectList,
  paths: collectEach,
  pairs: collectPair,
};

export const HEADINGS: Record<HelpGroup, string> = {
  needs: "What it needs, on each node:",
  when: "When it runs:",
  where: "Where it runs, and what it keeps:",
  how: "How it runs:",
};

const GROUPS = Object.keys(HEADINGS);

/** In the order of `--help`. */
const FLAGS = SPEC_FIELDS.flatMap(({ field, kind, flag }) => (flag ? [{ field, kind, ...flag }] : [])).sort(
  ({ place: a }, { place: b }) => GROUPS.indexOf(a[0]) - GROUPS.indexOf(b[0]) || a[1] - b[1],
);

export function addSpecOptions(command: Command, omitted: (keyof JobSpec)[] = []): Command {
  const fields = FLAGS.map(({ field }) => field).filter((field) => !omitted.includes(field));
  const override = (flag: string) => new Option(flag, "override a default of labq.yaml").helpGroup(HEADINGS.how);
  return addFieldOptions(command, fields).addOption(override("--no-preemptible")).addOption(override("--no-notify"));
}

export function addFieldOptions(command: Command, fields: (keyof JobSpec)[]): Command {
  for (const { field, kind, usage, alias, help, place } of FLAGS) {
    if (!fields.includes(field)) continue;
    const parse = PARSER_OF_KIND[kind];
    const option = new Option(usage, help).helpGroup(HEADINGS[place[0]]);
    command.addOption(parse ? option.argParser(parse as (text: string) => unknown) : option);
    const key = option.attributeName();
    const gather = (text: string) =>
      void command.setOptionValue(key, parse ? parse(text, command.getOptionValue(key) as never) : text);
    if (alias) command.addOption(new Option(`${alias} <value>`).argParser(gather).hideHelp());
  }
  return command;
}

/** The field that an option such as `--vram` sets. The dashes may be left off. */
export function fieldOfOption(name: string): keyof JobSpec | undefined {
  const wanted = `--${name.replace(/^--/, "")}`;
  return FLAGS.find(({ usage, alias }) => usage.split(" ")[0] === wanted || alias === wanted)?.field;
}

export async function layerOfFlags(
  client: Client,
  options: Record<string, unknown>,
  command: string[],
): Promise<Layer> {
  const given = FLAGS.map(({ field, usage }) => [field, options[new Option(usage).attributeName()]] as const);
  const fields: Layer["fields"] = Object.fromEntries(given.filter(([, value]) => value !== undefined));
  const resolve = (text: string) => (text.startsWith("set:") ? text : resolveJob(client, text));
  for (const field of fieldsOfKind("ids"))
    if (fields[field]) fields[field] = await Promise.all((fields[field] as string[]).map(resolve));
  const inputs = (fields.inputs ?? {}) as Record<string, string>;
  for (const [path, source] of Object.entries(inputs))
    if (source.toLowerCase() === "job:last") inputs[path] = `job:${await resolveJob(client, "last")}`;
  if (command.length > 0) fields.command = command;
  return {
    fields,
    blame(flaw) {
      if (flaw.path[0] === "command" && command.length === 0)
        return new SetupError("give the command after --, as in: -- python train.py");
      const flag = FLAGS.find(({ field }) => field === flaw.path[0])?.usage.split(" ")[0];
      const [field = "", ...entry] = flaw.path.map(String);
      const list = fields[field];
      // Nobody counts their options, so an item of a list is named by its text.
      const item = Array.isArray(list) && entry.length === 1 ? [`${list[Number(entry[0])]}`.slice(0, 100)] : entry;
      const where = [flag, ...item].join(" ");
      return new SetupError(flag ? `${where}: ${flaw.message}` : describeFlaw(flaw));
    },
  };
}
