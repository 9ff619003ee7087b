import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { expect, test } from "vitest";
import { parseJobSpec } from "../../src/protocol/job-spec.ts";
import { MIB } from "../../src/protocol/limits.ts";
import { startLab } from "../support/lab.ts";
import { eventually } from "../support/scratch.ts";
import { push, pushByHand } from "./support.ts";

const run = async (lab, command, source = "data:d", fields = {}) =>
  lab.log(await lab.submit({ command, inputs: { data: source }, ...fields }));

test.each([
  [{ "../x": "data:d" }, "must be a path inside the job's folder"],
  [{ "/x": "data:d" }, "must be a path inside the job's folder"],
  [{ ".": "data:d" }, "must be a path inside the job's folder"],
  [{ a: "data:d", "./a/b": "data:d" }, "is inside the input a"],
  [{ a: "d" }, "must be data:NAME[@VERSION]"],
  [{ a: "data:d@0" }, "must be data:NAME[@VERSION]"],
  [{ a: "job:0" }, "job:ID or set:NAME"],
  [{ a: "set:a/b/c" }, "job:ID or set:NAME"],
  [{ a: "constructor:d" }, "must be data:NAME[@VERSION]"],
])("the inputs %j are refused", (inputs, message) => {
  expect(() => parseJobSpec({ command: "true", inputs })).toThrow(message);
});

test("an input is fixed at the submit, takes the place of the code's folder, and is no output", async (context) => {
  const lab = await startLab(context);
  lab.write("d/x", "first\n");
  await push(lab, "d", "d");
  lab.write("work/in/[d]/stale");
  lab.write(
    "work/job.yaml",
    "command: cat in/*/*; echo > made\ninputs:\n  ./in/[d]/: data:d\noutputs: ['**']\nkey: k\n",
  );
  const submit = async () => ({
    id: Number((await lab.run(["submit", "-f", "job.yaml"], { cwd: lab.path("work") })).stdout),
  });
  const job = await submit();
  lab.write("d/x", "second\n");
  await push(lab, "d", "d");
  expect(await submit()).toEqual(job);
  await lab.call("removeDataset", { params: { name: "d" }, query: {} });
  await lab.addAgent("cpu");
  expect(await lab.log(job)).toBe("first\n");
  expect((await lab.run(["show", `${job.id}`])).stdout).toMatch(/Inputs +in\/\[d\]=data:d@1\n/);
  await lab.until(job, ({ outputsState }) => outputsState === "complete");
  const { files, notes } = await lab.call("listOutputs", { params: job, query: {} });
  expect([files.map(({ path }) => path), notes.filter((note) => note.includes("link"))]).toEqual([["made"], []]);

  await push(lab, "d", "d");
  fs.symlinkSync(lab.path("d"), lab.path("work/up"));
  const refused = await lab.run(["run", "--input", "up/x=data:d", "--", "true"], { cwd: lab.path("work") });
  expect(refused.stderr).toContain("the code has a link or a file where up/x needs a folder");
  expect(lab.lines("d/x")).toEqual(["second"]);
  await pushByHand(lab.client, "long", { entries: [["folder", "x".repeat(300)]] });
  const { reason } = await lab.until(await lab.submit({ command: "true", inputs: { a: "data:long" } }), "failed");
  expect(reason.message).toContain("data:long@1 has a name that this disk cannot hold");
});

test("whatever a job does to its input, the next sees what was stored", async (context) => {
  const lab = await startLab(context);
  for (const name of ["a/x", "b/x"]) lab.write(`d/${name}`, `${name}\n`);
  await push(lab, "d", "d");
  await lab.addAgent("cpu");
  const look = "cd data/ && find . | sort | xargs stat -c '%n %a' && cat a/x b/x";
  const stored = await run(lab, look);
  expect(stored).toBe(". 555\n./a 555\n./a/x 444\n./b 555\n./b/x 444\na/x\nb/x\n");
  const harms = [
    "cp -p a/x $TMPDIR/x; echo A/X > a/x; touch -r $TMPDIR/x a/x",
    "mv a c; mv b a; mv c b; mkdir -p new/deep; rm b/x; ln -s /etc/passwd b/x",
    'here=$(pwd -P); chmod u+w ..; cd /; rm -r "$here"; ln -s /etc "$here"',
  ];
  for (const harm of harms) {
    expect(await run(lab, `set -e; cd -P data; chmod -R u+w .; ${harm}`)).toBe("");
    expect(await run(lab, look)).toBe(stored);
  }
});

