import type { Command } from "commander";
import { fetchJobs } from "../../jobs/pages.ts";
import { connect } from "../../login.ts";
import { defineCommand } from "../../parsing/help.ts";
import { writeBytes } from "../../terminal/output.ts";

export function addExportCommand(program: Command): void {
  defineCommand(
    program,
    "export",
    "print every job there has been, archived ones too, as JSON Lines; for admins",
    "labq export > history.jsonl",
  ).action(async () => {
    const client = connect();
    // The history has only what is stored, and a listing asks the workers for their jobs' metrics.
    const running = await fetchJobs(client, { state: "running" }, Number.POSITIVE_INFINITY);
    const fresh = new Map(
      running.map(({ id, metrics, metricsSkippedLines, metricsWarnings }) => [
        id,
        { metrics, metricsSkippedLines, metricsWarnings },
      ]),
    );
    // A job that is archived or retried while we read can appear on two pages.
    const seen = new Set<number>();
    for (let cursor: string | null | undefined; cursor !== null; ) {
      const page = await client.call("readHistory", { query: { cursor } });
      const jobs = page.jobs.filter(({ id }) => !seen.has(id) && seen.add(id));
      for (const job of jobs) if (job.state === "running") Object.assign(job, fresh.get(job.id));
      await writeBytes(Buffer.from(jobs.map((job) => `${JSON.stringify(job)}\n`).join("")));
      cursor = page.cursor;
    }
  });
}
