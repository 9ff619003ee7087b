import { type Command, Option } from "commander";
import { SetupError } from "../../../src/node/setup-error.ts";
import { ROLES, type Role, type UserView } from "../../../src/protocol/access.ts";
import { endpoints } from "../../../src/protocol/endpoints.ts";
import { formatMemory, plural } from "../../../src/protocol/format.ts";
import { MIB_PER_GB } from "../../../src/protocol/limits.ts";
import { validate } from "../../../src/protocol/validate.ts";
import { installLines } from "../../../src/protocol/version.ts";
import { connect } from "../../login.ts";
import { defineCommand, examples, type JsonOption } from "../../parsing/help.ts";
import { orNone, parseCount, parseGigabytes, parseSeconds } from "../../parsing/units.ts";
import { print, say } from "../../terminal/output.ts";
import { table } from "../../terminal/table.ts";

const UNIX_USER = [
  "--unix-user <account>",
  "their account on workers that run with --run-as owner; `none` forgets it",
] as const;

export function addUserCommands(program: Command): void {
  const user = program
    .command("user")
    .description("add, list, change and remove people")
    .addHelpText("after", examples("labq user add ana"));
  defineCommand(
    user,
    "add <name>",
    "add a person, and print the command that installs labq and signs them in",
    "labq user add ana --unix-user ana --expires-in 365d",
  )
    .addOption(
      new Option("--role <role>", "what they may do").choices(ROLES.filter((role) => role !== "agent")).default("user"),
    )
    .option(...UNIX_USER)
    .option("--expires-in <time>", "how long their token lasts (default: never)", parseSeconds)
    .action(add);
  defineCommand(
    user,
    "set <name>",
    "record a person's Unix account, or their limit on data",
    "labq user set ana --unix-user ana",
    "labq user set ana --data-limit 500GB",
  )
    .option(...UNIX_USER)
    .option(
      "--data-limit <size>",
      "what their datasets may take; `none` returns to the cluster's setting",
      orNone(parseGigabytes),
    )
    .action(async (name: string, options: JsonOption & { unixUser?: string; dataLimit?: number | "none" }) => {
      const { unixUser, dataLimit } = options;
      if (unixUser === undefined && dataLimit === undefined) throw new SetupError("give --unix-user or --data-limit");
      const client = connect();
      // putUser creates a person who does not exist, so a mistyped name must be caught first.
      if (!(await client.call("listUsers")).users.some((each) => each.name === name))
        throw new SetupError(`there is no person ${name}; add them with "labq user add ${name}"`);
      const person = await client.call("putUser", {
        params: { name },
        body: { unixUser: unixUser === "none" ? null : unixUser, dataLimitGb: dataLimit === "none" ? null : dataLimit },
      });
      print(options, person, () => peopleTable([person]));
    });
  defineCommand(user, "list", "list people", "labq user list")
    .alias("ls")
    .action(async (options: JsonOption) => {
      const answer = await connect().call("listUsers");
      print(options, answer, () => peopleTable(answer.users));
    });
  defineCommand(
    user,
    "remove <name>",
    "remove a person: revoke their tokens, delete their secrets and cancel their jobs",
    "labq user remove ana",
  )
    .option("--keep-jobs", "let their jobs run; waiting ones that need a secret will fail")
    .action(async (name: string, options: JsonOption & { keepJobs?: boolean }) => {
      const answer = await connect().call("removeUser", {
        params: { name },
        query: { jobs: options.keepJobs ? "keep" : "cancel" },
      });
      print(
        options,
        answer,
        () =>
          `${name} is removed, with ${plural(answer.revokedTokens.length, "token")}; their jobs are ${options.keepJobs ? "kept" : "cancelled"}`,
      );
    });

  defineCommand(program, "audit", "what admins have done, newest first", "labq audit --limit 20")
    .option("--limit <count>", "the most entries to print", parseCount, 50)
    .action(async (options: JsonOption & { limit: number }) => {
      const answer = await connect().call("listAudit", { query: { limit: options.limit } });
      const rows = answer.entries.map(({ at, who, action, details }) => [at, who, action, JSON.stringify(details)]);
      print(options, answer, () => table([["WHEN", "WHO", "WHAT", "DETAILS"], ...rows]));
    });
}

async function add(
  name: string,
  options: JsonOption & { role: Role; unixUser?: string; expiresIn?: number },
): Promise<void> {
  const client = connect();
  const body = validate(endpoints.putUser.body, { unixUser: options.unixUser === "none" ? null : options.unixUser });
  const { users } = await client.call("listUsers");
  // The token comes first, since only its role shows whether the name may be had. A refusal then changes nothing.
  const created = await client.call("createToken", {
    body: { name, role: options.role, expiresInSeconds: options.expiresIn },
  });
  await client.call("putUser", { params: { name }, body });
  if (users.some((each) => each.name === name && each.roles.length > 0))
    say(`${name} is here already, so this is one more token for the same person`);
  const { node, python } = installLines(client.url);
  print(options, created, () => `${node} && labq login ${client.url} ${created.token}`);
  if (!options.json) say(`send ${name} that line, which is shown only now. For a notebook: ${python}`);
}

function peopleTable(users: UserView[]): string {
  return table([
    ["NAME", "UNIX USER", "ROLES", "DATA LIMIT"],
    ...users.map(({ name, unixUser, dataLimitGb, roles }) => [
      name,
      unixUser,
      roles.join(", ") || "no valid token",
      typeof dataLimitGb === "number" ? formatMemory(dataLimitGb * MIB_PER_GB) : null,
    ]),
  ]);
}
