import { type Command, Option } from "commander";
import type { Client } from "../../../src/client/client.ts";
import { LOCATION_HINTS } from "../../../src/protocol/endpoints/clusters.ts";
import type { AnswerOf } from "../../../src/protocol/endpoints.ts";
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
      const rows = answer.clusters.map(({ name, locationHint, createdAt }) => [
        name,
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
}

function showToken({ url }: Client, created: AnswerOf<"createCluster">, options: JsonOption): void {
  print(options, created, () => created.token);
  if (options.json) return;
  say(`this token is shown only now. The admin of ${created.name} signs in with:`);
  say(`  labq login ${url} ${created.token}`);
}
