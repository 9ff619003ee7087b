import type { Command } from "commander";
import { SetupError } from "../../../src/node/setup-error.ts";
import { formatDuration, formatNumber, isoTime, plural } from "../../../src/protocol/format.ts";
import { LIVE_STATES } from "../../../src/protocol/job-states.ts";
import type { QueueView } from "../../../src/protocol/queue.ts";
import { connect } from "../../login.ts";
import { defineCommand, examples, type JsonOption } from "../../parsing/help.ts";
import { formatMoment } from "../../parsing/moments.ts";
import { collectList, orNone, parseNumber, parseSeconds } from "../../parsing/units.ts";
import { print, say } from "../../terminal/output.ts";
import { type Cell, table } from "../../terminal/table.ts";

type Limit = number | "none";

interface SetOptions extends JsonOption {
  weight?: number;
  maxGpus?: Limit;
  members?: string[];
  addMember?: string[];
  removeMember?: string[];
  defaultTimeLimit?: Limit;
  maxTimeLimit?: Limit;
  idleLimit?: Limit;
  shareLogs?: boolean;
  webhook?: string;
  for?: number;
}

const HEADER = [
  "QUEUE",
  "WEIGHT",
  "WAITING",
  "RUNNING",
  "GPUS",
  "MAX GPUS",
  "SHARE",
  "FAIR SHARE",
  "TIME LIMIT",
  "MAX TIME",
  "MEMBERS",
];

export function addQueueCommands(program: Command): void {
  const queue = program
    .command("queue")
    .description("list and manage queues")
    .addHelpText("after", examples("labq queue set vision --weight 2 --members ana,ben"));
  defineCommand(queue, "list", "list queues, with each one's share against its fair share", "labq queue list")
    .alias("ls")
    .action(async (options: JsonOption) => {
      const answer = await connect().call("listQueues");
      print(options, answer, () =>
        answer.queues.length > 0
          ? [table([HEADER, ...answer.queues.map(queueRow)]), ...answer.queues.flatMap(notesOf)].join("\n")
          : "No queues yet: a person's first job creates their queue.",
      );
    });
  defineCommand(
    queue,
    "set <name>",
    "make a queue, or change one; `none` lifts a limit",
    "labq queue set vision --weight 2 --max-gpus 8 --add-member ana",
  )
    .option("--weight <number>", "twice the weight is twice the share", parseNumber)
    .option(
      "--max-gpus <count>",
      "the most GPUs that the queue may hold, not counting preemptible jobs",
      orNone(parseNumber),
    )
    .option("--for <time>", "the weight and the most GPUs go back by themselves after this long", parseSeconds)
    .option("--members <names>", "who may submit to the queue; replaces the list of members", collectList)
    .option("--add-member <name>", "add a member; repeatable", collectList)
    .option("--remove-member <name>", "remove a member; repeatable", collectList)
    .option("--default-time-limit <time>", "the time limit of new jobs that set none", orNone(parseSeconds))
    .option("--max-time-limit <time>", "the most that a new job may ask for", orNone(parseSeconds))
    .option(
      "--idle-limit <time>",
      "stop a job whose cards have been idle this long, while another job waits for them",
      orNone(parseSeconds),
    )
    .option("--share-logs", "let members read the logs, metrics and outputs of the jobs submitted from now on")
    .option("--no-share-logs", "keep them to their owners again")
    .option("--webhook <url>", "where to post notices, in Slack's format")
    .action(setQueue);
  defineCommand(queue, "remove <name>", "remove a queue whose jobs have all ended", "labq queue remove vision").action(
    async (name: string, options: JsonOption) =>
      print(
        options,
        await connect().call("removeQueue", { params: { queue: name } }),
        () => `queue ${name} is removed`,
      ),
  );

  defineCommand(program, "usage", "GPU-hours by person and queue", "labq usage --since 7d")
    .option("--since <time>", "how far back, such as 24h (default 30d)", parseSeconds)
    .action(async (options: JsonOption & { since?: number }) => {
      const since = isoTime(Math.max(0, Date.now() - (options.since ?? parseSeconds("30d")) * 1000));
      const answer = await connect().call("getUsage", { query: { since } });
      const rows = answer.usage.map(({ owner, queue, gpuHours, cpuHours }) => [
        owner,
        queue,
        formatHours(gpuHours),
        formatHours(cpuHours),
      ]);
      print(
        options,
        answer,
        () => `Since ${answer.since}\n${table([["PERSON", "QUEUE", "GPU-HOURS", "CPU-HOURS"], ...rows])}`,
      );
    });
}

