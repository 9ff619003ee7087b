// `npm start`: a local cluster, and one example job to show that the cluster works.
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { createInterface } from "node:readline";
import { quote } from "shlex";
import { build, LABQ_BIN } from "./build.ts";

const EXAMPLE =
  'echo "Hello from job $LABQ_JOB_ID on $LABQ_WORKER"; for step in 1 2 3; do echo "step $step of 3"; sleep 0.2; done';

await build();
const state = path.join(import.meta.dirname, "..", ".labq");
const dev = spawn(process.execPath, [LABQ_BIN, "dev", "--json", "--state", state, ...process.argv.slice(2)], {
  stdio: ["ignore", "pipe", "inherit"],
});
dev.on("exit", (code) => process.exit(code ?? 1));
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.on(signal, () => dev.kill(signal));

const [line] = await once(createInterface(dev.stdout), "line");
const { url, token, dashboardUrl } = JSON.parse(line) as { url: string; token: string; dashboardUrl: string };
const env = { ...process.env, LABQ_URL: url, LABQ_TOKEN: token };
console.log("\nRunning an example job:\n");
const args = [LABQ_BIN, "run", "--no-code", "--name", "example", "--", "sh", "-c", EXAMPLE];
const example = spawn(process.execPath, args, { env, stdio: ["ignore", "inherit", "inherit"] });
// Otherwise `labq run` would wait for ever for a cluster that was stopped during the example.
process.on("exit", () => example.kill());
await once(example, "exit");

// Outside this folder, `npx labq` would look for the name in the npm registry.
const bin = path.join(state, "bin");
fs.mkdirSync(bin, { recursive: true });
fs.rmSync(path.join(bin, "labq"), { force: true });
fs.symlinkSync(LABQ_BIN, path.join(bin, "labq"));

console.log(`
labq is running at ${url}. Ctrl-C stops it. In another terminal, try:

  export LABQ_URL=${url} LABQ_TOKEN=${token} PATH=${quote(bin)}:"$PATH"
  labq run --no-code -- python3 -c 'print("hello")'
  labq ls

This link opens the dashboard, once; "labq dashboard" makes another:

  ${dashboardUrl}
`);
