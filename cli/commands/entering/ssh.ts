import fs from "node:fs";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import type { Command } from "commander";
import { SetupError } from "../../../src/node/setup-error.ts";
import { Visit } from "../../../src/node/visit.ts";
import { configOf, defaultSshDir, publicKeyIn, saveHost } from "../../enter/ssh-files.ts";
import { resolveJob } from "../../jobs/references.ts";
import { connect } from "../../login.ts";
import { examples } from "../../parsing/help.ts";
import { sayLines } from "../../terminal/output.ts";
import { enter } from "./enter.ts";

/** What sshd logs when all is well. */
const ROUTINE =
  /^(Accepted |Received disconnect|Disconnected |Connection (closed|reset)|Attempt to write login records|syslogin_)/;

export function addSshCommands(program: Command): void {
  program
    .command("ssh-config")
    .description("print an OpenSSH configuration under which ssh, scp, rsync and editors reach the host labq-JOB")
    .addHelpText("after", examples("labq ssh-config >> ~/.ssh/config", "ssh labq-12", "rsync -a labq-last:runs/ runs/"))
    .action(() => {
      const dir = defaultSshDir();
      publicKeyIn(dir);
      console.log(`\n${configOf(dir, [process.execPath, fs.realpathSync(process.argv[1] ?? "")])}`);
    });
  program
    .command("ssh-proxy <host>", { hidden: true })
    .description("carry ssh's connection to a job, for the configuration that ssh-config prints")
    .requiredOption("--dir <dir>", "where the keys are")
    .option("--prepare", "only note the job's Unix user and host key")
    .action((host: string, { dir, prepare }: { dir: string; prepare?: boolean }) =>
      // ssh goes on to the connection itself, which then says what is wrong.
      prepare ? prepareHost(host, dir).catch(() => {}) : proxy(host, dir),
    );
}

function parseHost(host: string): { reference: string; rank: number } {
  const [, reference, rank = 0] = /^labq-(\d+|last)(?:\.(\d+))?$/.exec(host) ?? [];
  if (!reference) throw new SetupError(`${host} names no job; the forms are labq-12, labq-12.RANK and labq-last`);
  return { reference, rank: Number(rank) };
}

async function prepareHost(host: string, dir: string): Promise<void> {
  const { reference, rank } = parseHost(host);
  const client = connect();
  const stdout = new PassThrough();
  const answer = text(stdout);
  const jobId = await resolveJob(client, reference);
  await new Visit(client, { jobId, rank, kind: "sshKey", request: {}, stdout, stderr: sayLines() }).run();
  stdout.end();
  saveHost(dir, host, await answer);
}

function proxy(host: string, dir: string): Promise<void> {
  const { reference, rank } = parseHost(host);
  return enter(connect(), reference, {
    ...{ rank, kind: "ssh", request: { publicKey: publicKeyIn(dir) }, usesTerminal: false },
    stderr: sayLines((line) => !ROUTINE.test(line)),
    // ssh itself notices if bytes were lost.
    outlivesRestart: () => true,
  });
}
