// What keeps commands quick: few requests, little code, cached bytecode and remembered snapshots. No time is asserted.
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import { expect, test, vi } from "vitest";
import { uploadSnapshot } from "../../cli/snapshot/upload.ts";
import { LABQ_BIN } from "../../scripts/build.ts";
import { unsteadyMsOf } from "../../src/node/trees/stamps.ts";
import { startLab } from "../support/lab.ts";
import { startProgram } from "../support/processes.ts";
import { eventually, scratchFor } from "../support/scratch.ts";

/** Returns a function that runs a command, and resolves with the requests that it made. */
async function recorderFor(lab) {
  const requests = [];
  const server = net.createServer((near) => {
    const far = net.connect(lab.port, "127.0.0.1");
    near.on("data", (bytes) => {
      const line = /^([A-Z]+ \/v1\/[^\s?]*)\S* HTTP/.exec(bytes.toString("latin1"))?.[1];
      if (line) requests.push(line.replace(/\/[\da-f]{64}|\/\d+/g, "/ID"));
    });
    for (const [from, to] of [
      [near, far],
      [far, near],
    ])
      from.on("error", () => to.destroy()).pipe(to);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  lab.closeWith(() => server.close());
  const env = { LABQ_URL: `http://127.0.0.1:${server.address().port}` };
  return async (args, options) => {
    const { code, stderr } = await lab.run(args, { env, ...options });
    expect(code, stderr).toBe(0);
    return requests.splice(0);
  };
}

test("the main commands make few requests, and the listing ones start no library that they do not use", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("box");
  const requestsOf = await recorderFor(lab);
  const cwd = lab.path("project");
  lab.write("project/train.py");

  const snapshot = "/v1/snapshots/ID";
  expect(await requestsOf(["submit", "true"], { cwd })).toEqual([
    `GET ${snapshot}`,
    `PUT ${snapshot}`,
    "POST /v1/jobs",
  ]);
  const ofRun = await requestsOf(["run", "true"], { cwd });
  // How the log is read depends on whether the job has ended by then.
  expect(ofRun.filter((line) => !/logs|attempts/.test(line))).toEqual([
    `GET ${snapshot}`,
    "POST /v1/jobs",
    "GET /v1/jobs/ID/watch",
  ]);
  await lab.log({ id: 2 });
  expect(await requestsOf(["logs", "-f", "2"])).toEqual([
    "GET /v1/jobs/ID",
    "GET /v1/jobs/ID/watch",
    "GET /v1/jobs/ID/logs",
  ]);
  expect(await requestsOf(["slurm", "sbatch", "--hold", "--wrap", "true"])).toHaveLength(3);
  await lab.submit({ command: "true", jobSet: "sweep" });

  const reporter = lab.write(
    "reporter.cjs",
    `process.on("exit", () => console.error(
      [...Object.keys(globalThis), ...process.moduleLoadList].filter((name) => /zod|undici| crypto$|child_process/.test(name))));`,
  );
  for (const [command, count] of [
    ["ls", 2],
    ["show 2", 1],
    ["slurm squeue", 1],
    ["slurm sacct", 1],
  ]) {
    expect(await requestsOf(command.split(" ")), command).toHaveLength(count);
    expect((await lab.run(command.split(" "), { env: { NODE_OPTIONS: `-r ${reporter}` } })).stderr, command).toBe(
      "[]\n",
    );
  }
  expect(
    (await lab.run(["submit", "--no-code", "true"], { env: { NODE_OPTIONS: `-r ${reporter}` } })).stderr,
  ).toContain("zod");
});

test("bytecode is kept, and replaced if it is damaged or others could write it; a command needs none", async (context) => {
  const scratch = scratchFor(context);
  const run = async (XDG_CACHE_HOME = scratch.dir) => {
    const done = await startProgram(process.execPath, [LABQ_BIN, "completion", "bash"], { env: { XDG_CACHE_HOME } })
      .done;
    expect([done.code, done.stderr, done.stdout]).toEqual([0, "", expect.stringContaining("_labq")]);
  };
  await run();
  const file = scratch.path(`labq/bytecode/${fs.readdirSync(scratch.path("labq/bytecode"))}`);
  const isReplacedAfter = async (change) => {
    change();
    const { ino } = fs.statSync(file);
    await run();
    return fs.statSync(file).ino !== ino;
  };
  expect(await isReplacedAfter(() => {})).toBe(false);
  expect(await isReplacedAfter(() => fs.truncateSync(file, 1000))).toBe(true);
  expect(await isReplacedAfter(() => fs.truncateSync(file, 0))).toBe(true);
  expect(await isReplacedAfter(() => fs.chmodSync(file, 0o666))).toBe(true);
  expect(await isReplacedAfter(() => fs.utimesSync(file, 1, 1))).toBe(true);
  await run(scratch.write("not-a-folder"));

  if (process.getuid() !== 0) return;
  expect(await isReplacedAfter(() => fs.chownSync(file, 4321, 4321))).toBe(true);
  fs.mkdirSync(scratch.path("anothers"));
  fs.chownSync(scratch.path("anothers"), 4321, 4321);
  await run(scratch.path("anothers"));
  expect(fs.readdirSync(scratch.path("anothers"))).toEqual([]);
});

test("an unchanged folder is not read again, and every kind of change is seen", async (context) => {
  const lab = await startLab(context);
  vi.stubEnv("XDG_CACHE_HOME", lab.path("cache"));
  vi.spyOn(process.stderr, "write").mockReturnValue(true);
  const reads = vi.spyOn(fs, "readFileSync");
  context.onTestFinished(() => [vi.unstubAllEnvs(), vi.restoreAllMocks()]);
  const file = lab.write("project/train.py", "one");
  const other = lab.write("project/notes", "text");
  fs.utimesSync(file, 1000, 1000);

  const sendNow = async ({ client = lab.client, hasKey = false } = {}) => {
    reads.mockClear();
    const { code, codeContents } = await uploadSnapshot(client, lab.path("project"), [], hasKey);
    await client.call("getSnapshot", { params: { sha256: code } });
    return { code, codeContents, isRead: reads.mock.calls.some(([path]) => path === file) };
  };
  const send = async (options) => {
    const paths = () => fs.readdirSync(lab.path("project")).map((name) => lab.path(`project/${name}`));
    await eventually("steady files", () => paths().every((path) => unsteadyMsOf(fs.lstatSync(path)) < 0));
    return sendNow(options);
  };

  const seen = [(await send()).code];
  expect(await send()).toEqual({ code: seen[0], isRead: false });
  expect(await send({ client: (await lab.person("ana")).client })).toEqual({ code: seen[0], isRead: true });
  const keyed = await send({ hasKey: true });
  expect(await send({ hasKey: true })).toEqual({ ...keyed, codeContents: expect.any(String), isRead: false });
  lab.write("cache/labq/snapshots.json", "{");
  expect(await send()).toEqual({ code: seen[0], isRead: true });

  for (const change of [
    () => [fs.writeFileSync(file, "two"), fs.utimesSync(file, 1000, 1000)],
    () => fs.chmodSync(file, 0o755),
    () => fs.renameSync(other, `${other}.md`),
    () => lab.write("project/.labqignore", "*.md"),
    () => fs.mkdirSync(lab.path("project/empty")),
    () => fs.symlinkSync("train.py", lab.path("project/link")),
  ]) {
    change();
    const { code } = await send();
    expect(seen, `${change}`).not.toContain(code);
    seen.push(code);
  }

  // In the clock's tick of its last change, a file could change again and keep its times.
  fs.writeFileSync(file, "new");
  vi.spyOn(Date, "now").mockReturnValue(fs.statSync(file).ctimeMs);
  await sendNow();
  expect((await sendNow()).isRead).toBe(true);
});
