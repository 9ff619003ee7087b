import type { Command } from "commander";
import { SetupError } from "../../../src/node/setup-error.ts";
import { RANK_OPTION, resolveJob } from "../../jobs/references.ts";
import { connect } from "../../login.ts";
import { examples } from "../../parsing/help.ts";

const IN_JOB = /^(\d+|last):(.*)$/is;

export function addCopyCommand(program: Command): void {
  program
    .command("cp <source> <destination>")
    .description("copy a file or a folder out of a running job or into it; JOB:PATH starts at the job's folder")
    .option(...RANK_OPTION)
    .addHelpText(
      "after",
      examples("labq cp 12:runs/latest.pt .", "labq cp fixed.py last:src/", "labq cp 12:. everything"),
    )
    .action(copy);
}

async function copy(source: string, destination: string, { rank }: { rank: number }): Promise<void> {
  const [from, to] = [IN_JOB.exec(source), IN_JOB.exec(destination)];
  if (!from === !to)
    throw new SetupError("give one of the two paths as JOB:PATH, such as 12:model.pt, and the other on this machine");
  const [, reference = "", path = ""] = from ?? to ?? [];
  const client = connect();
  const remote = { jobId: await resolveJob(client, reference), rank, path: path || "." };
  const { download, upload } = await import("../../enter/copy.ts");
  await (from ? download(client, remote, destination) : upload(client, source, remote));
}
