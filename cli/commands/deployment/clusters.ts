import { createInterface } from "node:readline/promises";
import { type Command, Option } from "commander";
import type { Client } from "../../../src/client/client.ts";
import { SetupError } from "../../../src/node/setup-error.ts";
import { LOCATION_HINTS } from "../../../src/protocol/endpoints/clusters.ts";
import type { AnswerOf } from "../../../src/protocol/endpoints.ts";
import { plural } from "../../../src/protocol/format.ts";
import { connect } from "../../login.ts";
import { defineCommand, examples, type JsonOption } from "../../parsing/help.ts";
import { print, say } from "../../terminal/output.ts";
import { table } from "../../terminal/table.ts";

export function addClusterCommands(program: Command): void {
  const cluster = program
    .command("cluster")
    .description("host more labs on this deployment; needs LABQ_ADMIN_TOKEN as the token")
    .addHelpText("after", examples("labq cluster create physics"));

  defineCommand(
    cluster,
    "create <name>",
    "make a cluster, and print its first admin token",
    "labq cluster create physics --location-hint weur",
  )
    .addOption(new Option("--location-hint <region>", "where to run it (default: near you)").choices(LOCATION_HINTS))
    .action(async (name: string, options: JsonOption & { locationHint?: (typeof LOCATION_HINTS)[number] }) => {
      const client = connect();
      showToken(
        client,
        await client.call("createCluster", { body: { name, locationHint: options.locationHint } }),
        options,
      );
    });

  defineCommand(cluster, "list", "list clusters", "labq cluster list")
    .alias("ls")
    .action(async (options: JsonOption) => {
      const answer = await connect().call("listClusters");
      const rows = answer.clusters.map(({ name, locationHint, createdAt, isBeingRemoved }) => [
        isBeingRemoved ? `${name} (being removed)` : name,
        locationHint,
        createdAt?.slice(0, 10),
      ]);
      print(options, answer, () => table([["CLUSTER", "LOCATION HINT", "MADE"], ...rows]));
    });

  defineCommand(cluster, "token <name>", "make another admin token for a cluster", "labq cluster token physics").action(
    async (name: string, options: JsonOption) => {
      const client = connect();
      showToken(client, await client.call("createClusterToken", { params: { name } }), options);
    },
  );

  defineCommand(
    cluster,
    "remove <name>",
    "delete a cluster for good, with its jobs, people, logs, outputs and datasets",
    "labq cluster remove physics",
  )
    .option("--confirm <name>", "the cluster's name again, in place of the question")
    .action(async (name: string, options: JsonOption & { confirm?: string }) => {
      const client = connect();
      const query = { confirm: options.confirm ?? (await askToConfirm(name)) };
      let deletedFiles = 0;
      for (let isDone = false; !isDone; ) {
        const step = await client.call("removeCluster", { params: { name }, query });
        deletedFiles += step.deletedFiles;
        isDone = step.isDone;
        if (!isDone) say(`${plural(deletedFiles, "file")} deleted so far`);
      }
      print(
        options,
        { name, deletedFiles },
        () => `The cluster ${name} is gone; ${plural(deletedFiles, "file")} deleted.`,
      );
    });
}

async function askToConfirm(name: string): Promise<string> {
  const warning = `this deletes the cluster ${name} for good, with its records and files, and stops its jobs`;
  if (!process.stdin.isTTY) throw new SetupError(`${warning}; to go ahead, add --confirm ${name}`);
  say(warning);
  const reader = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await reader.question("Type its name to go ahead: ").catch(() => "");
  reader.close();
  if (answer.trim() !== name) throw new SetupError("that is not its name, so nothing was removed");
  return name;
}

function showToken({ url }: Client, created: AnswerOf<"createCluster">, options: JsonOption): void {
  print(options, created, () => created.token);
  if (options.json) return;
  say(`this token is shown only now. The admin of ${created.name} signs in with:`);
  say(`  labq login ${url} ${created.token}`);
}
