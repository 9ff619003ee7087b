// `npm run deploy`: `wrangler deploy`, and then whichever of the two secrets the Worker lacks. Arguments go to Wrangler.

import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { parseArgs } from "node:util";
import { installLines } from "../src/protocol/version.ts";

const SECRETS = ["LABQ_ADMIN_TOKEN", "LABQ_SIGNING_KEY"];
const KEY_FILES = ".wrangler/signing-key-";
/** The options that say which Worker, in which account. The commands for secrets need them too. */
const TARGET_OPTIONS = {
  name: { type: "string", multiple: true },
  env: { type: "string", multiple: true, short: "e" },
  config: { type: "string", multiple: true, short: "c" },
  cwd: { type: "string", multiple: true },
  "env-file": { type: "string", multiple: true },
  profile: { type: "string", multiple: true },
} as const;
const ADVICE: [RegExp, string][] = [
  [/\b(10042|10136)\b/, "labq keeps logs and files in R2. Enable R2 in the Cloudflare dashboard, then deploy again."],
  [
    /workers\.dev subdomain/,
    "Register a subdomain at the link above, or deploy from a terminal, where Wrangler offers to.",
  ],
  [/More than one account/, "Set CLOUDFLARE_ACCOUNT_ID to one of the ids above, or deploy from a terminal to choose."],
];

/** A line of the file in which Wrangler reports what it did. */
interface Report {
  type: string;
  /** Differs between Workers, even of one name in two accounts. */
  worker_tag?: string | null;
  version_id?: string | null;
  targets?: string[];
  code?: number;
  message?: string;
}

const args = process.argv.slice(2);
const { values } = parseArgs({ args, options: TARGET_OPTIONS, strict: false });
const target = Object.keys(TARGET_OPTIONS).flatMap((option) =>
  [values[option] ?? []].flat().map((value) => `--${option}=${value}`),
);

function fail(message: string): never {
  console.error(`\n${message}`);
  process.exit(1);
}

/** Wrangler asks its questions only if it has the terminal, so its result is read from a file and not from its output. */
function deploy(): Report | undefined {
  const scratch = fs.mkdtempSync(path.join(os.tmpdir(), "labq-deploy-"));
  process.on("exit", () => fs.rmSync(scratch, { recursive: true, force: true }));
  const file = path.join(scratch, "reports.jsonl");
  fs.writeFileSync(file, "");
  const env = { ...process.env, WRANGLER_OUTPUT_FILE_PATH: file };
  const { status } = spawnSync("wrangler", ["deploy", ...args], { stdio: "inherit", env });
  const lines = fs.readFileSync(file, "utf8").split("\n").filter(Boolean);
  const reports = lines.map((line) => JSON.parse(line) as Report);
  if (status === 0) return reports.find(({ type }) => type === "deploy");
  const failure = reports.find(({ type }) => type === "command-failed");
  const advice = ADVICE.find(([cause]) => cause.test(`${failure?.code} ${failure?.message}`))?.[1];
  return fail(`The deploy failed, and no secret was made or changed. ${advice ?? "Wrangler's reason is above."}`);
}

/** Null if Wrangler cannot tell. */
function findMissingSecrets(): string[] | null {
  const { status, stdout } = spawnSync("wrangler", ["secret", "list", "--format", "json", ...target], {
    stdio: ["ignore", "pipe", "inherit"],
    encoding: "utf8",
  });
  const list = /^\[.*\]/ms.exec(stdout)?.[0];
  if (status !== 0 || !list) return null;
  const existing = (JSON.parse(list) as { name: string }[]).map(({ name }) => name);
  return SECRETS.filter((name) => !existing.includes(name));
}

/** Returns whether Wrangler says that it was stored. */
function putSecret(name: string, value: string): boolean {
  return (
    spawnSync("wrangler", ["secret", "put", name, ...target], { input: value, stdio: ["pipe", "inherit", "inherit"] })
      .status === 0
  );
}

/** Written down before it is stored, since Cloudflare never shows a secret again. */
function newSecretIn(file: string): string {
  const secret = randomBytes(32).toString("hex");
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(file, `${secret}\n`, { mode: 0o600 });
  return secret;
}

/** The token is kept in the file until it is printed, so that an interruption cannot lose it. */
function storeAdminToken(file: string): string {
  const token = newSecretIn(file);
  // Cloudflare may have stored it though the answer was an error, or was lost.
  const missing = putSecret("LABQ_ADMIN_TOKEN", token) ? [] : findMissingSecrets();
  if (!missing) fail(`Cannot tell whether the admin token was stored. It is kept in ${file}. Deploy again.`);
  if (missing.includes("LABQ_ADMIN_TOKEN")) fail("The admin token was not stored. Deploy again to make another.");
  process.on("exit", () => fs.rmSync(file));
  return token;
}

function storeSigningKey(file: string): void {
  if (putSecret("LABQ_SIGNING_KEY", newSecretIn(file))) return;
  if (findMissingSecrets()?.includes("LABQ_SIGNING_KEY")) fs.rmSync(file);
  fail("The Worker is deployed, but storing its signing key failed. Deploy again.");
}

const deployed = deploy();
if (!deployed || args.includes("--dry-run")) process.exit();
// Wrangler exits with 0 when one of its questions is answered with no.
if (!deployed.version_id) fail("Nothing was deployed, and no secret was made or changed.");

// In any doubt this stops: a new signing key would void every token and every worker's credential.
const missing =
  findMissingSecrets() ??
  fail("The Worker is deployed, but its secrets cannot be listed, so none was made. Deploy again.");
// Named by the version, since a Worker's first deploy reports no tag, and one key must never overwrite another.
if (missing.includes("LABQ_SIGNING_KEY")) storeSigningKey(`${KEY_FILES}${deployed.version_id}`);
const tokenFile = path.resolve(".wrangler", `unconfirmed-admin-token-${deployed.worker_tag}`);
const token = missing.includes("LABQ_ADMIN_TOKEN") ? storeAdminToken(tokenFile) : undefined;

const url = deployed.targets?.find((each) => each.startsWith("https://")) ?? "URL";
const existingToken = fs.existsSync(tokenFile)
  ? `The admin token exists already. Unless it was set by hand, an interrupted deploy left it in ${tokenFile}; keep it, and delete that file.`
  : "The admin token exists already, and was left as it is.";
console.log(`
${token ? "Keep this admin token: it is not shown again." : existingToken} To sign in:

  npx labq login ${url} ${token ?? "ADMIN_TOKEN"}

To add a machine, make a join token here, and run the agent there:

  npx labq token create "lab machines" --role agent
  ${installLines(url).node}
  LABQ_URL=${url} LABQ_TOKEN=JOIN_TOKEN labq agent

For Python and notebooks:

  ${installLines(url).python}
`);
for (const file of fs.globSync(`${KEY_FILES}*`))
  console.log(`Move ${file} somewhere safe. It is the signing key, which a backup needs on a new deployment.\n`);
