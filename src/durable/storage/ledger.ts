// A brief copy of the Slurm jobs, hundreds to a row, so that tools may poll them. It follows from the jobs' rows,
// except that a live job's entry stays as it was while the job waited: live jobs are in memory.

import { hasEnded, isLive } from "../../protocol/job-states.ts";
import type { Job } from "../../scheduling/model/job.ts";
import type { Sql } from "../host.ts";
import { type Entry, ledgerEntryOf, type StoredSubmission, submissionOf } from "./ledger-entries.ts";

const ENTRIES_PER_PAGE_MAX = 500;
/** A page takes no more jobs once it has this many characters. */
const FULL_PAGE_SIZE = 100_000;
/** Entries grow when their jobs end. A row may have 2 MB, and a character can take three bytes. */
const PAGE_SIZE_MAX = 400_000;
const CACHE_SIZE_MAX = 4_000_000;
const FOR_EVER = Number.MAX_SAFE_INTEGER;

/** The jobs from `firstId` up to the next page's. */
export interface Page {
  readonly firstId: number;
  submissions: StoredSubmission[];
  /** In order of id. */
  entries: Entry[];
  /** It takes new jobs. Only the last page can. */
  isOpen: boolean;
  /** About its characters as JSON. */
  size: number;
  /** As stored: when its last job ended. Undefined for a page that has no row yet. */
  activeUntilMs?: number;
}

export class Ledger {
  readonly #sql: Sql;
  /** By first id, the least recently used first. */
  readonly #cache = new Map<number, Page>();
  readonly #changed = new Set<Page>();
  /** Null if there is no page; undefined until that has been read. */
  #lastPageId: number | null | undefined;

  constructor(sql: Sql) {
    this.#sql = sql;
  }

  /** `job` has its whole spec, and the highest id so far. */
  add(job: Job, groupKey: string | null): void {
    if (!job.spec.slurm) return;
    const page = this.#pageWithRoom(job.id);
    const submission = submissionOf(job, job.spec.slurm);
    const text = JSON.stringify(submission);
    if (text !== JSON.stringify(page.submissions.at(-1))) {
      page.submissions.push(submission);
      page.size += text.length;
    }
    page.entries.push(ledgerEntryOf(job, page.submissions.length - 1, groupKey));
    this.#changed.add(page);
  }

  update(before: Job, job: Job, groupKey: string | null): void {
    if (!job.spec.slurm || isLive(job.state)) return;
    // Storing a log changes an ended job, and should not cost a read here.
    if (hasEnded(before.state) && isSame(ledgerEntryOf(before, 0, null), ledgerEntryOf(job, 0, groupKey))) return;
    const { page, at, entry } = this.locate(job.id) ?? {};
    if (!page || at === undefined || !entry) return;
    const next = ledgerEntryOf(job, entry.submission, groupKey);
    if (isSame(entry, next)) return;
    page.entries[at] = next;
    this.#changed.add(page);
  }

  remove(job: Job): void {
    const found = job.spec.slurm && this.locate(job.id);
    if (!found) return;
    found.page.entries.splice(found.at, 1);
    this.#changed.add(found.page);
  }

  locate(id: number): { page: Page; at: number; entry: Entry } | undefined {
    const page = this.pageAround(id);
    const at = page?.entries.findIndex((entry) => entry.id === id) ?? -1;
    const entry = page?.entries[at];
    return page && entry && { page, at, entry };
  }

