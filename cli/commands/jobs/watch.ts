import type { Command } from "commander";
import { watchJobSet } from "../../../src/client/watch.ts";
import { progressOf } from "../../../src/protocol/job-states.ts";
import { sayOutage } from "../../jobs/follow.ts";
import { resolveJobSet } from "../../jobs/references.ts";
import { connect } from "../../login.ts";
import { defineCommand, type JsonOption } from "../../parsing/help.ts";
import { parseCount } from "../../parsing/units.ts";
import { describeCounts } from "../../terminal/describe.ts";
import { print } from "../../terminal/output.ts";
import { ProgressLine, progressBar } from "../../terminal/progress.ts";

export function addWatchCommand(program: Command): void {
  defineCommand(
    program,
    "watch <job-set>",
    "show a job set's progress until it ends; exit 1 unless every job succeeded",
    "labq watch last",
    "labq watch vision/ablation --json --after-seq 0",
  )
    .option(
      "--after-seq <number>",
      "with --json, first print the past events that follow this sequence number",
      parseCount,
    )
    .action(watch);
}

async function watch(reference: string, options: JsonOption & { afterSeq?: number }): Promise<void> {
  const client = connect();
  const params = await resolveJobSet(client, reference);
  const after = options.afterSeq ?? (await client.call("getJobSet", { params })).lastSeq;
  const display = new ProgressLine(process.stdout);
  for await (const page of watchJobSet(client, params, after, sayOutage)) {
    const { ended, total } = progressOf(page.counts);
    const isOver = ended === total && (page.events.at(-1)?.seq ?? page.lastSeq) >= page.lastSeq;
    if (options.json) print(options, page, () => "");
    else display.show(`${progressBar(ended, total)} ${ended}/${total}  ${describeCounts(page.counts)}`);
    if (!isOver) continue;
    display.finish();
    process.exitCode = page.counts.succeeded === total ? 0 : 1;
    return;
  }
}
