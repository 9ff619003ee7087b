/** Runs a few transfers at once, for a loop that must not get far ahead of them. The first failure ends them all. */
export class TaskPool implements AsyncDisposable {
  readonly #size: number;
  readonly #running = new Set<Promise<void>>();
  readonly #failure = new AbortController();

  constructor(size: number) {
    this.#size = size;
  }

  /** Aborts when a task has failed, or the pool is disposed of. */
  get signal(): AbortSignal {
    return this.#failure.signal;
  }

  /** Starts the task, and resolves when there is room for another. */
  async add(task: () => Promise<void>): Promise<void> {
    this.signal.throwIfAborted();
    const running: Promise<void> = task()
      .catch((error: unknown) => this.#failure.abort(error))
      .finally(() => this.#running.delete(running));
    this.#running.add(running);
    while (this.#running.size >= this.#size) await Promise.race(this.#running);
    this.signal.throwIfAborted();
  }

  async finish(): Promise<void> {
    await Promise.all(this.#running);
    this.signal.throwIfAborted();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#failure.abort();
    await Promise.all(this.#running);
  }
}
