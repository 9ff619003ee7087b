import { randomBytes } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import type { Command } from "commander";
import { startAgent } from "../../../agent/agent.ts";
import { readIfExists, readRecord, writeRecord } from "../../../src/node/files.ts";
import { lockFolder } from "../../../src/node/lock.ts";
import { createClient } from "../../../src/node/network.ts";
import { SetupError } from "../../../src/node/setup-error.ts";
import { DEPLOYMENT_SECRET_LENGTH_MIN } from "../../../src/protocol/access.ts";
import { defaultStateDir } from "../../login.ts";
import { AGENT_DEFAULTS } from "../../machine/agent-options.ts";
import { type Secrets, startLocalCluster } from "../../machine/local-cluster.ts";
import { UPGRADE_SIGNAL } from "../../machine/upgrade.ts";
import { defineCommand, type JsonOption } from "../../parsing/help.ts";
import { parseCount } from "../../parsing/units.ts";
import { print, say } from "../../terminal/output.ts";
import { untilInterrupted } from "../../terminal/signals.ts";
import { createDashboardLink } from "../lab/dashboard.ts";

/** After bundling, this code runs from dist. */
const DIST_DIR = import.meta.dirname;

export function addDevCommand(program: Command): void {
  defineCommand(
    program,
    "dev",
    "run a whole cluster on this machine, with no account",
    "labq dev",
    "labq dev --port 9000 --state ./cluster --no-agent",
  )
    .option("--port <number>", "on 127.0.0.1; 0 picks a free one", parseCount, 8787)
    .option("--state <dir>", "where the cluster keeps its data; reuse the folder to restart the same cluster")
    .option("--no-agent", "do not make this machine a worker")
    .action(dev);
}

async function dev(options: JsonOption & { port: number; state?: string; agent: boolean }): Promise<void> {
  const dir = path.resolve(options.state ?? defaultStateDir("dev"));
  fs.mkdirSync(dir, { recursive: true, mode: 0o700 });
  lockFolder(dir);
  const secrets = loadSecrets(dir);
  process.on(UPGRADE_SIGNAL, () => say("this agent is part of labq dev, and is upgraded with it"));
  const script = readIfExists(path.join(DIST_DIR, "worker.js")) ?? "";
  const assetsDir = path.join(DIST_DIR, "public");
  const { miniflare, url } = await startLocalCluster({ script, assetsDir, dir, port: options.port, secrets });
  const token = secrets.LABQ_ADMIN_TOKEN;
  try {
    const agent = options.agent
      ? await startAgent({ ...AGENT_DEFAULTS, url, token, stateDir: path.join(dir, "agent") })
      : undefined;
    await Promise.race([agent?.ready, agent?.finished]);
    const dashboard = await createDashboardLink(createClient(url, token));
    print(
      options,
      { url, token, dashboardUrl: dashboard.url },
      () =>
        `labq is running at ${url}. In another terminal:\n\n  export LABQ_URL=${url} LABQ_TOKEN=${token}\n  labq run --no-code -- echo hello\n\nThis link opens the dashboard, once; "labq dashboard" makes another:\n\n  ${dashboard.url}\n`,
    );
    await Promise.race([untilInterrupted(), ...(agent ? [agent.finished] : [])]);
    agent?.close();
  } finally {
    await miniflare.dispose();
  }
}

function loadSecrets(dir: string): Secrets {
  const file = path.join(dir, "secrets.json");
  const saved = readRecord<Secrets>(file) ?? {
    LABQ_ADMIN_TOKEN: randomBytes(16).toString("hex"),
    LABQ_SIGNING_KEY: randomBytes(32).toString("hex"),
  };
  if (!fs.existsSync(file)) writeRecord(file, saved, { flush: true });
  const token = process.env.LABQ_ADMIN_TOKEN?.trim() || saved.LABQ_ADMIN_TOKEN;
  if (token.length < DEPLOYMENT_SECRET_LENGTH_MIN)
    throw new SetupError(`LABQ_ADMIN_TOKEN must have at least ${DEPLOYMENT_SECRET_LENGTH_MIN} characters`);
  return { ...saved, LABQ_ADMIN_TOKEN: token };
}
