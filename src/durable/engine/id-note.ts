import type { Host } from "../host.ts";

export const ID_NOTE_PATH = "last-job-id";
/** R2 bills each write. */
const WRITE_GAP_MS = 5000;
/** After a pause, the first few writes follow each other as fast as R2 allows for one key. */
const BURST = { pauseMs: 15_000, writes: 3, gapMs: 1100 };
/** After this many failures in a row, R2 is tried again only when the cluster is awake for something else. */
const TIMED_TRIES_MAX = 3;

interface Listener {
  /** The database has been restored: this id has been given out, and the database did not know of it. */
  onBehind(notedId: number): void;
  /** `dueMs` has changed outside a step. */
  onDueChange(): void;
}

/**
 * A note in R2 of the last job id, which a restore of the database does not undo. It is read once at each wake.
 * It is written at once when the id moves after a pause, and every few seconds while the id keeps moving.
 */
export class IdNote {
  /** Settles when the first read has ended, whether or not R2 answered. Undefined before and after that read. */
  firstRead: Promise<void> | undefined;
  readonly #host: Pick<Host, "files" | "now">;
  readonly #listener: Listener;
  #lastIdAtWake: number | undefined;
  #lastId = 0;
  /** Undefined until it has been read. Nothing is written before then, since the note may be ahead. */
  #notedId: number | undefined;
  #isBusy = false;
  #nextTryMs = 0;
  #writesInBurst = 0;
  #failures = 0;

  constructor(host: Pick<Host, "files" | "now">, listener: Listener) {
    this.#host = host;
    this.#listener = listener;
  }

  /** When a step is wanted, so that `keepUp` can try again. */
  get dueMs(): number {
    return this.#hasWork && this.#failures < TIMED_TRIES_MAX ? this.#nextTryMs : Number.POSITIVE_INFINITY;
  }

  get #hasWork(): boolean {
    return !this.#isBusy && (this.#notedId === undefined || this.#notedId < this.#lastId);
  }

  /** Call when the database is opened, before any id is given out. */
  open(lastId: number): void {
    this.#lastIdAtWake ??= lastId;
  }

  /** Call after each step is committed. */
  keepUp(lastId: number): void {
    this.#lastId = lastId;
    if (!this.#hasWork || this.#host.now() < this.#nextTryMs) return;
    const isFirstRead = this.#notedId === undefined && this.#failures === 0;
    const exchange = this.#exchange(this.#notedId === undefined ? () => this.#read() : () => this.#write());
    if (isFirstRead) this.firstRead = exchange;
  }

  async #exchange(work: () => Promise<void>): Promise<void> {
    this.#isBusy = true;
    try {
      await work();
      this.#failures = 0;
    } catch (error) {
      if (this.#failures++ === 0) console.error("the last job id could not be noted in R2:", error);
      this.#nextTryMs = this.#host.now() + WRITE_GAP_MS;
    }
    this.#isBusy = false;
    this.firstRead = undefined;
    // The next try is left to a step, so that it covers the submits that waited for this read.
    this.#listener.onDueChange();
  }

  async #read(): Promise<void> {
    const noted = Number(await this.#host.files.get(ID_NOTE_PATH));
    const notedId = Number.isSafeInteger(noted) ? noted : 0;
    if (notedId > (this.#lastIdAtWake ?? 0)) this.#listener.onBehind(notedId);
    this.#notedId = notedId;
  }

  async #write(): Promise<void> {
    const id = this.#lastId;
    if (this.#host.now() - this.#nextTryMs > BURST.pauseMs) this.#writesInBurst = 0;
    await this.#host.files.put(ID_NOTE_PATH, `${id}`);
    this.#notedId = id;
    this.#nextTryMs = this.#host.now() + (++this.#writesInBurst < BURST.writes ? BURST.gapMs : WRITE_GAP_MS);
  }
}
