import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { expect, test } from "vitest";
import { push } from "../data/support.ts";
import { startLab } from "../support/lab.ts";

const rerun = (lab, { id }, body = {}, token = undefined) =>
  lab.request("POST", `/v1/jobs/${id}/rerun`, { body, token });

async function cliJob(lab, args, folder = "work", env = {}) {
  const { code, stdout, stderr } = await lab.run(args, { cwd: lab.path(folder), env });
  expect(code, stderr).toBe(0);
  return lab.job({ id: Number(stdout) });
}

test("a rerun's changes replace, merge with or displace the old fields", async (context) => {
  const lab = await startLab(context);
  await lab.call("putQueue", { params: { queue: "short" }, body: { maxTimeLimitSeconds: 60 } });
  await lab.call("putQueue", { params: { queue: "admin" }, body: { defaultTimeLimitSeconds: 3600 } });
  const set = { jobSet: "s", maxParallel: 2 };
  const cases = [
    [{ key: "k", held: true, ...set }, {}, { key: undefined, held: undefined, ...set }],
    [{ env: { A: "1", B: "2", C: "3" } }, { env: { B: 4, C: null } }, { env: { A: "1", B: "4" } }],
    [{ workers: ["a"], excludeWorkers: ["b", "c"] }, { workers: ["b"] }, { workers: ["b"], excludeWorkers: ["c"] }],
    [{}, { vramGb: 2, type: "service" }, { gpus: 1, slotPool: "service" }],
    [{ gpus: 0 }, { vramGb: 2 }, { gpus: 1 }],
    [{ vramGb: 2 }, { vramGb: null }, { gpus: 1, vramGb: undefined }],
    [{ vramGb: 2, gpuModels: ["a100"] }, { gpus: 0 }, { gpus: 0, vramGb: undefined, gpuModels: undefined }],
    [set, { queue: "short" }, { timeLimitSeconds: 60, jobSet: undefined, maxParallel: undefined }],
    [{ conda: "torch", workdir: "/w" }, { deps: "uv.lock" }, { conda: undefined, deps: "uv.lock" }],
    [{ cpus: 4 }, { cpus: 1 }, { cpus: 1, cpusRequested: true }],
  ];
  for (const [old, changes, expected] of cases) {
    const { body } = await rerun(lab, await lab.submit({ command: "true", ...old }), changes);
    expect(body.error).toBeUndefined();
    expect(Object.fromEntries(Object.keys(expected).map((field) => [field, body.spec[field]]))).toEqual(expected);
  }

  const job = await lab.submit({ command: "true", env: { SECRET: "x" } });
  const refusal = async (...args) => (await rerun(lab, ...args)).body.error.message;
  expect(await refusal(job, { gpu: 1 })).toContain('did you mean "gpus"');
  expect(await refusal(job, { gpus: -1 })).toMatch(/^gpus: /);
  expect(await refusal(job, {}, (await lab.person("ben")).token)).toBe(`job ${job.id} belongs to admin`);
  expect(await refusal(await lab.submit({ command: "cat", interactive: true }))).toContain("is interactive");
});

test("a rerun keeps its inputs' versions, waits only for unfinished jobs, and can be sent again", async (context) => {
  const lab = await startLab(context);
  lab.write("d/x", "first");
  await push(lab, "d", "d");
  const [broken, unfinished] = await lab.submitMany(2, { command: "true" });
  const old = await lab.submit({ command: "true", after: [broken.id, unfinished.id], inputs: { "./in/": "data:d" } });
  await lab.cancel(broken);
  lab.write("d/x", "second");
  await push(lab, "d", "d");

  const { status, body: job } = await rerun(lab, old, { key: "again" });
  expect([status, job.state, job.spec.after, job.inputs]).toEqual([201, "queued", [unfinished.id], { in: "data:d@1" }]);
  await lab.cancel(unfinished);
  expect(await rerun(lab, old, { key: "again" })).toMatchObject({ status: 200, body: { id: job.id } });
  expect((await rerun(lab, old, { key: "again", gpus: 1 })).status).toBe(409);
  expect((await rerun(lab, old, { inputs: { "in/": "data:d" } })).body.inputs).toEqual({ in: "data:d@2" });
});

