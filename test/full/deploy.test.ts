// scripts/deploy.ts with the real Wrangler, against a mock of Cloudflare's API.
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { stripVTControlCharacters } from "node:util";
import { expect, test } from "vitest";
import { startCloudflareApi } from "../support/cloudflare-api.ts";
import { scratchFor } from "../support/scratch.ts";

const TOKEN = /\b[\da-f]{64}\b/g;
const TOKEN_FILE = ".wrangler/unconfirmed-admin-token-tag";
const PUT_SECRET = "PUT /workers/scripts/labq/secrets";
const TWO_ACCOUNTS = [
  { id: "a".repeat(32), name: "First lab" },
  { id: "b".repeat(32), name: "Second lab" },
];

async function setUp(context, initial) {
  const [scratch, api] = [scratchFor(context), await startCloudflareApi(context, initial)];
  // Without the build command, which would rewrite dist/ under the other tests.
  const config = fs.readFileSync("wrangler.toml", "utf8").replace(/\[build\]\n.*\n/, "");
  scratch.write("wrangler.toml", config.replace("src/worker.ts", path.resolve("src/worker.ts")));
  scratch.write("dist/public/index.html");
  const env = {
    PATH: [path.dirname(process.execPath), path.resolve("node_modules/.bin"), "/usr/bin", "/bin"].join(":"),
    HOME: scratch.dir,
    TERM: "xterm",
    CLOUDFLARE_API_TOKEN: "mock",
    CLOUDFLARE_API_BASE_URL: api.url,
    CLOUDFLARE_CF_FETCH_ENABLED: "false",
    WRANGLER_SEND_METRICS: "false",
    WRANGLER_SEND_ERROR_REPORTS: "false",
    WRANGLER_HIDE_BANNER: "true",
    WRANGLER_CACHE_DIR: scratch.path("cache"),
  };

  /** With `answers`, pairs of a question and the keys to press, it runs on a terminal. */
  async function deploy({ answers, args = "", extraEnv } = {}) {
    const command = `node '${path.resolve("scripts/deploy.ts")}' ${args}`;
    const [file, ...words] = answers
      ? ["script", "-qec", `stty cols 200 rows 50; ${command}`, "/dev/null"]
      : ["sh", "-c", `${command} 2>&1`];
    const child = spawn(file, words, { cwd: scratch.dir, env: { ...env, ...extraEnv } });
    let output = "";
    child.stdout.setEncoding("utf8").on("data", (text) => (output += text));
    const closed = once(child, "close");
    for (const [question, keys] of answers ?? []) {
      await expect.poll(() => stripVTControlCharacters(output)).toContain(question);
      child.stdin.write(keys);
    }
    const [code] = await closed;
    return { code, output: stripVTControlCharacters(output), tokens: output.match(TOKEN) ?? [] };
  }
  return { api, scratch, deploy };
}

const failureWith = (advice) => ({ code: 1, output: expect.stringContaining(advice), tokens: [] });

test("the first deploy makes both secrets and prints the token; later ones overwrite neither", async (context) => {
  const { api, scratch, deploy } = await setUp(context);
  expect(await deploy({ args: "--dry-run" })).toMatchObject({ code: 0, tokens: [] });
  const first = await deploy();
  const stored = { ...api.secrets };
  expect(first.output).toContain(`labq login https://labq.lab.workers.dev ${stored.LABQ_ADMIN_TOKEN}`);
  expect([first.code, first.tokens, scratch.exists(TOKEN_FILE)]).toEqual([0, [stored.LABQ_ADMIN_TOKEN], false]);
  expect(stored.LABQ_SIGNING_KEY).toMatch(TOKEN);
  const [, keyFile] = /Move (\S+) somewhere safe/.exec(first.output);
  expect(fs.statSync(scratch.path(keyFile)).mode & 0o077).toBe(0);

  expect(await deploy()).toMatchObject({ code: 0, tokens: [] });
  expect([api.secrets, api.uploads.length]).toEqual([stored, 2]);
  delete api.secrets.LABQ_ADMIN_TOKEN;
  expect((await deploy()).tokens).toEqual([api.secrets.LABQ_ADMIN_TOKEN]);
  expect([api.secrets.LABQ_SIGNING_KEY, ...scratch.lines(keyFile)]).toEqual(Array(2).fill(stored.LABQ_SIGNING_KEY));
});

