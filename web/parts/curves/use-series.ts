import { useState } from "preact/hooks";
import { sleep } from "../../../src/client/backoff.ts";
import type { Client } from "../../../src/client/client.ts";
import type { JobView } from "../../../src/protocol/job.ts";
import { useLive } from "../../use-live.ts";
import { Series } from "./series.ts";

/** A series can only be read whole. So on a busy cluster a long one is read again less often: 6 MB, once a minute. */
const REREAD_BYTES_PER_MS = 100;

/** One job's series, which is read again only when the job's last values have changed. */
class SeriesCopy {
  series: Series | undefined;
  #stamp = "";
  #wanted = "";
  #restsUntilMs = 0;
  #update = Promise.resolve();

  catchUp(client: Client, job: JobView): Promise<void> {
    this.#wanted = stampOf(job);
    const read = async () => {
      if (this.#stamp !== this.#wanted) await sleep(Math.max(0, this.#restsUntilMs - performance.now()));
      const stamp = this.#wanted;
      if (this.#stamp === stamp) return;
      const bytes = await client.readMetrics({ params: { id: job.id }, query: {} });
      this.series = new Series(new TextDecoder().decode(bytes));
      this.#stamp = stamp;
      this.#restsUntilMs = performance.now() + bytes.length / REREAD_BYTES_PER_MS;
    };
    this.#update = this.#update.then(read, read);
    return this.#update;
  }
}

/** In the order of the jobs. A series that is being read again stays as it was meanwhile. */
export function useSeries(jobs: JobView[]): { all: (Series | undefined)[]; error?: string } {
  const [copies] = useState(() => new Map<number, SeriesCopy>());
  const [, redraw] = useState({});
  for (const id of copies.keys()) if (!jobs.some((job) => job.id === id)) copies.delete(id);
  const catchUp = async (client: Client, job: JobView) => {
    const copy = copies.get(job.id) ?? new SeriesCopy();
    copies.set(job.id, copy);
    await copy.catchUp(client, job);
    redraw({});
  };
  const { error } = useLive(
    jobs.map(stampOf).join(),
    (client) => Promise.all(jobs.map((job) => catchUp(client, job))),
    {
      isFixed: true,
    },
  );
  return { all: jobs.map(({ id }) => copies.get(id)?.series), error };
}

function stampOf({ id, attempt, finishedAt, metrics }: JobView): string {
  return JSON.stringify([id, attempt, finishedAt, metrics]);
}
