// Amounts, times and signals as Slurm's commands take them. `option` names the value in an error.

import os from "node:os";
import { SetupError } from "../../../src/node/setup-error.ts";
import { SIGNALS, type SignalName } from "../../../src/protocol/signals.ts";

const DAY_SECONDS = 86_400;
const SECONDS_PER_UNIT = { seconds: 1, minutes: 60, hours: 3600, days: DAY_SECONDS, weeks: 7 * DAY_SECONDS };
const HOUR_OF_WORD: Record<string, number> = { midnight: 0, elevenses: 11, noon: 12, fika: 15, teatime: 16 };

export function invalid(option: string, text: string, wanted: string): SetupError {
  return new SetupError(`Invalid ${option} specification "${text.slice(0, 200)}": give ${wanted}`);
}

export function parseWhole(option: string, text: string, least = 1): number {
  if (!/^\d{1,10}$/.test(text.trim()) || Number(text) < least)
    throw invalid(option, text, `a whole number of ${least} or more`);
  return Number(text);
}

/** A bare number is megabytes. */
export function parseMemory(option: string, text: string): number {
  const [, amount, unit = "m"] = /^(\d{1,15})(?:([kmgt])b?)?$/.exec(text.trim().toLowerCase()) ?? [];
  if (amount === undefined) throw invalid(option, text, "a whole number, and K, M, G or T");
  return Math.ceil(Number(amount) * 1024 ** ("kmgt".indexOf(unit) - 1));
}

/** In seconds, rounded up to whole minutes. Null is no limit. */
export function parseTimeLimit(option: string, text: string): number | null {
  if (/^(-1|infinite|unlimited)$/i.test(text.trim())) return null;
  const [, days, clock] = /^(?:(\d{1,9})-)?(\d{1,9}(?::\d{1,9}){0,2})$/.exec(text.trim()) ?? [];
  if (clock === undefined) throw invalid(option, text, "M, M:S, H:M:S, D-H, D-H:M or D-H:M:S");
  const parts = clock.split(":").map(Number);
  const [hours = 0, minutes = 0, seconds = 0] = days === undefined && parts.length < 3 ? [0, ...parts] : parts;
  return 60 * (Number(days ?? 0) * 1440 + hours * 60 + minutes + Math.ceil(seconds / 60)) || null;
}

/** In local time. A time of day without a date is its next one, or with `isPast` today's. */
export function parseMoment(option: string, text: string, { now = new Date(), isPast = false } = {}): Date {
  const typed = text.trim().toLowerCase();
  const wrong = () => invalid(option, text, "now+N[minutes|hours|days], HH:MM[:SS], or YYYY-MM-DD[THH:MM[:SS]]");
  const span = /^now(?:\s*([-+])\s*(\d{1,9})\s*([a-z]*))?$/.exec(typed);
  if (span) {
    const [, sign = "+", count = 0, unit = ""] = span;
    const seconds = Object.entries(SECONDS_PER_UNIT).find(([name]) => name.startsWith(unit))?.[1];
    const moment = new Date(now.getTime() + Number(`${sign}${count}`) * (seconds ?? Number.NaN) * 1000);
    if (!(moment.getFullYear() < 10_000 && moment.getFullYear() > 0)) throw wrong();
    return moment;
  }
  const word = Object.keys(HOUR_OF_WORD).find((each) => typed.includes(each));
  const clock = /(\d{1,2}):(\d\d)(?::(\d\d))?\s*(am|pm)?/.exec(typed);
  const dateText = typed.replace(word ?? clock?.[0] ?? "", "").replace(/^[\s-]+|(?<=\d)t$|[\s-]+$/g, "");
  const day = dateText === "" ? undefined : parseDay(dateText, now);
  const [given = 0, minutes = 0, seconds = 0] = clock?.slice(1, 4).map((part) => Number(part ?? 0)) ?? [];
  const hours = word ? (HOUR_OF_WORD[word] ?? 0) : clock?.[4] ? (given % 12) + (clock[4] === "pm" ? 12 : 0) : given;
  if (day === null || typed === "" || given > (clock?.[4] ? 12 : 23) || minutes > 59 || seconds > 59) throw wrong();
  const moment = new Date(day ?? now);
  moment.setHours(hours, minutes, seconds, 0);
  if (!day && !isPast && moment < now) moment.setDate(moment.getDate() + 1);
  return moment;
}

function parseDay(text: string, now: Date): Date | null {
  const ahead = ["today", "tomorrow"].indexOf(text);
  if (ahead >= 0) return new Date(now.getFullYear(), now.getMonth(), now.getDate() + ahead);
  const iso = /^(?<year>\d{4})-(?<month>\d\d?)-(?<day>\d\d?)$/;
  const american = /^(?<month>\d\d)[./]?(?<day>\d\d)(?:[./]?(?<year>\d\d))?$/;
  const { year = `${now.getFullYear()}`, month, day } = (iso.exec(text) ?? american.exec(text))?.groups ?? {};
  const date = new Date(Number(year.padStart(4, "20")), Number(month) - 1, Number(day));
  return date.getMonth() === Number(month) - 1 && date.getDate() === Number(day) ? date : null;
}

/** By name, with or without SIG, or by its number on this machine. */
export function parseSignal(option: string, text: string): SignalName {
  const typed = text.trim().toUpperCase().replace(/^SIG/, "");
  const signal = SIGNALS.find((name) => name === typed || `${os.constants.signals[`SIG${name}`]}` === typed);
  if (!signal) throw invalid(option, text, `one of ${SIGNALS.join(", ")}, or its number`);
  return signal;
}