test("off a terminal, two accounts, no subdomain and R2 being off each get their own advice", async (context) => {
  const { api, deploy } = await setUp(context, { accounts: TWO_ACCOUNTS, subdomain: null, hasR2: false });
  expect(await deploy()).toEqual(failureWith("Set CLOUDFLARE_ACCOUNT_ID"));
  const extraEnv = { CLOUDFLARE_ACCOUNT_ID: TWO_ACCOUNTS[1].id };
  expect(await deploy({ extraEnv })).toEqual(failureWith("Register a subdomain"));
  api.subdomain = "lab";
  expect(await deploy({ extraEnv })).toEqual(failureWith("Enable R2 in"));
  expect([api.uploads, api.secrets]).toEqual([[], {}]);
});

test("on a terminal, Wrangler asks for the account and a subdomain, and a no deploys nothing", async (context) => {
  const { api, deploy } = await setUp(context, { accounts: TWO_ACCOUNTS, subdomain: null });
  const answers = [
    ["Second lab", "\x1b[B"],
    ["❯   Second lab", "\r"],
    ["register a workers.dev subdomain now?", "y"],
    ["subdomain to be?", "chosen\r"],
    ["Ok to proceed?", "y"],
  ];
  const { code, output } = await deploy({ answers });
  expect(output).toContain(`labq login https://labq.chosen.workers.dev ${api.secrets.LABQ_ADMIN_TOKEN}`);
  expect([code, api.uploads]).toEqual([0, [TWO_ACCOUNTS[1].id]]);

  Object.assign(api, { lastDeployedFrom: "api", secrets: {} });
  expect(await deploy({ answers: [["like to continue?", "n"]] })).toEqual(failureWith("Nothing was deployed"));
  Object.assign(api, { lastDeployedFrom: "wrangler", hasR2: false });
  expect(await deploy({ answers: [] })).toEqual(failureWith("Enable R2 in"));
});

test("when the API fails, a token is printed only if it was stored, and is never lost", async (context) => {
  const { api, scratch, deploy } = await setUp(context, { uploads: ["earlier"], secrets: { LABQ_SIGNING_KEY: "old" } });
  api.fault = (line) => line.endsWith("/secrets") && api.uploads.length > 1 && "before";
  expect(await deploy()).toEqual(failureWith("cannot be listed"));
  api.fault = (line) => line === PUT_SECRET && "before";
  expect(await deploy()).toEqual(failureWith("was not stored"));
  api.fault = (line) => line === PUT_SECRET && "after";
  expect((await deploy()).tokens).toEqual([api.secrets.LABQ_ADMIN_TOKEN]);

  delete api.secrets.LABQ_ADMIN_TOKEN;
  api.fault = (line) => (line === PUT_SECRET ? "after" : api.secrets.LABQ_ADMIN_TOKEN && "before");
  expect(await deploy()).toEqual(failureWith(TOKEN_FILE));
  api.fault = () => undefined;
  expect(await deploy()).toEqual({ code: 0, output: expect.stringContaining(TOKEN_FILE), tokens: [] });
  expect(api.secrets).toEqual({ LABQ_SIGNING_KEY: "old", LABQ_ADMIN_TOKEN: scratch.lines(TOKEN_FILE)[0] });
});

test("a signing key's file is kept only if Cloudflare may have the key", async (context) => {
  const { api, scratch, deploy } = await setUp(context);
  const kept = () =>
    fs.globSync(".wrangler/signing-key-*", { cwd: scratch.dir }).flatMap((file) => scratch.lines(file));
  api.fault = (line) => line === PUT_SECRET && "before";
  expect([await deploy(), kept()]).toEqual([failureWith("storing its signing key failed"), []]);
  api.fault = (line) => line === PUT_SECRET && "after";
  expect([await deploy(), kept()]).toEqual([failureWith("signing key failed"), [api.secrets.LABQ_SIGNING_KEY]]);
});
