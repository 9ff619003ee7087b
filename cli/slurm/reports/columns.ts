// The tables of squeue and sinfo: their -o and -O formats, and their sorting.

import { setTimeout as sleep } from "node:timers/promises";
import { SetupError } from "../../../src/node/setup-error.ts";
import { plain } from "../../terminal/output.ts";
import { parseWhole } from "../syntax/values.ts";
import { compareTexts, printLines, splitList } from "./values.ts";

export interface Field<Row> {
  /** Its letter for -o, if it has one, and its names for -O. */
  keys: string[];
  header: string;
  textOf(row: Row): string | number;
  /** What it is sorted by, if not by its value. */
  rankOf?(row: Row): number;
  /** Whether a value that is too wide is shown whole. */
  isWhole?(row: Row): boolean;
}

export function field<Row>(
  keys: string,
  header: string,
  value: Field<Row>["textOf"] | string | number,
  more: Pick<Field<Row>, "rankOf" | "isWhole"> = {},
): Field<Row> {
  return { keys: keys.split(" "), header, textOf: typeof value === "function" ? value : () => value, ...more };
}

export interface Column<F> {
  field: F;
  /** 0 for that of each value. */
  width: number | "widest";
  isRight: boolean;
}

/** Columns, and the text between them. */
export type Layout<F> = (Column<F> | string)[];

const WIDTH_MAX = 10_000;
const NAMED_WIDTH = 20;
const WIDEST_MIN = 9;

type Keyed = { keys: string[] };

/** Of -o, such as "%.18i %j". */
export function parseLetters<F extends Keyed>(fields: F[], format: string): Layout<F> {
  if (format === "%all") {
    const lettered = fields.filter(({ keys }) => keys[0]?.length === 1);
    return parseLetters(fields, lettered.map(({ keys }) => `%${keys[0]}`).join("|"));
  }
  return [...format.matchAll(/%([.-]?)(#|\d*)([a-z])|%%|[^%]+|%/gi)].map(([text, flag, width, letter]) => {
    if (letter === undefined) return text === "%%" ? "%" : text;
    const size = width === "#" ? "widest" : Math.min(WIDTH_MAX, Number(width));
    return { field: findField(fields, letter), width: size, isRight: flag === "." };
  });
}

/** Of -O, such as "JobID,Name:.30|". */
export function parseNames<F extends Keyed>(fields: F[], format: string): Layout<F> {
  return format.split(",").flatMap((item) => {
    const [, name = "", dot, width = NAMED_WIDTH, suffix = ""] = /^([^:]*)(?::(\.?)(\d*)(.*))?$/s.exec(item) ?? [];
    if (item === "") return [];
    const found = findField(fields, name.trim());
    return [{ field: found, width: Math.min(WIDTH_MAX, Number(width)), isRight: dot === "." }, suffix];
  });
}

/** A letter's case matters, and a name's does not. */
function findField<F extends Keyed>(fields: F[], key: string): F {
  const isMatch = (each: string) => (key.length === 1 ? each === key : each.toLowerCase() === key.toLowerCase());
  const found = fields.find(({ keys }) => keys.some(isMatch));
  if (!found) throw new SetupError(`Invalid format specification: ${key.slice(0, 200)}`);
  return found;
}

export function fieldsIn<F>(layout: Layout<F>): F[] {
  return layout.flatMap((part) => (typeof part === "string" ? [] : [part.field]));
}

export function render<Row>(layout: Layout<Field<Row>>, rows: Row[], hasHeader: boolean): string[] {
  const lines = Array.from({ length: rows.length + 1 }, () => "");
  for (const part of layout) {
    const cells = typeof part === "string" ? undefined : cellsOf(part, rows);
    for (const at of lines.keys()) lines[at] += cells?.[at] ?? (part as string);
  }
  return lines.slice(hasHeader ? 0 : 1);
}

/** The header comes first. */
function cellsOf<Row>({ field, width, isRight }: Column<Field<Row>>, rows: Row[]): string[] {
  const texts = [field.header, ...rows.map((row) => plain(`${field.textOf(row)}`))];
  const size = width === "widest" ? texts.reduce((most, text) => Math.max(most, text.length), WIDEST_MIN) : width;
  return texts.map((text, at) => {
    const isWhole = size === 0 || (at > 0 && field.isWhole?.(rows[at - 1] as Row));
    const shown = isWhole ? text : text.slice(0, size).toWellFormed();
    return isRight ? shown.padStart(size) : shown.padEnd(size);
  });
}

/** `order` is a list of letters or names, each perhaps after + or -. Rows that tie keep their order. */
export function sorterOf<Row>(fields: Field<Row>[], order: string): (rows: Row[]) => Row[] {
  const keys = splitList(order).map((item) => ({
    field: findField(fields, item.replace(/^[-+#]/, "")),
    sign: item.startsWith("-") ? -1 : 1,
  }));
  const compare = (one: string | number = 0, other: string | number = 0) =>
    typeof one === "number" && typeof other === "number" ? one - other : compareTexts(`${one}`, `${other}`);
  return (rows) =>
    rows
      .map((row) => ({ row, ranks: keys.map(({ field }) => (field.rankOf ?? field.textOf)(row)) }))
      .sort((a, b) => keys.reduce((found, { sign }, at) => found || sign * compare(a.ranks[at], b.ranks[at]), 0))
      .map(({ row }) => row);
}

/** Reports once or, with --iterate, until a report fails or the command is ended. */
export async function iterate(every: string | undefined, report: () => Promise<number>): Promise<number> {
  const seconds = every === undefined ? undefined : parseWhole("--iterate", every);
  for (;;) {
    const code = await report();
    if (code !== 0 || seconds === undefined) return code;
    printLines([""]);
    await sleep(Math.min(seconds, 86_400) * 1000);
  }
}

/** What the variables with this prefix give, by the names of their options. */
export function optionsOfVariables<Name extends string>(prefix: string, variables: Partial<Record<Name, string>>) {
  const given = Object.entries(variables).map(([name, variable]) => [name, process.env[`${prefix}_${variable}`]]);
  return Object.fromEntries(given.filter(([, value]) => value)) as Partial<Record<Name, string>>;
}

export function refuseOperands([operand]: string[]): void {
  if (operand !== undefined) throw new SetupError(`Unrecognized option: ${operand.slice(0, 200)}`);
}
