import fs from "node:fs";
import path from "node:path";
import type { Command } from "commander";
import type { Client } from "../../../src/client/client.ts";
import { isTransient } from "../../../src/client/errors.ts";
import { SetupError } from "../../../src/node/setup-error.ts";
import type { BackupHeader, BackupPage } from "../../../src/protocol/backup.ts";
import type { Reason } from "../../../src/protocol/fields.ts";
import { formatBytes, plural } from "../../../src/protocol/format.ts";
import { checkBackup, readPages, writeBackup } from "../../backup/file.ts";
import { connect } from "../../login.ts";
import { defineCommand, type JsonOption } from "../../parsing/help.ts";
import { plain, print } from "../../terminal/output.ts";
import { ProgressLine, progressBar } from "../../terminal/progress.ts";
import { untilInterrupted } from "../../terminal/signals.ts";

/** Outlasts a deploy or a short outage, since a backup that fails must begin again. */
const PATIENCE_MS = 60_000;
/** Outlasts the rate limit, which the pages may have reached, without making Ctrl-C wait through an outage. */
const CLOSING_PATIENCE_MS = 5000;

export function addBackupCommands(program: Command): void {
  defineCommand(
    program,
    "backup <file>",
    "save the cluster's records, without R2's files or the signing key; for admins",
    "labq backup lab.backup",
  ).action(async (file: string, options: JsonOption) => {
    const saved = await withProgress((show) => backUp(connect(), file, show));
    const size = `${plural(saved.jobs, "job")}, ${formatBytes(saved.bytes)}`;
    print(options, saved, () =>
      [
        `Saved the cluster ${saved.cluster} as of ${saved.createdAt} in ${plain(file)}: ${size}.`,
        "Keep it private. It has neither the files in R2 (code, logs, outputs, datasets) nor LABQ_SIGNING_KEY.",
      ].join("\n"),
    );
  });

  defineCommand(
    program,
    "restore <file>",
    "load a backup into a cluster that has no job, or go on after a stop; for admins",
    "labq restore lab.backup",
  ).action(async (file: string, options: JsonOption) => {
    const restored = await withProgress((show) => restore(connect(), file, show));
    const { cluster, createdAt, jobs, warnings } = restored;
    const lines = [
      `Restored the cluster ${cluster} as of ${createdAt}: ${plural(jobs, "job")}.`,
      ...warnings.map(({ message }) => `- ${message}.`),
    ];
    print(options, restored, () => lines.map(plain).join("\n"));
  });
}

type Show = (line: string) => void;
type Summary = Pick<BackupHeader, "cluster" | "createdAt"> & { jobs: number };

/** Only on a terminal, since cron mails whatever else a backup says. */
async function withProgress<T>(work: (show: Show) => Promise<T>): Promise<T> {
  const progress = new ProgressLine(process.stderr);
  try {
    return await work((line) => process.stderr.isTTY && progress.show(line));
  } finally {
    progress.finish();
  }
}

function jobsIn({ table, rows }: BackupPage): number {
  return table === "jobs" ? rows.length : 0;
}

async function backUp(client: Client, file: string, show: Show): Promise<Summary & { bytes: number }> {
  if (fs.statSync(file, { throwIfNoEntry: false })?.isFile() === false) throw new SetupError(`${file} is not a file`);
  fs.accessSync(path.dirname(file), fs.constants.W_OK);
  const header = await client.call("beginBackup");
  const params = { id: header.id };
  const aborter = new AbortController();
  void untilInterrupted().then(() => aborter.abort(new SetupError("interrupted, so no backup was saved")));
  const reader = client.with({ patienceMs: PATIENCE_MS, signal: aborter.signal });
  let jobs = 0;
  async function* pages(): AsyncGenerator<BackupPage> {
    for (let cursor: string | null | undefined; cursor !== null; ) {
      const answer = await reader.call("readBackupPage", { params, query: { cursor } });
      jobs += jobsIn(answer.page);
      show(`${plural(answer.page.number + 1, "page")}, ${plural(jobs, "job")}`);
      yield answer.page;
      cursor = answer.cursor;
    }
  }
  try {
    await writeBackup(file, header, pages());
  } catch (error) {
    throw aborter.signal.reason ?? error;
  } finally {
    // If this fails, the backup lapses by itself.
    await client
      .with({ patienceMs: CLOSING_PATIENCE_MS })
      .call("endBackup", { params })
      .catch(() => {});
  }
  return { cluster: header.cluster, createdAt: header.createdAt, jobs, bytes: fs.statSync(file).size };
}

async function restore(client: Client, file: string, show: Show): Promise<Summary & { warnings: Reason[] }> {
  if (!fs.existsSync(file)) throw new SetupError(`cannot read ${file}: there is no such file`);
  if (!fs.statSync(file).isFile()) throw new SetupError(`${file} is not a file; a restore reads its backup twice`);
  show("checking the file");
  const { header, pages } = await checkBackup(file);
  const params = { id: header.id };
  let { nextPage } = await client.call("beginRestore", { body: header });
  const writer = client.with({ patienceMs: PATIENCE_MS });
  let jobs = 0;
  try {
    for await (const page of readPages(file, header)) {
      jobs += jobsIn(page);
      if (page.number === nextPage) ({ nextPage } = await writer.call("restorePage", { params, body: page }));
      show(`${progressBar(nextPage, pages)} ${nextPage} of ${plural(pages, "page")}`);
    }
    show("looking for the files in R2");
    for (;;) {
      const { isDone, warnings } = await writer.call("finishRestore", { params });
      if (isDone) return { cluster: header.cluster, createdAt: header.createdAt, jobs, warnings };
    }
  } catch (error) {
    if (!isTransient(error)) throw error;
    const stop = `The restore stopped after ${nextPage} of ${plural(pages, "page")}; the same command goes on from there`;
    throw new SetupError(`${error.message}. ${stop}`);
  }
}
