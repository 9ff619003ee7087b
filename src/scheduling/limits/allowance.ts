// When a cluster takes no more jobs. It stops short of each limit, so that the jobs it has can still start and report.
import { formatMemory, plural } from "../../protocol/format.ts";
import { MIB_PER_GB } from "../../protocol/limits.ts";
import type { ClusterSettings } from "../../protocol/settings.ts";

export const DAY_MS = 24 * 3_600_000;
const BUDGET_FILL_MAX = 0.9;
/** Other changes go on after submits have stopped, so that whoever has used their part can still hold or cancel. */
const BUDGET_FILL_FOR_CHANGES = 0.95;
/** One person may use this many times the rows that are still free. So whoever has used the most is refused first. */
const TIMES_THE_FREE_ROWS = 9;
const BUDGET_REMEDY = 'The count starts again at 00:00 UTC; an admin can change the budget with "labq settings"';
/** 0.1.0 stopped at 0.9, so a database that it let one person fill has room for the others. */
export const STORAGE_FILL_MAX = 0.95;
const ROWS_TO_SUBMIT = 9;
/** The rows that a queued job writes until its files are stored, if it has one attempt. */
const ROWS_TO_FINISH = 11;
const ROWS_TO_ADD_DEPENDENCY = 1;
/** When its parent ends, a dependency is deleted and the child's row is rewritten. */
const ROWS_TO_END_DEPENDENCY = 3;
/** A job that has failed more often than this in a row is unlikely to run at its next attempt. */
const HOPEFUL_RETRIES_MAX = 3;
export const STORAGE_RETRY_SECONDS = 600;
export const STORAGE_REMEDY =
  'an admin can shorten --job-retention, or on a paid plan raise --storage-limit, with "labq settings"';

export interface Spending {
  storageMiB: number;
  rowsWrittenToday: number;
  unfinishedJobs: number;
  dependencies: number;
}

/** What a request adds. A dependency is one job's wait for one parent. */
export interface Work {
  jobs: number;
  dependencies: number;
}

export interface Excess {
  message: string;
  retryAfterSeconds: number;
}

export function findExcess(settings: ClusterSettings, spent: Spending, work: Work, nowMs: number): Excess | null {
  const limitMiB = settings.storageLimitGb * MIB_PER_GB;
  if (spent.storageMiB > STORAGE_FILL_MAX * limitMiB) {
    const message = `the cluster's database holds ${formatMemory(spent.storageMiB)} of its ${formatMemory(limitMiB)}; ${STORAGE_REMEDY}`;
    return { message, retryAfterSeconds: STORAGE_RETRY_SECONDS };
  }
  const owed = rowsOwed(spent);
  if (isWithinBudget(settings, spent.rowsWrittenToday + owed + rowsOf(work))) return null;
  const waits = work.dependencies > 0 ? `, with ${work.dependencies} ids in "after",` : "";
  return {
    message:
      `${plural(work.jobs, "job")} more${waits} would take the cluster too near its budget of ${settings.maxRowsWrittenPerDay} rows a day: ` +
      `it has written ${spent.rowsWrittenToday}, and keeps ${owed} for ${plural(spent.unfinishedJobs, "unfinished job")}. ` +
      BUDGET_REMEDY,
    retryAfterSeconds: secondsToNextDay(nowMs),
  };
}

/** What the work writes from its submit to its end. */
export function rowsOf({ jobs, dependencies }: Work): number {
  return (ROWS_TO_SUBMIT + ROWS_TO_FINISH) * jobs + (ROWS_TO_ADD_DEPENDENCY + ROWS_TO_END_DEPENDENCY) * dependencies;
}

/** Whether a person would pass their part of the day's budget. `work` is null for a change that adds no job. */
export function findPersonsExcess(
  { maxRowsWrittenPerDay: budget }: ClusterSettings,
  spent: Spending,
  { person, chargedRows, work }: { person: string; chargedRows: number; work: Work | null },
  nowMs: number,
): Excess | null {
  if (budget === null) return null;
  const wanted = work ? rowsOf(work) : 0;
  const free = (work ? BUDGET_FILL_MAX : BUDGET_FILL_FOR_CHANGES) * budget - spent.rowsWrittenToday - rowsOwed(spent);
  if (chargedRows + wanted <= TIMES_THE_FREE_ROWS * (free - wanted)) return null;
  return {
    message:
      `${person} has used ${chargedRows} of the cluster's budget of ${budget} rows a day, ` +
      `and ${work ? `${wanted} more` : "more"} would leave too little for other people. ${BUDGET_REMEDY}`,
    retryAfterSeconds: secondsToNextDay(nowMs),
  };
}

/** Expiry can wait a day, so it may use only half of the rows that unfinished jobs do not need. */
export function hasRowsForExpiry(settings: ClusterSettings, spent: Spending): boolean {
  return isWithinBudget(settings, 2 * spent.rowsWrittenToday + rowsOwed(spent));
}

/**
 * The budget keeps rows for only one attempt of each job. The first few retries may use what is left of it,
 * and later ones only half, so that a job that never starts leaves room for other people's submits.
 */
export function hasRowsForRetry(settings: ClusterSettings, spent: Spending, retriesUsed: number): boolean {
  if (retriesUsed > HOPEFUL_RETRIES_MAX) return hasRowsForExpiry(settings, spent);
  return isWithinBudget(settings, spent.rowsWrittenToday);
}

export function nextDayMs(nowMs: number): number {
  return nowMs - (nowMs % DAY_MS) + DAY_MS;
}

function secondsToNextDay(nowMs: number): number {
  return Math.ceil((nextDayMs(nowMs) - nowMs) / 1000);
}

function rowsOwed({ unfinishedJobs, dependencies }: Spending): number {
  return ROWS_TO_FINISH * unfinishedJobs + ROWS_TO_END_DEPENDENCY * dependencies;
}

function isWithinBudget({ maxRowsWrittenPerDay }: ClusterSettings, rows: number): boolean {
  return maxRowsWrittenPerDay === null || rows <= BUDGET_FILL_MAX * maxRowsWrittenPerDay;
}
