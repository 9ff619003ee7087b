import { InvalidArgumentError } from "commander";
import { parseSeconds } from "./units.ts";

const WEEKDAYS = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];
const MONTHS = "january february march april may june july august september october november december".split(" ");
const CLOCK =
  /(?:^|(?<=\d)t|,? (?:at )?)(?<hour>[01]?\d|2[0-3])(?<rest>:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?|(?= ?[ap]m)) ?(?<half>[ap]m)? ?(?<zone>z|utc|[-+]\d\d:?\d\d)?$/;
const NUMBERED_DAY = /^(?<year>\d{4})[-/.](?<month>\d\d?)[-/.](?<day>\d\d?)$/;
const NAMED_DAYS = [
  /^(?<day>\d\d?)(?:st|nd|rd|th|\.)? (?<month>[a-z]+),?(?: (?<year>\d{4}))?$/,
  /^(?<month>[a-z]+) (?<day>\d\d?)(?:st|nd|rd|th)?,?(?: (?<year>\d{4}))?$/,
];
const ADVICE =
  "Give a date such as 2027-03-01 18:00 or 1 March 6pm, a time such as 18:00, tomorrow 9:00 or friday 9:00, or a span such as 2h.";

/** As ISO 8601. A time with no zone is in this machine's. One that leaves out its day, week or year is the next such time. */
export function parseMoment(text: string, now = new Date()): string {
  const typed = text.trim().toLowerCase().replace(/\s+/g, " ");
  const moment = typed === "now" ? now : (dateOf(typed, now) ?? afterSpan(typed, now));
  if (!(moment.getUTCFullYear() <= 9999)) throw new InvalidArgumentError(ADVICE);
  return moment.toISOString();
}

/** In this machine's time zone, which it names. */
export function formatMoment(time: string): string {
  const date = new Date(time);
  const weekday = date.toLocaleDateString("en", { weekday: "short" });
  const zone = date.toLocaleTimeString("en", { timeZoneName: "short" }).split(" ").at(-1);
  const local = new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString();
  return `${weekday} ${local.slice(0, 10)} ${local.slice(11, date.getSeconds() === 0 ? 16 : 19)} ${zone}`;
}

function dateOf(typed: string, now: Date): Date | undefined {
  const clock = CLOCK.exec(typed);
  const { hour = "0", rest, half, zone = "" } = clock?.groups ?? {};
  if (!typed || (half && Number(hour) > 12)) return undefined;
  const hours = half ? (Number(hour) % 12) + (half === "pm" ? 12 : 0) : hour;
  const time = `${`${hours}`.padStart(2, "0")}${rest || ":00"}${zone.replace("utc", "z").toUpperCase()}`;
  const dates = daysOf(typed.slice(0, clock?.index), now).map(
    (day) => new Date(`${day.toISOString().slice(0, 10)}T${time}`),
  );
  return dates.find((date) => date > now) ?? dates.at(-1);
}

/** The days that the words may mean, earliest first, each as its midnight in UTC. */
function daysOf(words: string, now: Date): Date[] {
  const after = (days: number) => new Date(Date.UTC(now.getFullYear(), now.getMonth(), now.getDate() + days));
  if (words === "") return [-1, 0, 1, 2].map(after);
  if (words === "today" || words === "tomorrow") return [after(words === "today" ? 0 : 1)];
  const weekday = indexOfName(WEEKDAYS, words);
  if (weekday >= 0) return [0, 7].map((days) => after(((weekday - now.getDay() + 7) % 7) + days));

  const {
    year,
    month = "",
    day,
  } = [NUMBERED_DAY, ...NAMED_DAYS].map((form) => form.exec(words)?.groups).find(Boolean) ?? {};
  const monthIndex = /\d/.test(month) ? Number(month) - 1 : indexOfName(MONTHS, month);
  const years = year ? [Number(year)] : [now.getFullYear(), now.getFullYear() + 1];
  // `Date` would take the 30th of February as a day in March.
  return years
    .map((each) => new Date(Date.UTC(each, monthIndex, Number(day))))
    .filter((date) => date.getUTCMonth() === monthIndex);
}

function indexOfName(names: string[], word: string): number {
  return word.length < 3 ? -1 : names.findIndex((name) => name.startsWith(word));
}

function afterSpan(typed: string, now: Date): Date {
  try {
    return new Date(now.getTime() + parseSeconds(typed.replace(/^(\+|in )/, "")) * 1000);
  } catch {
    throw new InvalidArgumentError(ADVICE);
  }
}
