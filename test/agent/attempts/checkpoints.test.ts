import fs from "node:fs";
import { describe, expect, test } from "vitest";
import { startLab } from "../../support/lab.ts";
import { eventually } from "../../support/scratch.ts";

const IN = 'cd "$LABQ_CHECKPOINT_DIR"; ';
/** Prints the workers that it has run on, as its checkpoint has them. */
const TRAIN = `${IN}printf %s $LABQ_WORKER >> trail; cat trail; exit 1`;

async function startWorkers(context, argsByName) {
  const lab = await startLab(context);
  fs.chmodSync(lab.dir, 0o755);
  fs.mkdirSync(lab.path("nfs"));
  fs.chmodSync(lab.path("nfs"), 0o1777);
  const start = (name) => lab.addAgent(name, { args: argsByName[name] });
  const names = Object.keys(argsByName);
  const agents = Object.fromEntries(await Promise.all(names.map(async (name) => [name, await start(name)])));
  const allow = (...allowed) =>
    Promise.all(
      names.map((name) => lab.call(allowed.includes(name) ? "resumeWorker" : "drainWorker", { params: { name } })),
    );
  return Object.assign(lab, {
    allow,
    async turnOff(name) {
      await agents[name].kill();
      await eventually(`${name} to be offline`, async () => (await lab.worker(name)).state === "offline");
    },
    turnOn: async (name) => (agents[name] = await start(name)),
    async retryOn(job, ...allowed) {
      await allow(...allowed);
      await lab.call("retryJob", { params: { id: job.id } });
      return lab.log(job);
    },
  });
}

const SHARED = ["--shared-dir", "nfs"];

