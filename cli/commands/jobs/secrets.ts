import type { Command } from "commander";
import { connect } from "../../login.ts";
import { defineCommand, examples, type JsonOption } from "../../parsing/help.ts";
import { print } from "../../terminal/output.ts";
import { readHidden } from "../../terminal/prompt.ts";
import { table } from "../../terminal/table.ts";

export function addSecretCommands(program: Command): void {
  const secret = program
    .command("secret")
    .description("store secrets for your jobs")
    .addHelpText("after", examples("labq secret set HF_TOKEN", "labq run --secret HF_TOKEN -- python train.py"));
  defineCommand(
    secret,
    "set <name>",
    "store a secret; its value is asked for, or read from standard input",
    "labq secret set HF_TOKEN",
    "labq secret set SSH_KEY < key.pem",
  ).action(async (name: string, options: JsonOption) => {
    const client = connect();
    print(
      options,
      await client.call("putSecret", { params: { name }, body: { value: await readHidden(name) } }),
      () => `${name} is stored; give it to a job with --secret ${name}`,
    );
  });
  defineCommand(secret, "list", "list the names of your secrets", "labq secret list")
    .alias("ls")
    .action(async (options: JsonOption) => {
      const answer = await connect().call("listSecrets");
      print(options, answer, () =>
        table([["NAME", "SET"], ...answer.secrets.map(({ name, updatedAt }) => [name, updatedAt.slice(0, 10)])]),
      );
    });
  defineCommand(secret, "remove <name>", "remove a secret", "labq secret remove HF_TOKEN").action(
    async (name: string, options: JsonOption) =>
      print(options, await connect().call("removeSecret", { params: { name } }), () => `${name} is removed`),
  );
}
