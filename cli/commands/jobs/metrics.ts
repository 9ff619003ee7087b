import type { Command } from "commander";
import { resolveJob } from "../../jobs/references.ts";
import { connect } from "../../login.ts";
import { defineCommand } from "../../parsing/help.ts";
import { parseCount } from "../../parsing/units.ts";
import { plain, writeBytes } from "../../terminal/output.ts";

export function addMetricsCommand(program: Command): void {
  defineCommand(
    program,
    "metrics <job>",
    "print a job's whole series of metrics, as JSON Lines",
    "labq metrics last > series.jsonl",
  )
    .option("--attempt <number>", "only this attempt's, and none of a job that it resumes", parseCount)
    .action(async (reference: string, { attempt }: { attempt?: number }) => {
      const client = connect();
      const params = { id: await resolveJob(client, reference) };
      const series = await client.readMetrics({ params, query: { attempt } });
      if (!process.stdout.isTTY) return writeBytes(series);
      await writeBytes(Buffer.from(Buffer.from(series).toString().split("\n").map(plain).join("\n")));
    });
}