test("a job records its commit, a rerun keeps or replaces the code, and get brings files back", async (context) => {
  const lab = await startLab(context);
  const identity = ["-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "commit.gpgSign=false"];
  const git = (...args) => `${execFileSync("git", [...identity, ...args], { cwd: lab.path("work") })}`.trim();
  const commit = () => [git("add", "."), git("commit", "--allow-empty", "-m", "work"), git("rev-parse", "HEAD")][2];
  const ana = await lab.person("ana");
  const asAna = (args, folder) => cliJob(lab, args, folder, ana.env);
  const script = "mkdir out; echo first $LR | tee out/a.txt > out/b.bin; cat out/a.txt";
  lab.write("work/app/run.sh", script);
  lab.write("work/.gitignore", "ignored");
  lab.write("work/ignored/deep/x");
  git("init", "-q");
  const submit = ["submit", "--key", "k", "--env", "LR=1", "--output", "out", "--", "sh", "run.sh"];
  const gitOf = async (folder) => (await asAna(["submit", "--held", "--", "true"], folder)).spec.git;
  expect(await gitOf("work")).toBeUndefined();
  const first = commit();
  lab.write("work/untracked");
  const old = await asAna(submit, "work/app");
  expect(old.spec.git).toEqual({ commit: first, isDirty: false });
  const second = commit();
  expect((await asAna(submit, "work/app")).id).toBe(old.id);
  expect(await gitOf("work/ignored/deep")).toBeUndefined();
  git("worktree", "add", "-q", "--detach", "../other", first);
  expect(await gitOf("other")).toEqual({ commit: first, isDirty: false });

  lab.write("work/app/run.sh", "echo second $LR");
  lab.write("work/labq.yaml", "gpus: 8");
  await lab.addAgent("cpu");
  const same = await asAna(["rerun", `${old.id}`, "--env", "LR=2"]);
  const fixed = await asAna(["rerun", `${old.id}`, "--code", "app"]);
  expect([await lab.log(same), same.spec.git]).toEqual(["first 2\n", old.spec.git]);
  expect(await lab.log(fixed)).toBe("second 1\n");
  expect((await lab.run(["show", `${fixed.id}`])).stdout).toContain(`${second.slice(0, 12)}, with uncommitted changes`);
  const bare = await asAna(["rerun", `${old.id}`, "--no-code", "--unset", "env", "--", "sh", "-c", "ls; echo $LR"]);
  expect([await lab.log(bare), bare.spec.git]).toEqual(["\n", undefined]);
  expect((await lab.run(["rerun", `${old.id}`, "13"])).stderr).toContain("takes one job");
  expect((await lab.run(["rerun", `${old.id}`])).stderr).toContain("is stored for ana alone");

  const get = (...args) => lab.run(["get", `${old.id}`, ...args]);
  expect((await get("--code", "--to", "copy")).code).toBe(0);
  expect((await get("--code", "--to", "copy")).code).toBe(0);
  expect(fs.readFileSync(lab.path("copy/run.sh"), "utf8")).toBe(script);
  expect(await get("--code", "--to", "work/app")).toMatchObject({ code: 1, stderr: expect.stringContaining("run.sh") });
  expect(fs.readdirSync(lab.path("work/app"))).toEqual(["run.sh"]);
  expect(fs.readFileSync(lab.path("work/app/run.sh"), "utf8")).toBe("echo second $LR");

  const some = await get("--only", "**/*.txt", "--only", "*.pt", "--to", "some");
  expect(some).toMatchObject({ code: 1, stderr: expect.stringMatching(/\*\.pt matches no output .*out\/b\.bin/) });
  expect(fs.readdirSync(lab.path("some/out"))).toEqual(["a.txt"]);
});

test("a rerun waits only for the sets that are still awaited", async (context) => {
  const lab = await startLab(context);
  const [broken] = await lab.submitMany(2, (index) => ({ command: "true", jobSet: `s${index}` }));
  const old = await lab.submit({ command: "true", afterSets: ["s0", "s1"], afterAny: [broken.id] });
  await lab.cancel(broken);
  const { state, spec } = (await rerun(lab, old)).body;
  expect([state, spec.afterSets, spec.afterAny]).toEqual(["queued", ["admin/s1"], undefined]);
  const changed = await cliJob(lab, ["rerun", `${old.id}`, "--after", `${old.id + 1}`, "--after-any", "set:s0"], ".");
  expect([changed.spec.afterSets, changed.spec.afterAnySets]).toEqual([undefined, ["s0"]]);
});
