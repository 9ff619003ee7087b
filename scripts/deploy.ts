// `npm run deploy`: `wrangler deploy`, and the first time also the two secrets. Arguments go on to Wrangler.

import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { parseArgs } from "node:util";
import { installLines } from "../src/protocol/version.ts";

const SECRETS = ["LABQ_ADMIN_TOKEN", "LABQ_SIGNING_KEY"];
const R2_ADVICE = "labq keeps logs in R2, which must be enabled once, under R2 in the Cloudflare dashboard.";

const args = process.argv.slice(2);
const targetOptions = {
  name: { type: "string" },
  env: { type: "string", short: "e" },
  config: { type: "string", short: "c" },
} as const;
const { values } = parseArgs({ args, options: targetOptions, strict: false });
const target = Object.keys(targetOptions).flatMap((option) =>
  values[option] ? [`--${option}`, `${values[option]}`] : [],
);

async function wrangler(
  wranglerArgs: string[],
  isShown: boolean,
): Promise<{ isOk: boolean; stdout: string; output: string }> {
  const child = spawn("wrangler", wranglerArgs, { stdio: ["inherit", "pipe", "pipe"] });
  const text = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"] as const) {
    child[stream].setEncoding("utf8").on("data", (chunk: string) => {
      text[stream] += chunk;
      if (isShown) process[stream].write(chunk);
    });
  }
  const [code] = await once(child, "close");
  return { isOk: code === 0, stdout: text.stdout, output: text.stdout + text.stderr };
}

function fail(message: string): never {
  console.error(message);
  process.exit(1);
}

/** In any doubt it stops: a new signing key would void every token and every worker's credential. */
async function findExistingSecrets(): Promise<string[]> {
  const { isOk, stdout, output } = await wrangler(["secret", "list", "--format", "json", ...target], false);
  if (isOk) return (JSON.parse(stdout.slice(stdout.search(/^\[/m))) as { name: string }[]).map(({ name }) => name);
  if (/\b10007\b|Worker "[^"]+".* not found/.test(output)) return [];
  return fail(
    `${output}\nCannot tell which secrets exist, so nothing was deployed. If you are not signed in, run "npx wrangler login".`,
  );
}

console.log(R2_ADVICE);
const isDryRun = args.includes("--dry-run");
const existing = isDryRun ? SECRETS : await findExistingSecrets();
const made = Object.fromEntries(
  SECRETS.filter((name) => !existing.includes(name)).map((name) => [name, randomBytes(32).toString("hex")]),
);

const scratch = fs.mkdtempSync(path.join(os.tmpdir(), "labq-deploy-"));
process.on("exit", () => fs.rmSync(scratch, { recursive: true, force: true }));
const secretsFile = path.join(scratch, "secrets.json");
fs.writeFileSync(secretsFile, JSON.stringify(made), { mode: 0o600 });
const { isOk, output } = await wrangler(
  ["deploy", ...(Object.keys(made).length > 0 ? ["--secrets-file", secretsFile] : []), ...args],
  true,
);
if (!isOk) {
  // The upload may have stored the secrets before a later step failed, and the next run would not make them again.
  const kept = made.LABQ_ADMIN_TOKEN ? `\nIf the next run shows no admin token, it is ${made.LABQ_ADMIN_TOKEN}` : "";
  fail(`\nThe deploy failed. ${output.includes("10042") ? R2_ADVICE : ""}${kept}`);
}

const url = /https:\/\/\S+\.workers\.dev/.exec(output)?.[0] ?? "URL";
if (!isDryRun) {
  console.log(`
${made.LABQ_ADMIN_TOKEN ? "Keep this admin token: it is not shown again." : "The secrets exist already, and were left as they are."} To sign in:

  npx labq login ${url} ${made.LABQ_ADMIN_TOKEN ?? "ADMIN_TOKEN"}

To add a machine, make a join token here, and run the agent there:

  npx labq token create "lab machines" --role agent
  ${installLines(url).node}
  LABQ_URL=${url} LABQ_TOKEN=JOIN_TOKEN labq agent

For Python and notebooks:

  ${installLines(url).python}
`);
}
