import { InvalidArgumentError } from "commander";
import { parseSeconds } from "./units.ts";

const MOMENT =
  /^(?:(?<day>\d{4}-\d\d-\d\d|today|tomorrow)[ t]*)?(?:(?<hour>[01]?\d|2[0-3])(?<rest>:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?) ?(?<zone>z|[-+]\d\d:?\d\d)?)?$/;
const ADVICE = "Give a date such as 2027-03-01 18:00, a time such as 18:00 or tomorrow 9:00, or a span such as 2h.";

/** As ISO 8601. A time with no zone is in this machine's, and one with no day is the next such time. */
export function parseMoment(text: string, now = new Date()): string {
  const typed = text.trim().toLowerCase();
  const parts = MOMENT.exec(typed)?.groups;
  const moment = typed === "now" ? now : parts && typed ? dateOf(parts, now) : afterSpan(typed, now);
  if (!(moment.getUTCFullYear() <= 9999)) throw new InvalidArgumentError(ADVICE);
  return moment.toISOString();
}

function dateOf({ day, hour = "0", rest = ":00", zone = "" }: Record<string, string | undefined>, now: Date): Date {
  const on = (date: string) => new Date(`${date}T${hour.padStart(2, "0")}${rest}${zone.toUpperCase()}`);
  const dayAfter = (days: number) => new Date(Date.UTC(now.getFullYear(), now.getMonth(), now.getDate() + days));
  const onDayAfter = (days: number) => on(dayAfter(days).toISOString().slice(0, 10));
  if (day === undefined) return [-1, 0, 1].map(onDayAfter).find((date) => date > now) ?? onDayAfter(2);
  if (day === "today" || day === "tomorrow") return onDayAfter(day === "today" ? 0 : 1);
  // `Date` would take the 30th of February as a day in March.
  return new Date(day).getUTCDate() === Number(day.slice(8)) ? on(day) : new Date(Number.NaN);
}

function afterSpan(typed: string, now: Date): Date {
  try {
    return new Date(now.getTime() + parseSeconds(typed.replace(/^(\+|in )/, "")) * 1000);
  } catch {
    throw new InvalidArgumentError(ADVICE);
  }
}
