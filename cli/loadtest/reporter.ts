import type { Client } from "../../src/client/client.ts";
import { formatDuration } from "../../src/protocol/format.ts";
import type { JsonOption } from "../parsing/help.ts";
import { describeCounts } from "../terminal/describe.ts";
import { print } from "../terminal/output.ts";
import { table } from "../terminal/table.ts";
import { type Share, ShareMeter, type Tally } from "./tally.ts";

const SUMMARY_INTERVAL_MS = 5000;
const SHARE_INTERVAL_MS = 1000;

/** Prints a load test's progress and results. */
export class Reporter {
  readonly #client: Client;
  readonly #tally: Tally;
  readonly #queues: Set<string>;
  readonly #options: JsonOption;
  readonly #meter = new ShareMeter();
  #timers: NodeJS.Timeout[] = [];
  #beganMs = 0;
  #endedMs: number | undefined;

  constructor(client: Client, tally: Tally, queues: Set<string>, options: JsonOption) {
    this.#client = client;
    this.#tally = tally;
    this.#queues = queues;
    this.#options = options;
  }

  start(isWatched: boolean): void {
    this.#beganMs = performance.now();
    if (!isWatched) return;
    const sampleShares = async () =>
      this.#meter.sample((await this.#client.call("listQueues")).queues.filter(({ name }) => this.#queues.has(name)));
    this.#timers = [
      setInterval(() => print(this.#options, this.#summary(), () => this.#line()), SUMMARY_INTERVAL_MS),
      // A failed sample is skipped.
      setInterval(() => sampleShares().catch(() => {}), SHARE_INTERVAL_MS),
    ];
  }

  stop(): void {
    this.#endedMs = performance.now();
    this.#timers.forEach(clearInterval);
  }

  printFinal(isCutShort: boolean): void {
    const shares = this.#meter.shares();
    print(this.#options, { ...this.#summary(), isCutShort, shares }, () =>
      [this.#line(), ...(shares.length > 0 ? [shareTable(shares)] : [])].join("\n"),
    );
  }

  #summary() {
    const { submitted, refused, counts } = this.#tally;
    return {
      seconds: Math.round((this.#endedMs ?? performance.now()) - this.#beganMs) / 1000,
      submitted,
      refused,
      ...counts,
    };
  }

  #line(): string {
    const { seconds, submitted, refused } = this.#summary();
    return `${formatDuration(seconds)}: ${submitted} submitted${refused > 0 ? `, ${refused} refused` : ""}; ${describeCounts(this.#tally.counts)}`;
  }
}

function shareTable(shares: Share[]): string {
  const percent = (fraction: number) => `${(fraction * 100).toFixed(1)}%`;
  return table([
    ["QUEUE", "HELD", "DUE BY WEIGHT"],
    ...shares.map(({ queue, held, due }) => [queue, percent(held), percent(due)]),
  ]);
}
