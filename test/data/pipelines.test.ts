import fs from "node:fs";
import { expect, test } from "vitest";
import { OutputsFetch } from "../../agent/inputs/job-outputs.ts";
import { startLab } from "../support/lab.ts";
import { spiedOn } from "./support.ts";

test("options and spec files name jobs and sets, and a set's outputs land under their ids", async (context) => {
  const lab = await startLab(context);
  const submit = async (...args) => ({ id: Number((await lab.run(["submit", "--no-code", ...args])).stdout) });
  const shell = (script) => ["--", "sh", "-c", script];
  await submit("--job-set", "s", "--output", "d", ...shell("mkdir d; echo 21 > d/x"));
  await submit("--job-set", "s", "--input", "in=job:last", "--output", "**", ...shell("cat in/d/x in/d/x > y"));
  await submit("--job-set", "s", "--output", "z", "--after-any", "last,set:admin/s", ...shell("echo > z; false"));
  await submit("--job-set", "s", "--", "true");
  lab.write(
    "job.yaml",
    "command: find -L runs -type f | sort; cat runs/2/y\nafter_any: [set:s, 1]\ninputs: {runs: set:s}",
  );
  const report = await submit("-f", lab.path("job.yaml"));
  const strict = await submit("--after", "1,set:s", "--", "true");
  expect((await lab.job(strict)).spec).toMatchObject({ after: [1], afterSets: ["s"] });
  await lab.addAgent("cpu");
  expect(await lab.log(report)).toBe("runs/1/d/x\nruns/2/y\n21\n21\n");
  expect((await lab.run(["show", `${report.id}`])).stdout).toMatch(/After any +1, set:s\n[\s\S]*runs=set:admin\/s/);
  await lab.until(strict, "cancelled");
});

test("a gang's outputs land as labq get puts them, are fetched once, and are mended", async (context) => {
  const lab = await startLab(context);
  for (const name of ["a", "b"]) await lab.addAgent(name);
  const command = "mkdir d; echo $LABQ_NODE_RANK > d/x; echo true > run; chmod +x run";
  const gang = await lab.submit({ command, nodes: 2, outputs: ["**"] });
  const run = async (command) =>
    lab.log(await lab.submit({ command, workers: ["a"], inputs: { in: `job:${gang.id}` } }));
  const look = "cd in/ && find . | sort | xargs stat -c '%n %a' && cat d/x rank-1/d/x";
  const stored = ". 555\n./d 555\n./d/x 444\n./rank-1 555\n./rank-1/d 555\n./rank-1/d/x 444\n./run 555\n0\n1\n";
  const before = (await lab.bill()).r2Reads;
  expect(await Promise.all([run(look), run(look)])).toEqual([stored, stored]);
  // Two manifests and three files.
  expect((await lab.bill()).r2Reads - before).toBe(5);
  lab.write("outside/x", "kept\n");
  for (const harm of [
    "echo 9 > d/x; touch new; chmod -x run",
    `rm -r d run; ln -s ${lab.path("outside")} d; mkdir run`,
  ]) {
    expect(await run(`set -e; cd -P in; chmod -R u+w .; ${harm}`)).toBe("");
    expect(await run(look)).toBe(stored);
  }
  expect(lab.lines("outside/x")).toEqual(["kept"]);
});

test("a fetch goes on where it stopped and renews its ticket, which reads one job's files", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("cpu");
  const parent = await lab.submit({ command: "echo 0123456789 > x", outputs: ["x"] });
  const reader = await lab.until(
    await lab.submit({ command: lab.gate(), inputs: { in: `job:${parent.id}` } }),
    "running",
  );
  const [attemptDir] = fs.globSync(lab.path(`agent-cpu/attempts/${reader.id}-*`));
  const ref = { jobId: reader.id, attempt: 1, nonce: attemptDir.split(`/${reader.id}-1-`)[1] };
  const { credential } = JSON.parse(fs.readFileSync(lab.path("agent-cpu/identity.json"), "utf8"));
  const worker = lab.client.with({ token: credential });
  await expect(worker.call("listInput", { query: { ...ref, input: 1 } })).rejects.toThrow("has no such input");
  const [{ ticket }] = (await worker.call("listInput", { query: { ...ref, input: 0 } })).jobs;
  await expect(worker.with({ token: ticket }).upload("PUT", "/v1/agent/outputs/manifest", "{}")).rejects.toThrow(
    "not valid",
  );

  const answers = [
    new Response("01234"),
    Response.json({ error: { code: "unauthorized", message: "" } }, { status: 401 }),
  ];
  const client = spiedOn(worker, (_, route) => (route.endsWith("/file") ? answers.shift() : undefined));
  fs.mkdirSync(lab.path("scratch"));
  const filling = { dir: lab.path("copy"), scratchDir: lab.path("scratch"), signal: context.signal };
  const input = { kind: "job", source: "job:1", jobId: parent.id };
  await new OutputsFetch(client, ref, input, 0, { ...filling, reserve() {}, progress() {} }).run();
  expect([answers, lab.lines("copy/x")]).toEqual([[], ["0123456789"]]);
  lab.open();
});

test.skipIf(process.getuid() !== 0)(
  "under --run-as owner, only the reader's account reads the copy",
  async (context) => {
    const lab = await startLab(context);
    fs.chmodSync(lab.dir, 0o755);
    const [ana, ben] = [await lab.person("ana"), await lab.person("ben")];
    await lab.call("putUser", { params: { name: "ana" }, body: { unixUser: "nobody" } });
    await lab.call("putUser", { params: { name: "ben" }, body: { unixUser: "daemon" } });
    await lab.addAgent("cpu", { args: ["--run-as", "owner"] });
    const { id } = await ana.client.submit({ command: "echo private > x", outputs: ["x"] });
    const inputs = { in: `job:${id}` };
    const log = await lab.log(await ana.client.submit({ command: "realpath in/x; cat in/x; echo > in/x", inputs }));
    expect(log).toMatch(/\nprivate\n.*Permission denied/);
    expect(await lab.log(await ben.client.submit({ command: `cat ${log.split("\n")[0]}` }))).toContain(
      "Permission denied",
    );
    await expect(ben.client.submit({ command: "true", inputs })).rejects.toMatchObject({ status: 403 });
  },
);