describe.concurrent("checkpoints", () => {
  test("follow a job whole, into and out of a shared folder, and draw it back to their worker", async (context) => {
    const lab = await startWorkers(context, { a: [], b: [], s: SHARED });
    await lab.allow("b");
    const make = "mkdir -p d/empty; head -c 9000000 /dev/urandom > 'd/w é'; chmod +x d/w*; ln -s /etc/passwd link";
    const check = "test -x d/w* -a -d d/empty -a -L link && cksum d/w* | cmp - sum";
    const job = await lab.submit({
      command: `${IN}[ -e sum ] || { ${make}; cksum d/w* > sum; }; ${check} && ${TRAIN}`,
    });
    expect(await lab.log(job)).toBe("b");
    expect(await lab.retryOn(job, "a", "b")).toBe("bb");
    expect(await lab.retryOn(job, "s")).toBe("bbs");
    expect(fs.globSync(lab.path(`nfs/checkpoints/*-${job.id}/sum`))).toHaveLength(1);
    expect(await lab.retryOn(job, "a")).toBe("bbsa");
    const [, aside] = /^\n\[labq: .* are now in (.*)\]\nbbsas$/.exec(await lab.retryOn(job, "s"));
    expect(fs.readFileSync(`${aside}/trail`, "utf8")).toBe("bbs");
  });

  test("on a worker that is off are named in the log, and no later fetch writes over them", async (context) => {
    const lab = await startWorkers(context, { a: [], b: [], c: [] });
    await lab.allow("a");
    const job = await lab.submit({ command: `[ $LABQ_WORKER != c -o $LABQ_ATTEMPT = 5 ] || exit 1; ${TRAIN}` });
    expect(await lab.log(job)).toBe("a");
    await lab.turnOff("a");
    expect(await lab.retryOn(job, "b")).toMatch(/are on a, which is offline. This attempt starts without them\]\nb$/);
    expect((await lab.run(["get", `${job.id}`, "--checkpoints", "--to", "got"])).code).toBe(0);
    expect(fs.readdirSync(lab.path("got"))).toEqual(["trail"]);
    await lab.turnOn("a");
    const [, aside] = /are now in (.*)\]\nba$/.exec(await lab.retryOn(job, "a"));
    expect([fs.readFileSync(`${aside}/trail`, "utf8"), fs.existsSync(`${aside}.resumable`)]).toEqual(["a", true]);
    fs.rmSync(lab.path(`agent-a/checkpoints/${job.id}`), { recursive: true });
    expect(await lab.retryOn(job, "c")).toMatch(/have gone from a. This attempt starts from older .* on b\]\n$/);
    expect(await lab.retryOn(job, "c")).toBe("bc");
  });

  test("stay with their ranks when a gang's ranks swap workers, and are laid out as outputs are", async (context) => {
    const lab = await startWorkers(context, { a: [], b: [], c: [] });
    await lab.allow("b", "c");
    const save = `${IN}printf %s $LABQ_NODE_RANK$LABQ_WORKER >> trail; cat trail; echo > same; echo > only-$LABQ_NODE_RANK`;
    const done = lab.path("done");
    const meet = `touch ${done}$LABQ_ATTEMPT$LABQ_NODE_RANK; until [ -e ${done}\${LABQ_ATTEMPT}0 -a -e ${done}\${LABQ_ATTEMPT}1 ]; do sleep 0.05; done`;
    const job = await lab.submit({ command: `${save}; ${meet}; exit 1`, nodes: 2 });
    expect(await lab.log(job)).toBe("0b");
    expect(await lab.retryOn(job, "a", "c")).toMatch(/now in .*\]\n0b0c$/);
    expect(await lab.log(job, { rank: 1 })).toBe("1c1a");
    expect(await lab.retryOn(job, "a", "b", "c")).toBe("0b0c0c");
    await lab.run(["get", `${job.id}`, "--checkpoints", "--to", "got"]);
    const files = ["only-0", "only-1", "rank-1", "rank-1/trail", "same", "trail"];
    expect(fs.readdirSync(lab.path("got"), { recursive: true }).sort()).toEqual(files);
    expect(fs.readFileSync(lab.path("got/rank-1/trail"), "utf8")).toBe("1c1a1a");
  });

  test("of a gang are resumed rank by rank, or as one shared folder", async (context) => {
    const lab = await startWorkers(context, { a: [], b: [], c: [], s: SHARED, t: SHARED });
    const command = `${IN}printf x >> rank-$LABQ_NODE_RANK; echo $(ls) $(cat rank-$LABQ_NODE_RANK)`;
    const run = async (workers, resume) =>
      lab.until(await lab.submit({ command, nodes: 2, workers, resume: resume?.id }), "succeeded");
    const logsOf = (job) => Promise.all([0, 1].map((rank) => lab.log(job, { rank })));
    const [local, shared] = [await run(["a", "b"]), await run(["s", "t"])];
    for (const workers of [
      ["b", "c"],
      ["s", "t"],
    ]) {
      expect(await logsOf(await run(workers, local))).toEqual(["rank-0 xx\n", "rank-1 xx\n"]);
      expect(await logsOf(await run(workers, shared))).toEqual(["rank-0 rank-1 xx\n", "rank-0 rank-1 xx\n"]);
    }
  });

  test("of an ended job are copied for one that resumes it, which waits for them and never starts without", async (context) => {
    const lab = await startWorkers(context, { a: [], b: [], s: SHARED, t: SHARED });
    const run = (worker, resume, command = TRAIN) => lab.submit({ command, workers: [worker], resume: resume?.id });
    const first = await lab.until(await run("a"), "failed");
    const resumed = await Promise.all(["a", "b", "s"].map((worker) => run(worker, first)));
    expect(await Promise.all(resumed.map((job) => lab.log(job)))).toEqual(["aa", "ab", "as"]);
    expect(await lab.retryOn(resumed[1], "a", "b", "s", "t")).toBe("abb");
    await lab.turnOff("s");
    expect([await lab.log(await run("t", resumed[2])), await lab.log(await run("b", resumed[2]))]).toEqual([
      "ast",
      "asb",
    ]);

    const [empty, waiting] = [await lab.until(await run("a", undefined, "true"), "succeeded"), await run("absent")];
    await expect(run("a", empty)).rejects.toThrow("left no checkpoints");
    await expect(run("a", waiting)).rejects.toThrow("has not ended");
    await lab.cancel(waiting);
    await expect(run("a", waiting)).rejects.toThrow("never ran");
    await expect(lab.submit({ command: "true", nodes: 2, resume: first.id })).rejects.toThrow("had 1 rank");
    const ben = await lab.person("ben");
    await expect(ben.client.submit({ command: "true", resume: first.id })).rejects.toThrow("belongs to admin");
    const get = (job, options) => lab.run(["get", `${job.id}`, "--checkpoints"], options);
    expect((await get(first, ben)).stderr).toContain("belongs to admin");

    await lab.turnOff("a");
    const patient = await run("b", first);
    expect(patient).toMatchObject({
      state: "queued",
      reason: { message: expect.stringContaining("on a, which is offline") },
    });
    expect(await get(first)).toMatchObject({ code: 1, stderr: expect.stringContaining("on a, which is offline") });
    await lab.turnOn("a");
    expect(await lab.log(patient)).toBe("ab");

    fs.rmSync(lab.path(`agent-a/checkpoints/${first.id}`), { recursive: true });
    const { reason } = await lab.until(await run("b", first), "failed");
    expect(reason).toEqual({ code: "start_failed", message: expect.stringContaining("have gone from a") });
    expect((await get(first)).stderr).toContain("has no checkpoints");
  });

  test("are fetched with progress, through a cancel, an outage and a restart of either agent", async (context) => {
    const lab = await startWorkers(context, { b: [] });

    const holder = await lab.addAgent("a");
    const first = await lab.submit({ command: `${IN}truncate -s 100M w; date >> w; cksum w`, workers: ["a"] });
    const sum = await lab.log(first);
    const resume = () => lab.submit({ command: `${IN}cksum w`, workers: ["b"], resume: first.id });
    process.kill(holder.pid, "SIGSTOP");
    const [cancelled, job] = [await resume(), await resume()];
    await lab.until(job, ({ reason }) => /b is fetching the checkpoints/.test(reason.message));
    const stranger = await lab.addProtocolWorker("stranger");
    const [attempt] = fs.readdirSync(lab.path("agent-b/attempts")).filter((name) => name.startsWith(`${job.id}-`));
    const query = { jobId: job.id, attempt: 1, nonce: attempt.replace(/^\d+-\d+-/, ""), source: 0 };
    await expect(stranger.client.connect("fetchCheckpoints", { query }, {})).rejects.toThrow("did not run");
    await lab.cancel(cancelled);
    await lab.until(cancelled, "cancelled");
    await lab.turnOff("b");
    await lab.turnOn("b");
    await lab.stopScheduler();
    await holder.kill();
    await lab.startScheduler();
    const restarted = await lab.addAgent("a");
    await eventually("the copy to begin", () => lab.exists(`agent-b/checkpoints/${job.id}.fetching-1-0/w`));
    await restarted.kill();
    await lab.addAgent("a");
    expect(await lab.log(job)).toBe(sum);
    expect(fs.readdirSync(lab.path("agent-b/checkpoints"))).toEqual([`${job.id}`]);
  });

  test.skipIf(process.getuid() !== 0)("are read and written as each job's own user (needs root)", async (context) => {
    const asOwner = ["--run-as", "owner"];
    const lab = await startWorkers(context, { a: asOwner, b: asOwner, s: [...asOwner, ...SHARED] });
    const [ana, boss] = [await lab.person("ana"), await lab.person("boss", "admin")];
    for (const [name, unixUser] of Object.entries({ ana: "nobody", boss: "daemon" }))
      await lab.call("putUser", { params: { name }, body: { unixUser } });
    const command = `${IN}umask 077; echo 7 > step; ln -s ${lab.path("agent-a/identity.json")} link`;
    const first = await lab.until(await ana.client.submit({ command, workers: ["a"] }), "succeeded");
    const resume = (worker) =>
      boss.client.submit({ command: `${IN}stat -c '%U %a %F' . step link`, workers: [worker], resume: first.id });
    for (const job of await Promise.all(["a", "b", "s"].map(resume)))
      expect(await lab.log(job)).toBe("daemon 700 directory\ndaemon 600 regular file\ndaemon 777 symbolic link\n");
    lab.write(`agent-a/checkpoints/${first.id}/roots`, "secret", 0o600);
    expect((await lab.until(await resume("b"), "failed")).reason.message).toContain("Permission denied");
  });
});
