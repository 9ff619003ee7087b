import { type Command, Option } from "commander";
import { SetupError } from "../../../src/node/setup-error.ts";
import { WEBHOOK_FORMATS, type WebhookFormat, type WebhookView } from "../../../src/protocol/webhooks.ts";
import { connect } from "../../login.ts";
import { defineCommand, examples, type JsonOption } from "../../parsing/help.ts";
import { print } from "../../terminal/output.ts";
import { readHidden } from "../../terminal/prompt.ts";
import { table } from "../../terminal/table.ts";

const NAME_OF_FORMAT = {
  slack: "Slack's format",
  discord: "Discord's format",
  ntfy: "ntfy's format",
  json: "plain JSON",
};

export function addNotifyCommands(program: Command): void {
  const notify = program
    .command("notify")
    .description("hear of your jobs in Slack, Discord, ntfy or any webhook")
    .addHelpText("after", examples("labq notify set", "labq notify test", "labq submit --notify -- python train.py"));
  defineCommand(
    notify,
    "set [url]",
    "store your webhook's URL; unless given, it is asked for, or read from standard input",
    "labq notify set",
    "labq notify set --format ntfy < url.txt",
  )
    .addOption(new Option("--format <name>", "the body to post (default: told from the URL)").choices(WEBHOOK_FORMATS))
    .action(set);
  defineCommand(notify, "test", "post a message now, and say whether it was accepted", "labq notify test").action(test);
  defineCommand(notify, "show", "show whether you have a webhook, and when it last failed", "labq notify show").action(
    async (options: JsonOption) => {
      const webhook = await connect().call("getWebhook");
      print(options, webhook, () => describe(webhook));
    },
  );
  defineCommand(notify, "remove", "remove your webhook", "labq notify remove").action(async (options: JsonOption) =>
    print(options, await connect().call("removeWebhook"), () => "your webhook is removed"),
  );
}

async function set(given: string | undefined, options: JsonOption & { format?: WebhookFormat }): Promise<void> {
  const client = connect();
  const body = { url: given ?? (await readHidden("URL")), format: options.format };
  const webhook = await client.call("putWebhook", { body });
  const { format = "json" } = webhook;
  const hint = format === "json" && !options.format ? " (--format chooses another, such as for your own ntfy)" : "";
  print(
    options,
    webhook,
    () => `your webhook is stored, and gets ${NAME_OF_FORMAT[format]}${hint}; try it with: labq notify test`,
  );
}

async function test(options: JsonOption): Promise<void> {
  const answer = await connect().call("testWebhook");
  print(options, answer, () => (answer.isAccepted ? "your webhook accepted the message" : ""));
  if (!answer.isAccepted) throw new SetupError(`your webhook did not accept the message: ${answer.failure}`);
}

function describe({ format, updatedAt = "", lastDeliveredAt, lastFailure, waitingNotices }: WebhookView): string {
  if (!format) return "you have no webhook; set one with: labq notify set";
  return table([
    ["format", format],
    ["set", updatedAt],
    ["last delivered", lastDeliveredAt ?? "never"],
    ["last failed", lastFailure ? `${lastFailure.at}: ${lastFailure.message}` : "never"],
    ["waiting", `${waitingNotices}`],
  ]);
}
