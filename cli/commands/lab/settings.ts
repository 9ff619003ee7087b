import { type Command, Option } from "commander";
import { formatDuration, formatMemory, formatNumber } from "../../../src/protocol/format.ts";
import { MIB_PER_GB } from "../../../src/protocol/limits.ts";
import type { ClusterSettings } from "../../../src/protocol/settings.ts";
import { connect } from "../../login.ts";
import { defineCommand, type JsonOption } from "../../parsing/help.ts";
import { orNone, parseCount, parseGigabytes, parseSeconds } from "../../parsing/units.ts";
import { print } from "../../terminal/output.ts";
import { table } from "../../terminal/table.ts";

const TIME = { value: "<time>", parse: orNone(parseSeconds), format: formatDuration };
const COUNT = { value: "<count>", parse: orNone(parseCount), format: formatNumber };
const SIZE = { value: "<size>", parse: parseGigabytes, format: (gb: number) => formatMemory(gb * MIB_PER_GB) };

const FLAGS = {
  usageHalfLifeSeconds: {
    ...TIME,
    parse: parseSeconds,
    flag: "--usage-half-life",
    help: "how fast past usage stops counting against a queue",
  },
  jobRetentionSeconds: {
    ...TIME,
    flag: "--job-retention",
    help: "from a job's end until it is archived, and its files, events and key are deleted",
  },
  logRetentionSeconds: { ...TIME, flag: "--log-retention", help: "from a job's end until its log is deleted" },
  outputRetentionSeconds: {
    ...TIME,
    flag: "--output-retention",
    help: "from a job's end until its outputs are deleted",
  },
  snapshotRetentionSeconds: {
    ...TIME,
    flag: "--snapshot-retention",
    help: "from a snapshot's last use until it is deleted",
  },
  storageLimitGb: {
    ...SIZE,
    flag: "--storage-limit",
    help: "the database's size limit: 1GB on Cloudflare's free plan, 10GB on the paid one",
  },
  dataLimitGb: {
    ...SIZE,
    parse: orNone(parseGigabytes),
    flag: "--data-limit",
    help: "what each person's datasets may take in R2",
  },
  maxRowsWrittenPerDay: {
    ...COUNT,
    flag: "--max-rows-written-per-day",
    help: "refuse submits near this many written rows; the free plan has 100000",
  },
  maxRequestsPerSecond: { ...COUNT, flag: "--max-requests-per-second", help: "the rate limit of each token" },
} satisfies Record<Exclude<keyof ClusterSettings, "slurmPartitions">, unknown>;

export function addSettingsCommand(program: Command): void {
  const command = defineCommand(
    program,
    "settings",
    "show or change the cluster's settings; `none` lifts a limit",
    "labq settings",
    "labq settings --log-retention 30d --output-retention 30d --job-retention none",
  );
  const settings = Object.entries(FLAGS).map(([field, setting]) => {
    const option = new Option(`${setting.flag} ${setting.value}`, setting.help).argParser<number | "none">(
      setting.parse,
    );
    command.addOption(option);
    return { ...setting, field: field as keyof typeof FLAGS, attribute: option.attributeName() };
  });
  command.action(async (options: JsonOption & Record<string, number | "none">) => {
    const changes = settings
      .filter(({ attribute }) => attribute in options)
      .map(({ field, attribute }) => [field, options[attribute] === "none" ? null : options[attribute]]);
    const client = connect();
    const now = await (changes.length === 0
      ? client.call("getSettings")
      : client.call("changeSettings", { body: Object.fromEntries(changes) }));
    const rows = settings.map(({ field, flag, format, help }) => [
      flag,
      typeof now[field] === "number" ? format(now[field]) : "none",
      help,
    ]);
    print(options, now, () => table(rows));
  });
}
