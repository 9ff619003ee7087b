import type { Command } from "commander";
import { SetupError } from "../../../src/node/setup-error.ts";
import { DEPENDENCY_FIELDS, dependencyFieldsOf } from "../../../src/protocol/dependencies.ts";
import { jobChanges } from "../../../src/protocol/job-changes.ts";
import { findFlaw } from "../../../src/protocol/validate.ts";
import { resolveJob } from "../../jobs/references.ts";
import { connect } from "../../login.ts";
import { defineCommand, type JsonOption } from "../../parsing/help.ts";
import { parseMoment } from "../../parsing/moments.ts";
import { orNone, parseCount, parseNumber, parseSeconds } from "../../parsing/units.ts";
import { addFieldOptions, layerOfFlags } from "../../specs/flags.ts";
import { withSetsApart } from "../../specs/set-references.ts";
import { describeOutcome } from "../../terminal/describe.ts";
import { plain, print } from "../../terminal/output.ts";

export function addChangeCommand(program: Command): void {
  const command = defineCommand(
    program,
    "change <job>",
    "change a waiting job; dependencies that are given replace all that it had",
    "labq change last --start-at 18:00 --time-limit 2h",
    "labq change 1234 --after-any 1230 --name second-try",
  )
    .option("--name <text>", "a name to show in lists")
    .option("--priority <number>", "higher runs first within the queue", parseNumber)
    .option("--time-limit <time>", "limit on one attempt, or none", orNone(parseSeconds))
    .option("--start-at <time>", "wait until a date or for a span, or none", orNone(parseMoment))
    .option("--max-parallel <count>", "wait while this many of its job set run, or none", orNone(parseCount))
    .option("--no-dependencies", "wait for no job");
  addFieldOptions(command, DEPENDENCY_FIELDS).action(change);
}

async function change(reference: string, options: JsonOption & Record<string, unknown>): Promise<void> {
  const client = connect();
  const params = { id: await resolveJob(client, reference) };
  const layer = await layerOfFlags(client, options, []);
  const fields = withSetsApart(layer.fields);
  const hasDependencies = DEPENDENCY_FIELDS.some((field) => field in fields);
  if (hasDependencies && !options.dependencies)
    throw new SetupError("give dependencies or --no-dependencies, not both");
  const orNull = (value: unknown) => (value === "none" ? null : value);
  const body = {
    name: fields.name,
    priority: fields.priority,
    timeLimitSeconds: orNull(fields.timeLimitSeconds),
    startAt: orNull(fields.startAt),
    maxParallel: orNull(fields.maxParallel),
    dependencies: hasDependencies || !options.dependencies ? dependencyFieldsOf(fields) : undefined,
  };
  if (Object.values(body).every((value) => value === undefined))
    throw new SetupError('say what to change; "labq change --help" lists the options');
  const parsed = jobChanges.safeParse(body);
  if (!parsed.success) throw layer.blame(findFlaw(parsed.error));
  const job = await client.call("changeJob", { params, body: { ...parsed.data, mayShorten: true } });
  print(options, job, () => plain(describeOutcome(job)));
}
