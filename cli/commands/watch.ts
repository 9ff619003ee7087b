import type { Command } from "commander";
import { watchJobSet } from "../../src/client/watch.ts";
import type { Counts } from "../../src/protocol/queue.ts";
import { describeCounts, progressOf } from "../describe.ts";
import { sayOutage } from "../follow.ts";
import { defineCommand, type JsonOption } from "../help.ts";
import { connect } from "../login.ts";
import { print, shorten } from "../output.ts";
import { resolveJobSet } from "../references.ts";
import { parseCount } from "../units.ts";

const BAR_WIDTH = 24;

export function addWatchCommand(program: Command): void {
  defineCommand(
    program,
    "watch <set>",
    "show a job set's progress until it ends; exit 1 unless all of it succeeded",
    "labq watch sweep-1a2b3c",
    "labq watch vision/ablation --json --after 0",
  )
    .option("--queue <name>", "the set's queue, if several have one of that name")
    .option("--after <seq>", "with --json, print the events after this one first", parseCount)
    .action(watch);
}

async function watch(reference: string, options: JsonOption & { queue?: string; after?: number }): Promise<void> {
  const client = connect();
  const params = await resolveJobSet(client, reference, options.queue);
  const after = options.after ?? (await client.call("getJobSet", { params })).lastSeq;
  const display = new ProgressLine();
  for await (const page of watchJobSet(client, params, after, sayOutage)) {
    const { ended, total } = progressOf(page.counts);
    const isOver = ended === total && (page.events.at(-1)?.seq ?? page.lastSeq) >= page.lastSeq;
    if (options.json) print(options, page, () => "");
    else display.show(page.counts, isOver);
    if (!isOver) continue;
    process.exitCode = page.counts.succeeded === total ? 0 : 1;
    return;
  }
}

/** One line that redraws itself on a terminal. Elsewhere, a new line at most once a second. */
class ProgressLine {
  #timer: NodeJS.Timeout | undefined;
  #latest = "";
  #drawn = "";

  show(counts: Counts, isLast: boolean): void {
    const { ended, total } = progressOf(counts);
    const filled = Math.floor((BAR_WIDTH * ended) / Math.max(1, total));
    this.#latest = `[${"#".repeat(filled).padEnd(BAR_WIDTH, ".")}] ${ended}/${total}  ${describeCounts(counts)}`;
    if (isLast || !this.#timer) this.#draw();
    if (isLast && process.stdout.isTTY) process.stdout.write("\n");
    this.#timer ??= setInterval(() => this.#draw(), process.stdout.isTTY ? 100 : 1000);
  }

  #draw(): void {
    if (this.#latest === this.#drawn) return;
    this.#drawn = this.#latest;
    process.stdout.write(
      process.stdout.isTTY
        ? `\r\x1b[K${shorten(this.#latest, (process.stdout.columns || 80) - 1)}`
        : `${this.#latest}\n`,
    );
  }
}