test("jobs share one fetch, go where their data is, and fetch little for its next version", async (context) => {
  const lab = await startLab(context);
  lab.write("d/large", randomBytes(5 * MIB));
  await push(lab, "d", "d");
  const agent = await lab.addAgent("z");
  const readsOf = async (work) => {
    const before = (await lab.bill()).r2Reads;
    await work();
    return (await lab.bill()).r2Reads - before;
  };
  // The root; the root and the page; those two and the pack.
  expect(await readsOf(() => Promise.all([1, 2, 3].map(() => run(lab, "true"))))).toBe(6);
  await lab.addAgent("a");
  await agent.kill();
  await lab.addAgent("z");
  await lab.evict();
  expect(await lab.log(await lab.submit({ command: "echo $LABQ_WORKER" }))).toBe("a\n");
  expect(await readsOf(async () => expect(await run(lab, "echo $LABQ_WORKER")).toBe("z\n"))).toBe(0);

  fs.renameSync(lab.path("d/large"), lab.path("d/moved"));
  await push(lab, "d", "d");
  const look = "echo $LABQ_WORKER; wc -c < data/moved";
  expect(await readsOf(async () => expect(await run(lab, look)).toBe(`z\n${5 * MIB}\n`))).toBe(3);

  await lab.until(await lab.submit({ command: lab.gate(), cpus: 8, workers: ["z"] }), "running");
  expect(await run(lab, "echo $LABQ_WORKER")).toBe("a\n");
});

test("a copy in use is kept past the cache's limit, by a restarted agent too", async (context) => {
  const lab = await startLab(context);
  for (const name of ["d", "e"]) {
    lab.write(`${name}/x`, name.repeat(2 * MIB));
    await push(lab, name, name);
  }
  const options = { args: ["--data-cache", "1MB"] };
  const agent = await lab.addAgent("cpu", options);
  const job = await lab.submit({ command: `${lab.gate()}; wc -c < data/x`, inputs: { data: "data:d" } });
  await lab.until(job, "running");
  await agent.kill();
  await lab.addAgent("cpu", options);
  await run(lab, "true", "data:e");
  await eventually("the unused copy to go", () => fs.readdirSync(lab.path("agent-cpu/trees")).length === 1);
  lab.open();
  expect(await lab.log(job)).toBe(`${2 * MIB}\n`);
});

test.skipIf(process.getuid() !== 0)("under --run-as owner, only its owner reads a private copy", async (context) => {
  const lab = await startLab(context);
  fs.chmodSync(lab.dir, 0o755);
  const [ana, ben] = [await lab.person("ana"), await lab.person("ben")];
  await lab.call("putUser", { params: { name: "ana" }, body: { unixUser: "nobody" } });
  await lab.call("putUser", { params: { name: "ben" }, body: { unixUser: "daemon" } });
  await lab.addAgent("cpu", { args: ["--run-as", "owner"] });
  lab.write("d/x", "private\n");
  await push(lab, "d", "d", ana);
  const runAs = async ({ client }, command, inputs) => lab.log(await client.submit({ command, inputs }));
  const inputs = { data: "data:d" };
  const [file, content] = (await runAs(ana, "realpath data/x; cat data/x", inputs)).split("\n");
  expect(content).toBe("private");
  expect(await runAs(ben, `cat ${file}`)).toContain("Permission denied");
  expect(await runAs(ana, "chmod u+w data/x", inputs)).toContain("not permitted");
  await runAs(ana, "cd -P data/..; chmod u+w .; mv files old; mkdir files", inputs);
  expect(await runAs(ana, "cat data/x", inputs)).toBe("private\n");

  await push(lab, "d", "d", { ...ana, isShared: true });
  const look = "realpath data/x; cat data/x";
  expect(await runAs(ben, look, inputs)).toBe(await runAs(ana, look, inputs));
});
