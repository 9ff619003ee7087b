import { type Command, Option } from "commander";
import { createClient } from "../../../src/node/network.ts";
import { ROLES, type Role } from "../../../src/protocol/access.ts";
import { installLines } from "../../../src/protocol/version.ts";
import { connect, parseToken, parseUrl, saveLogin } from "../../login.ts";
import { defineCommand, examples, type JsonOption } from "../../parsing/help.ts";
import { parseSeconds } from "../../parsing/units.ts";
import { plain, print, say } from "../../terminal/output.ts";
import { readHidden } from "../../terminal/prompt.ts";
import { table } from "../../terminal/table.ts";

export function addAccessCommands(program: Command): void {
  defineCommand(
    program,
    "login <url> [token]",
    "check a token and save it; a token that is not given is read from standard input",
    "labq login https://labq.example.workers.dev TOKEN",
  ).action(login);

  const token = program
    .command("token")
    .description("make, list and revoke tokens")
    .addHelpText("after", examples("labq token create ana", 'labq token create "rack 2" --role agent'));
  defineCommand(
    token,
    "create <name>",
    "make a token for the person of that name, or with --role agent for machines to join with",
    "labq token create ana --expires-in 90d",
    'labq token create "rack 2" --role agent',
  )
    .addOption(new Option("--role <role>", "what the token may do").choices(ROLES).default("user"))
    .option("--expires-in <time>", "such as 90d (default: never)", parseSeconds)
    .action(async (name: string, options: JsonOption & { role: Role; expiresIn?: number }) => {
      const client = connect();
      const created = await client.call("createToken", {
        body: { name, role: options.role, expiresInSeconds: options.expiresIn },
      });
      print(options, created, () => created.token);
      const use =
        options.role === "agent"
          ? `LABQ_URL=${client.url} LABQ_TOKEN=${created.token} labq agent`
          : `labq login ${client.url} ${created.token}`;
      if (options.json) return;
      say("this token is shown only now. To use it:");
      // With no prefix, so that the lines can be pasted.
      process.stderr.write(`\n  ${installLines(client.url).node}\n  ${use}\n\n`);
      if (options.role === "agent")
        say('"labq agent install" in place of "labq agent" sets the agent up to run at every boot');
    });
  defineCommand(token, "list", "list tokens", "labq token list")
    .alias("ls")
    .action(async (options: JsonOption) => {
      const answer = await connect().call("listTokens");
      const rows = answer.tokens.map(({ id, role, createdAt, expiresAt, name }) => [
        id,
        role,
        createdAt.slice(0, 10),
        expiresAt?.slice(0, 10),
        name,
      ]);
      print(options, answer, () => table([["ID", "ROLE", "MADE", "EXPIRES", "NAME"], ...rows]));
    });
  defineCommand(
    token,
    "revoke <id>",
    "revoke a token at once; workers that joined with it stay",
    "labq token revoke 3f9c2a7d41e0b865",
  ).action(async (id: string, options: JsonOption) =>
    print(options, await connect().call("revokeToken", { params: { id } }), () => `token ${id} is revoked`),
  );
}

async function login(givenUrl: string, givenToken: string | undefined, options: JsonOption): Promise<void> {
  const url = parseUrl(givenUrl);
  const token = parseToken(givenToken ?? (await readHidden("Token")));
  const caller = await createClient(url, token).with({ patienceMs: 2000 }).call("getCaller");
  const file = saveLogin({ url, token });
  print(options, { url, ...caller }, () =>
    plain(`Signed in to ${url} as ${caller.name} (${caller.role}); saved in ${file}`),
  );
  if (!options.json && caller.role !== "agent") say(`for Python and notebooks: ${installLines(url).python}`);
  if (process.env.LABQ_URL || process.env.LABQ_TOKEN)
    say("LABQ_URL or LABQ_TOKEN is set, and overrides the saved login");
}
