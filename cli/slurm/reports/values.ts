// Times and amounts as Slurm prints them.

const DAY_SECONDS = 86_400;

const two = (number: number) => `${number}`.padStart(2, "0");

/** As squeue does: 5:07, 1:05:07 or 2-01:05:07. */
export function shortSpan(seconds: number): string {
  return longSpan(seconds).replace(/^(00:0?|0)(?=\d+:)/, "");
}

/** As sacct and scontrol do: 00:05:07 or 2-01:05:07. */
export function longSpan(seconds: number): string {
  const whole = Math.max(0, Math.floor(seconds));
  const clock = [Math.floor(whole / 3600) % 24, Math.floor(whole / 60) % 60, whole % 60].map(two).join(":");
  return whole >= DAY_SECONDS ? `${Math.floor(whole / DAY_SECONDS)}-${clock}` : clock;
}

/** Counted between whole seconds, so that it is the difference of the two times as they are shown. */
export function secondsBetween(fromMs: number, toMs: number): number {
  return Math.max(0, Math.floor(toMs / 1000) - Math.floor(fromMs / 1000));
}

/** In local time, and in the form that SLURM_TIME_FORMAT asks for. */
export function moment(atMs: number | undefined, otherwise: string): string {
  if (atMs === undefined) return otherwise;
  const wanted = process.env.SLURM_TIME_FORMAT || "standard";
  const date = new Date(atMs);
  return strftime(wanted === "relative" ? relativeFormatOf(date) : wanted.includes("%") ? wanted : "%FT%T", date);
}

/** The line above a long listing. */
export function dateLine(): string {
  return strftime("%a %b %d %T %Y", new Date());
}

function relativeFormatOf(date: Date): string {
  const days = Math.round((new Date(date).setHours(0, 0, 0, 0) - new Date().setHours(0, 0, 0, 0)) / 1000 / DAY_SECONDS);
  if (Math.abs(days) > 365) return "%e %b %Y";
  return ["Ystday %H:%M", "%T", "Tomorr %H:%M"][days + 1] ?? (days > 0 && days < 7 ? "%a %H:%M" : "%e %b %H:%M");
}

const PARTS_OF_DATE: Record<string, (date: Date) => string | number> = {
  "%": () => "%",
  a: (date) => date.toDateString().slice(0, 3),
  b: (date) => date.toDateString().slice(4, 7),
  D: (date) => strftime("%m/%d/%y", date),
  d: (date) => two(date.getDate()),
  e: (date) => `${date.getDate()}`.padStart(2),
  F: (date) => `${date.getFullYear()}-${two(date.getMonth() + 1)}-${two(date.getDate())}`,
  H: (date) => two(date.getHours()),
  M: (date) => two(date.getMinutes()),
  m: (date) => two(date.getMonth() + 1),
  R: (date) => strftime("%H:%M", date),
  S: (date) => two(date.getSeconds()),
  s: (date) => Math.floor(date.getTime() / 1000),
  T: (date) => [date.getHours(), date.getMinutes(), date.getSeconds()].map(two).join(":"),
  Y: (date) => date.getFullYear(),
  y: (date) => two(date.getFullYear() % 100),
  z: (date) => /[-+]\d{4}/.exec(date.toTimeString())?.[0] ?? "",
};

function strftime(format: string, date: Date): string {
  return format.replace(/%(.)/g, (whole, letter: string) => `${PARTS_OF_DATE[letter]?.(date) ?? whole}`);
}

export const MEMORY_UNITS = ["K", "M", "G", "T", "P"];

/** In the given unit, or else in the largest that leaves a whole number. */
export function memory(mebibytes: number, unit?: string): string {
  const inUnit = (each: string) => mebibytes / 1024 ** (MEMORY_UNITS.indexOf(each) - 1);
  const chosen = unit ?? MEMORY_UNITS.findLast((each) => Number.isInteger(inUnit(each))) ?? "M";
  const amount = inUnit(chosen);
  return amount === 0 ? "0" : `${Number.isInteger(amount) ? amount : amount.toFixed(2)}${chosen}`;
}

export function splitList(text: string): string[] {
  return text.split(",").flatMap((item) => item.trim() || []);
}

export function printLines(lines: string[]): void {
  if (lines.length > 0) process.stdout.write(`${lines.join("\n")}\n`);
}

/** Puts node2 before node10. */
export function compareTexts(one: string, other: string): number {
  const keyOf = (text: string) => text.replace(/\d+/g, (digits) => digits.padStart(16, "0"));
  return one === other ? 0 : keyOf(one) < keyOf(other) ? -1 : 1;
}
