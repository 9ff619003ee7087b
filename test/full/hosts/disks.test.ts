// Each agent here has its state on a small tmpfs, in a mount namespace of its own.
import fs from "node:fs";
import { beforeEach, expect, test } from "vitest";
import { startLanHosts } from "../../support/hosts/lan-hosts.ts";
import { outputOf, skipUnlessRoot } from "../../support/hosts/namespaces.ts";
import { startLab } from "../../support/lab.ts";

beforeEach(skipUnlessRoot);

async function labWithSmallDisk(context) {
  const lab = await startLab(context);
  const [host] = await startLanHosts(lab, ["ada"]);
  const run = (script) => outputOf(host.start("sh", ["-ec", script]), script);
  fs.mkdirSync(lab.path("agent-ada"));
  await run("mount -t tmpfs -o size=32m,nr_inodes=2000 small agent-ada");
  const addAgent = () => host.addAgent({ args: ["--min-free-disk", "4MB"] });
  return { lab, run, addAgent, agent: await addAgent() };
}

const FILLERS = {
  bytes: "cat /dev/zero > filler",
  inodes: "n=0; while true > filler$n; do n=$((n + 1)); done",
};

test.for(Object.entries(FILLERS))(
  "after a job has used up the %s, its log, outputs and checkpoints are kept, and the worker goes on",
  async ([, fill], context) => {
    const { lab, run } = await labWithSmallDisk(context);
    const command = `seq 9999; echo 1 > result; echo 2 > $LABQ_CHECKPOINT_DIR/weights; sleep 1; ${fill}; exit 3`;
    const job = await lab.submit({ command, outputs: ["result"] });
    expect(await lab.until(job, "failed")).toMatchObject({ exitCode: 3 });
    await lab.until(await lab.submit({ command: "true" }), "succeeded");
    await lab.until(job, ({ logState, outputsState }) => logState === "complete" && outputsState === "complete");
    expect(await lab.log(job)).toContain("\n9999\n");
    expect(await run(`cat agent-ada/checkpoints/${job.id}/weights`)).toBe("2\n");
  },
);

test("with no inodes left a worker declines jobs, keeps a neighbour's result, and can restart", async (context) => {
  const { lab, agent, addAgent } = await labWithSmallDisk(context);
  const neighbour = await lab.submit({ command: `echo ready; ${lab.gate()}; echo finished` });
  await expect.poll(async () => `${await lab.logSoFar(neighbour)}`).toBe("ready\n");
  const filler = await lab.submit({ command: `${FILLERS.inodes}; touch ${lab.path("full")}; sleep 999` });
  await expect.poll(() => lab.exists("full")).toBe(true);
  const waiting = await lab.submit({ command: "true" });
  await expect.poll(async () => (await lab.job(waiting)).reason.message).toContain("almost no inodes left");

  lab.open();
  await lab.until(neighbour, "succeeded");
  expect(await lab.log(neighbour)).toBe("ready\nfinished\n");
  await agent.kill();
  await addAgent();
  await lab.cancel(filler);
  expect(await lab.until(waiting, "succeeded")).toMatchObject({ attempt: 1 });
});

test("a time limit can be extended with no inodes left", async (context) => {
  const { lab, run } = await labWithSmallDisk(context);
  const job = await lab.submit({
    command: `${FILLERS.inodes}; touch ${lab.path("full")}; sleep 999`,
    timeLimitSeconds: 600,
  });
  await expect.poll(() => lab.exists("full")).toBe(true);
  await lab.call("changeJob", { params: job, body: { timeLimitSeconds: 3600 } });
  await expect.poll(() => run("ls agent-ada/attempts/*")).toContain("limit.360000");
});

test("--keep holds for folders that their jobs made read-only or unreadable", async (context) => {
  const lab = await startLab(context);
  const asOrdinaryUser = ["--bounding-set=-dac_override,-dac_read_search,-fowner", process.execPath, "bin/labq.js"];
  const flags = ["--state", lab.path("state"), "--gpus", "none", "--keep", "1MB", "--min-free-disk", "0"];
  lab.start("setpriv", [...asOrdinaryUser, "agent", ...flags], { cwd: process.cwd() });
  for (const mode of ["a-w", "0"]) {
    const fill = `mkdir data; head -c 2000000 /dev/zero > data/file; chmod ${mode} data; chmod a-w .`;
    await lab.until(await lab.submit({ command: `(${fill}); cd $LABQ_CHECKPOINT_DIR; ${fill}` }), "succeeded");
  }
  await expect
    .poll(() => ["work", "checkpoints"].flatMap((dir) => fs.readdirSync(lab.path(`state/${dir}`))))
    .toEqual([]);
});
