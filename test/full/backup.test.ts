import fs from "node:fs";
import { gunzipSync, gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { checkBackup } from "../../cli/backup/file.ts";
import { ADMIN_TOKEN, startLab } from "../support/lab.ts";
import { eventually } from "../support/scratch.ts";

async function succeeded(running) {
  const { code, stdout, stderr } = await running;
  expect(code, stderr).toBe(0);
  return stdout;
}

test("a lab moves to a new deployment with its key: a job runs on, and another finds its checkpoints and secret", async (context) => {
  const [lab, fresh] = await Promise.all([startLab(context), startLab(context)]);
  fs.mkdirSync(lab.path("nfs"));
  const options = { args: ["--shared-dir", lab.path("nfs")], state: lab.path("agent") };
  const agent = await lab.addAgent("gpu", options);
  const ana = await lab.person("ana");
  await ana.client.call("putSecret", { params: { name: "KEY" }, body: { value: "swordfish" } });
  const command = "cd $LABQ_CHECKPOINT_DIR; printf $KEY | wc -c >> trail; cat trail; [ $LABQ_ATTEMPT = 2 ]";
  const failed = await lab.until(await ana.client.submit({ command, secrets: ["KEY"], name: "é\u2028" }), "failed");
  const running = await lab.until(await lab.submit({ command: `${lab.gate()}; echo done` }), "running");

  const file = fresh.write("lab.backup", "an older backup");
  expect(await succeeded(lab.run(["backup", file]))).toContain("2 jobs");
  expect(fs.statSync(file).mode & 0o777).toBe(0o600);
  expect(`${gunzipSync(fs.readFileSync(file))}`).not.toMatch(/swordfish|test-signing-key/);
  expect((await lab.run(["restore", file])).stderr).toContain("this cluster has jobs");
  await agent.kill();

  const { warnings } = JSON.parse(await succeeded(fresh.run(["restore", file, "--json"])));
  expect(warnings.map(({ code }) => code)).toEqual(["tokens_restored", "jobs_running"]);
  await fresh.addAgent("gpu", options);
  await succeeded(fresh.run(["retry", `${failed.id}`], ana));
  expect(await fresh.log(failed)).toBe("9\n9\n");
  lab.open();
  expect(await fresh.log(running)).toBe("done\n");
  expect(await fresh.job(running)).toMatchObject({ state: "succeeded", attempt: 1 });
});

test("a restore under another key stops at a limit, goes on, and lists what is unusable; bad files change nothing", async (context) => {
  const secrets = { LABQ_ADMIN_TOKEN: ADMIN_TOKEN, LABQ_SIGNING_KEY: "another-signing-key-0123456789" };
  const [lab, fresh] = await Promise.all([startLab(context), startLab(context, secrets)]);
  const agent = await lab.addAgent("gpu");
  const ana = await lab.person("ana");
  lab.write("work/data", "bytes");
  const inWork = { ...ana, cwd: lab.path("work") };
  await Promise.all([
    ana.client.call("putSecret", { params: { name: "KEY" }, body: { value: "swordfish" } }),
    succeeded(lab.run(["notify", "set", "https://hooks.example.org/ana"], ana)),
    succeeded(lab.run(["data", "push", "corpus", "."], inWork)),
    succeeded(lab.run(["run", "--", "seq", "5000"], inWork)),
  ]);
  await lab.log({ id: 1 });
  const trainer = await lab.submit({ command: "cd $LABQ_CHECKPOINT_DIR; echo saved >> trail; cat trail; false" });
  await lab.log(trainer);
  await lab.submitMany(1500, { command: "true", gpus: 1 });
  const file = fresh.path("lab.backup");
  await succeeded(lab.run(["backup", file]));

  const whole = fs.readFileSync(file);
  const lines = `${gunzipSync(whole)}`.split(/(?<=\n)/);
  const zip = (parts) => gzipSync(parts.join(""));
  const flaws = [
    ["", "not a file that|cut short"],
    ["name,value\n", "not a file that"],
    [lines.join(""), "unzipped"],
    [zip(['{"id":1}\n']), "not a file that"],
    [zip([lines[0].replace(":1,", ":2,")]), "a newer labq"],
    [zip(lines.slice(0, -1)), "cut short"],
    [zip(lines.toSpliced(3, 1)), "page 2 is missing"],
    [zip(lines.with(3, "{\n")), "line 4 is not JSON"],
    [Buffer.concat([whole, whole]), "more follows"],
    ...[10, whole.length >> 1, whole.length - 1].map((length) => [whole.subarray(0, length), "cut short"]),
    ...[100, whole.length >> 1, whole.length - 6].map((at) => [
      whole.with(at, whole[at] ^ 1),
      "damaged|not a file|cut short",
    ]),
  ];
  for (const [bytes, message] of flaws)
    await expect(checkBackup(fresh.write("bad", bytes))).rejects.toThrow(new RegExp(message));
  expect((await fresh.run(["restore", "bad"])).stderr).toContain("bad is damaged");
  expect((await fresh.call("listJobs", { query: {} })).jobs).toEqual([]);

  const { token } = await fresh.call("createCluster", { body: { name: "physics" } });
  const [physics, asAdmin] = [fresh.client.with({ token }), { env: { LABQ_TOKEN: token } }];
  const { header } = await checkBackup(file);
  await physics.call("beginRestore", { body: header });
  for (const line of lines.slice(1, 4)) await physics.call("restorePage", { params: header, body: JSON.parse(line) });
  const limitWrites = (body) => fetch(`${fresh.url}/test/write-error`, { method: "POST", body });
  await limitWrites("Exceeded allowed rows written in Durable Objects free tier.");
  expect((await fresh.run(["restore", file], asAdmin)).stderr).toMatch(/daily limit .* stopped after 3 of \d+ pages/);
  await limitWrites("");
  await fresh.stopScheduler();
  await fresh.startScheduler(secrets);
  expect((await fresh.run(["ls"], asAdmin)).stderr).toContain("is being restored");

  const said = await succeeded(fresh.run(["restore", file], asAdmin));
  const expected = [
    ...["1502 jobs", "LABQ_SIGNING_KEY is another", "this is physics", "new tokens: ana", "join token: gpu", "ana/KEY"],
    ...['notify set" again: ana', "1 of the 1 code", "corpus@1", "of job 1.", "there are 1500"],
  ];
  for (const words of expected) expect(said).toContain(words);
  expect((await physics.call("getStats")).jobs).toMatchObject({ queued: 1500, succeeded: 1 });

  await agent.kill();
  const identity = fs.readFileSync(lab.path("agent-gpu/identity.json"), "utf8");
  lab.write("agent-gpu/identity.json", identity.replace(lab.url, fresh.url));
  await fresh.addAgent("gpu", { ...asAdmin, state: lab.path("agent-gpu") });
  await physics.call("retryJob", { params: { id: trainer.id } });
  expect((await fresh.run(["logs", "--follow", `${trainer.id}`], asAdmin)).stdout).toBe("saved\nsaved\n");
});

test("a backup that fails or is interrupted leaves the earlier file, and nothing in the cluster", async (context) => {
  const lab = await startLab(context);
  // Enough pages to outlast the rate limit's burst, so that a backup takes many seconds.
  await lab.submitMany(150, { command: "x".repeat(100_000) });
  await lab.configure({ maxRequestsPerSecond: 1 });
  lab.write("saved/lab.backup", "good");
  const tables = async () => Object.keys((await lab.inspect()).rows);
  const before = await tables();
  const begin = async () => {
    const backup = lab.labq(["backup", "saved/lab.backup"]);
    await eventually("a partial file", () => fs.readdirSync(lab.path("saved")).length > 1);
    return backup;
  };
  const admin = await lab.person("ana", "admin");
  const replaced = await begin();
  await admin.client.call("beginBackup");
  expect(await replaced.done).toMatchObject({ code: 1, stderr: expect.stringContaining("another backup has begun") });
  const interrupted = await begin();
  process.kill(interrupted.pid, "SIGINT");
  expect(await interrupted.done).toMatchObject({ code: 1, stderr: expect.stringContaining("no backup was saved") });
  expect([fs.readdirSync(lab.path("saved")), lab.lines("saved/lab.backup")]).toEqual([["lab.backup"], ["good"]]);
  expect(await tables()).toEqual(before);
});

test("for each job, a backup reads about four rows and writes none, and a restore writes seven", async (context) => {
  const [lab, fresh] = await Promise.all([startLab(context), startLab(context)]);
  const billOfBackup = async () => {
    const before = await lab.bill();
    await succeeded(lab.run(["backup", fresh.path("lab.backup")]));
    const after = await lab.bill();
    return { read: after.rowsRead - before.rowsRead, written: after.rowsWritten - before.rowsWritten };
  };
  await lab.call("getStats");
  const empty = await billOfBackup();
  const count = 3000;
  await lab.submitMany(count, { command: "true", jobSet: "s" });
  await lab.call("cancelJobSet", { params: { queue: "admin", set: "s" } });
  await expect.poll(async () => (await lab.call("getStats")).jobs.cancelled).toBe(count);
  const full = await billOfBackup();
  expect((full.read - empty.read) / count).toBeLessThan(5);
  expect(full.written).toBeLessThan(200);
  await succeeded(fresh.run(["restore", "lab.backup"]));
  expect((await fresh.bill()).rowsWritten / count).toBeLessThan(7.5);
});