  /** The page that has the job, if any page does. */
  pageAround(id: number): Page | undefined {
    for (const page of this.#cache.values())
      if (page.firstId <= id && (page.isOpen || id <= (page.entries.at(-1)?.id ?? 0))) return page;
    const [firstId] = this.#firstIds("WHERE first_id <= ? ORDER BY first_id DESC LIMIT 1", id);
    return firstId === undefined ? undefined : this.page(firstId);
  }

  /** Of the pages that begin after one id and no later than another, in order. */
  pageIdsBetween(afterId: number, lastId: number, limit: number): number[] {
    return this.#firstIds("WHERE first_id > ? AND first_id <= ? ORDER BY first_id LIMIT ?+0", afterId, lastId, limit);
  }

  /** Of the pages that may have a job which had not ended before that time, in order. */
  pageIdsActiveSince(sinceMs: number): number[] {
    return this.#firstIds("INDEXED BY ledger_by_activity WHERE active_until_ms >= ?", sinceMs).sort((a, b) => a - b);
  }

  page(firstId: number): Page {
    const page = this.#cache.get(firstId) ?? this.#read(firstId);
    this.#cache.delete(firstId);
    this.#cache.set(firstId, page);
    return page;
  }

  /** Call at the end of a step, and before a listing. */
  flush(): void {
    for (const page of this.#changed) this.#write(page);
    this.#changed.clear();
    let size = 0;
    for (const page of [...this.#cache.values()].reverse()) {
      size += page.size;
      if (size > CACHE_SIZE_MAX) this.#cache.delete(page.firstId);
    }
  }

  #pageWithRoom(id: number): Page {
    if (this.#lastPageId === undefined) this.#lastPageId = this.#firstIds("ORDER BY first_id DESC LIMIT 1")[0] ?? null;
    const last = this.#lastPageId === null ? undefined : this.page(this.#lastPageId);
    if (last?.isOpen) {
      if (last.entries.length < ENTRIES_PER_PAGE_MAX && last.size < FULL_PAGE_SIZE) return last;
      last.isOpen = false;
      this.#changed.add(last);
    }
    return this.#create({ firstId: id, submissions: [], entries: [], isOpen: true, size: 0 });
  }

  #create(page: Page): Page {
    this.#cache.set(page.firstId, page);
    if (page.isOpen) this.#lastPageId = page.firstId;
    return page;
  }

  #write(page: Page): void {
    const { firstId, isOpen } = page;
    if (page.entries.length === 0) {
      this.#sql.run("DELETE FROM ledger WHERE first_id = ?", firstId);
      this.#cache.delete(firstId);
      if (firstId === this.#lastPageId) this.#lastPageId = undefined;
      return;
    }
    dropUnusedSubmissions(page);
    const { submissions, entries } = page;
    const record = JSON.stringify({ submissions, entries, isOpen });
    if (record.length > PAGE_SIZE_MAX && entries.length > 1) {
      this.#split(page);
      return;
    }

    // The open page always counts as active. Otherwise jobs that run one at a time would each rewrite the index twice.
    const activeUntilMs = isOpen ? FOR_EVER : Math.max(...entries.map(({ finishedAtMs }) => finishedAtMs ?? FOR_EVER));
    if (activeUntilMs === page.activeUntilMs) {
      this.#sql.run("UPDATE ledger SET record = ? WHERE first_id = ?", record, firstId);
    } else {
      this.#sql.run(
        `INSERT INTO ledger VALUES (?, ?, ?)
         ON CONFLICT DO UPDATE SET active_until_ms = excluded.active_until_ms, record = excluded.record`,
        ...[firstId, activeUntilMs, record],
      );
    }
    page.activeUntilMs = activeUntilMs;
    page.size = record.length;
  }

  #split(page: Page): void {
    const entries = page.entries.splice(page.entries.length >> 1);
    const later = this.#create({ ...page, firstId: entries[0]?.id ?? 0, entries, activeUntilMs: undefined });
    page.isOpen = false;
    this.#write(page);
    this.#write(later);
  }

  #read(firstId: number): Page {
    const query = "SELECT active_until_ms AS activeUntilMs, record FROM ledger WHERE first_id = ?";
    const [row] = this.#sql.all<{ activeUntilMs: number; record: string }>(query, firstId);
    if (!row) throw new Error(`the ledger has no page ${firstId}`);
    const stored = JSON.parse(row.record) as Pick<Page, "submissions" | "entries" | "isOpen">;
    return { ...stored, firstId, size: row.record.length, activeUntilMs: row.activeUntilMs };
  }

  #firstIds(clause: string, ...values: number[]): number[] {
    return this.#sql.all<{ id: number }>(`SELECT first_id AS id FROM ledger ${clause}`, ...values).map(({ id }) => id);
  }
}

function isSame(one: Entry, other: Entry): boolean {
  return JSON.stringify(one) === JSON.stringify(other);
}

function dropUnusedSubmissions(page: Page): void {
  const used = [...new Set(page.entries.map(({ submission }) => submission))];
  if (used.length === page.submissions.length) return;
  page.submissions = used.flatMap((at) => page.submissions[at] ?? []);
  for (const entry of page.entries) entry.submission = used.indexOf(entry.submission);
}
