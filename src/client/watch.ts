// Following a job or a job set over a socket. A dropped socket is reconnected.
import type { RequestOf } from "../protocol/endpoints.ts";
import type { JobView } from "../protocol/job.ts";
import type { EventPage } from "../protocol/queue.ts";
import { Backoff, sleep } from "./backoff.ts";
import { Channel } from "./channel.ts";
import type { Client } from "./client.ts";
import { isTransient } from "./errors.ts";
import type { SocketListener } from "./transport.ts";

/** Called at the start of each outage, and again if its cause changes. */
export type OnOutage = (message: string) => void;

async function* messagesOf<T>(
  connect: (listener: SocketListener) => Promise<void>,
  onOutage?: OnOutage,
): AsyncGenerator<T, never> {
  const backoff = new Backoff();
  let outageCode: string | undefined;
  for (;;) {
    let channel: Channel | undefined;
    let retryAfterMs = 0;
    try {
      channel = await Channel.open(connect);
      for (let message = await channel.next(); message !== null; message = await channel.next()) {
        outageCode = undefined;
        backoff.reset();
        if (typeof message === "string") yield JSON.parse(message) as T;
      }
    } catch (error) {
      if (!isTransient(error)) throw error;
      if (outageCode !== error.code) onOutage?.(error.message);
      outageCode = error.code;
      retryAfterMs = error.retryAfterMs;
    } finally {
      channel?.close();
    }
    await sleep(retryAfterMs + backoff.nextMs());
  }
}

/** A job's views, in order, for waiting on one thing after another over the same socket. */
export class JobWatch {
  readonly id: number;
  readonly #views: AsyncGenerator<JobView, never>;
  #latest: JobView | undefined;

  constructor(client: Client, id: number, onOutage?: OnOutage) {
    this.id = id;
    this.#views = messagesOf<JobView>(
      (listener) => client.connect("watchJob", { params: { id }, query: {} }, listener),
      onOutage,
    );
  }

  /** Resolves with the first view that satisfies `isAwaited`, from the last one that it resolved with. */
  async until(isAwaited: (job: JobView) => boolean): Promise<JobView> {
    while (!this.#latest || !isAwaited(this.#latest)) this.#latest = (await this.#views.next()).value;
    return this.#latest;
  }

  async close(): Promise<void> {
    await this.#views.return(undefined as never);
  }
}

/** Resolves with the first view of the job that satisfies `isAwaited`. */
export function waitForJob(
  client: Client,
  id: number,
  isAwaited: (job: JobView) => boolean,
  onOutage?: OnOutage,
): Promise<JobView> {
  const watch = new JobWatch(client, id, onOutage);
  return watch.until(isAwaited).finally(() => watch.close());
}

/** Every event after `afterSeq`, once and in order. The first page may be empty, and gives the counts. */
export async function* watchJobSet(
  client: Client,
  params: RequestOf<"listEvents">["params"],
  afterSeq: number,
  onOutage?: OnOutage,
): AsyncGenerator<EventPage> {
  let after = afterSeq;
  const pages = messagesOf<EventPage>(
    (listener) => client.connect("listEvents", { params, query: { after } }, listener),
    onOutage,
  );
  for await (const page of pages) {
    after = page.events.at(-1)?.seq ?? after;
    yield page;
  }
}
