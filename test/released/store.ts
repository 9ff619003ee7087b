// Stores a small cluster, an agent's state and a login as this version makes them, for later versions to open.
// Run it once for a release that changes a stored format: node scripts/launch.js node test/released/store.ts
import fs from "node:fs";
import path from "node:path";
import { VERSION } from "../../src/protocol/version.ts";
import { Lab } from "../support/lab.ts";
import { eventually } from "../support/scratch.ts";
import setup from "../support/setup.ts";
import { storeAdditions } from "./additions-0.2.0.ts";
import { packLab } from "./archive.ts";

await setup();
const lab = new Lab();
process.on("exit", () => lab.remove());
await lab.startScheduler();
const ana = await lab.person("ana");
const physics = await lab.call("createCluster", { body: { name: "physics" } });
await lab.client.with(physics).submit({ command: "true", name: "theirs" });
await lab.run(["login", lab.url, ana.token]);
await lab.call("putQueue", { params: { queue: "vision" }, body: { weight: 2, members: ["ana"] } });
await ana.client.call("putSecret", { params: { name: "PASSWORD" }, body: { value: "swordfish" } });

const jobs = {};
const submit = async (name, spec) =>
  (jobs[name] = await ana.client.submit({ name, key: name, command: "true", ...spec }));
await lab.cancel(await submit("archived"));
await lab.configure({ jobRetentionSeconds: 1 });
await eventually("the archive", async () => (await lab.request("GET", `/v1/jobs/${jobs.archived.id}`)).status === 404);
// The stored cluster will be opened years from now.
await lab.configure({
  jobRetentionSeconds: null,
  logRetentionSeconds: null,
  outputRetentionSeconds: null,
  snapshotRetentionSeconds: null,
});

const scripted = {};
for (const state of ["starting", "running", "stopping", "unreachable"]) {
  const worker = await lab.addProtocolWorker(state, {
    labels: { state },
    dedicatedTo: "state",
    gpus: 1,
    mode: "manual",
  });
  await submit(state, { workerLabels: { state }, gpus: 1, queue: "vision" });
  worker.send({ type: "accept", nonce: (await worker.take("offer")).nonce });
  const { ref } = (await worker.take("start")).order;
  if (state !== "starting") worker.report({ type: "started", ref });
  await lab.until(jobs[state], state === "starting" ? state : "running");
  if (state === "stopping") await lab.cancel(jobs[state]);
  if (state === "unreachable") await worker.close();
  await lab.until(jobs[state], state);
  scripted[state] = ref;
}

// A job's variables are in the journal, so the agent gets none of this machine's.
const withheld = Object.fromEntries(Object.keys(process.env).map((name) => [name, undefined]));
const env = { ...withheld, ...{ PATH: "/usr/bin:/bin", HOME: lab.dir, TMPDIR: lab.dir } };
const agent = await lab.addAgent("real", { args: ["--no-cgroup"], env });
lab.write("project/train.sh", 'seq 3000; echo "$PASSWORD" >model');
const flags = ["--code", "project", "--output", "model", "--secret", "PASSWORD", "--json"];
jobs.succeeded = JSON.parse((await lab.run(["submit", ...flags, "--", "sh", "train.sh"], ana)).stdout);
await lab.until(jobs.succeeded, ({ logState, outputsState }) => logState === "complete" && outputsState === "complete");
await lab.until(
  await submit("failed", { command: 'echo "try $LABQ_ATTEMPT"; [ "$LABQ_ATTEMPT" -gt 2 ]', retries: 1 }),
  "failed",
);
await lab.cancel(await submit("cancelled", { held: true }));
await submit("held", {
  held: true,
  command: "sh train.sh",
  code: jobs.succeeded.spec.code,
  secrets: ["PASSWORD"],
  outputs: ["model"],
});
await submit("dependent", { after: [jobs.running.id] });
await lab.submitMany(60, { command: "true", jobSet: "sweep", workerLabels: { room: "new" } });
const additions = await storeAdditions(lab, ana);

// Two jobs end while their agent is away, and the machine goes down under another.
await lab.until(await submit("unreported", { command: "until [ -e ../go ]; do sleep 0.1; done; seq 3000" }), "running");
const resuming = 'cd "$LABQ_CHECKPOINT_DIR"; cat step || { echo 7 >step; exec sleep 999; }';
await lab.until(await submit("interrupted", { command: resuming, preemptible: true }), "running");
await lab.stopScheduler();
await agent.kill();
lab.write("agent-real/work/go");
await eventually("the jobs' ends", () => fs.globSync(lab.path("agent-real/attempts/*/done")).length === 2);

const ids = Object.fromEntries(Object.entries(jobs).map(([name, { id }]) => [name, id]));
lab.write("known.json", JSON.stringify({ ids, scripted, additions, physicsToken: physics.token }));
fs.writeFileSync(path.join(import.meta.dirname, `stored-${VERSION}.tgz`), await packLab(lab), { flag: "wx" });
await lab.close();
process.exit();