async function setQueue(name: string, options: SetOptions): Promise<void> {
  const client = connect();
  const { addMember = [], removeMember = [] } = options;
  let { members } = options;
  if (addMember.length + removeMember.length > 0) {
    members ??= (await client.call("listQueues")).queues.find((queue) => queue.name === name)?.members ?? [];
    members = [...new Set([...members, ...addMember])].filter((member) => !removeMember.includes(member));
  }
  const limit = (given: Limit | undefined) => (given === "none" ? null : given);
  const boostable = { weight: options.weight, maxGpus: limit(options.maxGpus) };
  const lasting = {
    members,
    idleLimitSeconds: limit(options.idleLimit),
    shareLogs: options.shareLogs,
    defaultTimeLimitSeconds: limit(options.defaultTimeLimit),
    maxTimeLimitSeconds: limit(options.maxTimeLimit),
    webhookUrl: options.webhook === "none" ? null : options.webhook,
  };
  const params = { queue: name };
  const { for: forSeconds } = options;
  if (forSeconds !== undefined && (options.weight ?? options.maxGpus) === undefined)
    throw new SetupError("--for needs --weight or --max-gpus, since only those go back by themselves");
  let queue = await client.call("putQueue", {
    params,
    body: { ...lasting, ...(forSeconds === undefined && boostable) },
  });
  if (forSeconds !== undefined) queue = await client.call("boostQueue", { params, body: { ...boostable, forSeconds } });
  print(options, queue, () => [table([HEADER, queueRow(queue)]), ...notesOf(queue)].join("\n"));
  const named = [...(options.members ?? []), ...addMember];
  const isEmpty = queue.members.length === 0;
  const people = named.length > 0 || isEmpty ? (await client.call("listUsers")).users.map((person) => person.name) : [];
  for (const stranger of named.filter((member) => !people.includes(member)))
    say(`there is no person ${stranger} yet; whoever is added under that name will be a member`);
  if (isEmpty && !people.includes(name))
    say(`queue ${name} has no members and is no person's own, so only admins can submit to it; see --add-member`);
}

function formatHours(hours: number): string {
  return hours > 0 && hours < 0.005 ? "<0.01" : hours.toFixed(2);
}

function notesOf({ name, boost, idleLimitSeconds, shareLogs, lastWebhookFailure: failure }: QueueView): string[] {
  const notes = [
    boost && `Queue ${name} goes back to ${describeBoost(boost)}`,
    idleLimitSeconds && `Queue ${name} has an idle limit of ${formatDuration(idleLimitSeconds)}`,
    shareLogs && `Queue ${name} shares logs, metrics and outputs among its members`,
    failure && `The webhook of queue ${name} last failed at ${failure.at}: ${failure.message}`,
  ];
  return notes.filter((note) => typeof note === "string");
}

function describeBoost({ until, before: { weight, maxGpus } }: NonNullable<QueueView["boost"]>): string {
  const values = [
    weight !== undefined && `weight ${formatNumber(weight, 6)}`,
    maxGpus !== undefined && (maxGpus === null ? "no limit on GPUs" : `at most ${plural(maxGpus, "GPU")}`),
  ];
  const wait = formatDuration(Math.max(0, Date.parse(until) - Date.now()) / 1000);
  return `${values.filter(Boolean).join(" and ")} on ${formatMoment(until)}, in ${wait}`;
}

function queueRow(queue: QueueView): Cell[] {
  const percent = (fraction: number) => `${Math.round(fraction * 100)}%`;
  const time = (seconds: number | null) => (seconds === null ? null : formatDuration(seconds));
  const running = LIVE_STATES.reduce((sum, state) => sum + queue.counts[state], 0);
  return [
    ...[
      queue.name,
      formatNumber(queue.weight, 6),
      queue.counts.queued,
      running,
      formatNumber(queue.gpus),
      queue.maxGpus,
    ],
    ...[
      percent(queue.share),
      percent(queue.fairShare),
      time(queue.defaultTimeLimitSeconds),
      time(queue.maxTimeLimitSeconds),
    ],
    queue.members.join(", "),
  ];
}
