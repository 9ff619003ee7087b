import { beforeEach, expect, test } from "vitest";
import { onTerminal, shows, startWaitingJob } from "../../support/entering.ts";
import { addImage, publishImage, REGISTRY } from "../../support/hosts/images.ts";
import { skipUnlessRoot } from "../../support/hosts/namespaces.ts";
import { startSystemdHost } from "../../support/hosts/systemd-host.ts";
import { startLab } from "../../support/lab.ts";
import { cancelTrainer, trainerSource } from "../../support/trainer.ts";

beforeEach(skipUnlessRoot);

async function labWithDocker(context) {
  const lab = await startLab(context);
  const host = await startSystemdHost(lab, { docker: true });
  await host.addUser("alice", { groups: ["docker"] });
  await host.installAgent("--run-as alice");
  return { lab, host };
}

test("a job pulls its image, and has its code and its metrics file in the container", async (context) => {
  const { lab, host } = await labWithDocker(context);
  const image = await publishImage(host, "busybox");
  lab.write("project/main.sh", `echo from the snapshot; ls /.dockerenv; echo '{"loss": 1}' >> "$LABQ_METRICS"`);
  const run = await lab.run(["run", "--image", image, "--", "sh", "main.sh"], { cwd: lab.path("project") });
  expect(run.stdout).toBe("from the snapshot\n/.dockerenv\n");
  expect(run.code).toBe(0);
  expect((await lab.call("listJobs", { query: {} })).jobs[0].metrics).toEqual({ loss: 1 });
});

test("a private dataset is read-only in the container", async (context) => {
  const { lab, host } = await labWithDocker(context);
  lab.write("corpus/x", "stored\n");
  await lab.run(["data", "push", "corpus", "corpus"]);
  const spec = {
    command: "cat in/x; echo > in/y",
    image: await addImage(host, "busybox"),
    inputs: { in: "data:corpus" },
  };
  expect(await lab.log(await lab.submit(spec))).toMatch(/^stored\n.*Read-only file system/);
});

test("cancel signals the program in the container, and removes the container", async (context) => {
  const { lab, host } = await labWithDocker(context);
  const stubborn = `import signal, time
signal.signal(signal.SIGTERM, lambda *_: print("signalled", flush=True))
print("ready", flush=True)
time.sleep(999)`;
  const image = await addImage(host, "python");
  const job = await lab.submit({ command: ["python3", "-c", stubborn], image, graceSeconds: 2 });
  await expect.poll(async () => `${await lab.logSoFar(job)}`).toContain("ready");
  expect(await host.run("docker ps --format {{.Image}}")).toBe(`${image}\n`);

  await lab.cancel(job);
  await lab.until(job, "cancelled");
  expect(await lab.log(job)).toContain("signalled");
  expect(await host.run("docker ps --all --quiet")).toBe("");
});

test("a trainer behind a shell and tee saves, in a container", async (context) => {
  const { lab, host } = await labWithDocker(context);
  const image = await addImage(host, "python");
  await host.write("/home/alice/train.py", trainerSource("/home/alice"));
  const command = "python3 train.py | tee train.log; echo next";
  const job = await lab.submit({ command, image, workdir: "/home/alice", graceSeconds: 3600 });
  expect(await cancelTrainer(lab, job, () => host.write("/home/alice/gate", ""))).toBe("ready\nasked\nsaving\n");
  expect(await host.read("/home/alice/saved")).toBe("1\n");
});

test("exec, shell, cp and ssh enter the job's container, as the job's user", async (context) => {
  const { lab, host } = await labWithDocker(context);
  const image = await addImage(host, "busybox");
  const command = "echo made > /tmp/inside; echo ready; until [ -e done ]; do sleep 0.1; done";
  const job = await startWaitingJob(lab, { command, image, env: { NOTE: "mine" }, graceSeconds: 3600 });
  await expect.poll(async () => `${await lab.logSoFar(job)}`).toBe("ready\n");
  const uid = (await host.run("id -u alice")).trim();
  const look = "cat /tmp/inside -; echo $NOTE $(id -u); echo warned >&2; exit 3";
  const seen = { code: 3, stdout: `made\ntyped mine ${uid}\n`, stderr: "warned\n" };
  expect(await job.exec(look, { input: "typed " }).done).toMatchObject(seen);
  lab.write("ssh_config", (await lab.run(["ssh-config"])).stdout);
  expect(await lab.start("ssh", ["-F", "ssh_config", "labq-last", look], { input: "typed " }).done).toMatchObject(seen);
  const overSsh = lab.start("ssh", ["-F", "ssh_config", "-tt", "labq-last"], { typed: true });
  overSsh.type("[ -t 0 ] && cat /tmp/inside; exit\n");
  expect((await overSsh.done).stdout).toContain("made");

  const interrupted = job.exec("trap 'echo caught; exit 7' INT; echo ready; sleep 999");
  await shows(interrupted, /ready/);
  interrupted.signal("SIGINT");
  expect(await interrupted.done).toMatchObject({ code: 7, stdout: "ready\ncaught\n" });
  const shell = onTerminal(lab, ["shell", "last"]);
  shell.type('until [ "$(stty size)" = "30 100" ]; do sleep 0.1; done; echo "$TERM-$NOTE"\n');
  await shows(shell, /xterm-mine/);
  expect((await lab.run(["cp", "last:/tmp/inside", "done"])).code).toBe(0);
  expect((await lab.run(["cp", "done", "last:"])).stderr).toMatch(/^$|the job has ended/);
  await lab.until(job, "succeeded");
  await shell.done;

  const run = onTerminal(lab, ["run", "--no-code", "--interactive", "--image", image, "--", "sh"]);
  run.type("[ -t 0 ] && echo sum-$((1 + 2)); exit 4\n");
  expect(await run.done).toMatchObject({ code: 4, stdout: expect.stringContaining("sum-3") });
  expect(await host.run("docker ps --all --quiet")).toBe("");

  const other = await startWaitingJob(lab, { command: "sleep 999" });
  await host.run("rm /usr/sbin/sshd");
  expect((await lab.start("ssh", ["-F", "ssh_config", `labq-${other.id}`]).done).stderr).toContain(
    "the package openssh-server",
  );
});

test("the engine's own failures are told from the job's", async (context) => {
  const { lab, host } = await labWithDocker(context);
  const image = await addImage(host, "busybox");
  const reasonOf = async (spec) =>
    (await lab.until(await lab.submit({ command: "true", image, ...spec }), "failed")).reason;
  const startFailure = (text) => ({ code: "start_failed", message: expect.stringContaining(text) });
  expect(await reasonOf({ image: `${REGISTRY}/absent` })).toEqual(startFailure("manifest unknown"));
  // The image has a file where this folder would be mounted.
  await host.run(
    "mkdir -m 777 /srv/busybox; mkdir /tmp/x; cd /tmp/x; mkdir srv; touch srv/busybox; tar -c . | docker import - clash",
  );
  expect(await reasonOf({ image: "clash", workdir: "/srv/busybox" })).toEqual(startFailure("not a directory"));
  expect(await reasonOf({ command: "exit 125" })).toEqual({ code: "exit_code", message: "exited with code 125" });

  const job = await lab.submit({ command: "echo ready; sleep 999", image });
  await expect.poll(async () => `${await lab.logSoFar(job)}`).toBe("ready\n");
  await host.run("systemctl kill --signal KILL --kill-who main docker; systemctl restart docker");
  expect((await lab.until(job, "failed")).reason.code).toBe("worker_lost");
  expect(await host.run("docker ps --all --quiet")).toBe("");
});

test("a worker whose jobs' user may not use Docker is not given an image job", async (context) => {
  const lab = await startLab(context);
  const host = await startSystemdHost(lab, { docker: true });
  await host.installAgent("--run-as nobody");
  const job = await lab.submit({ command: "true", image: await addImage(host, "busybox") });
  await expect.poll(async () => (await lab.job(job)).reason?.message).toContain("missing on guest");
});

test("a power-off lets a container's trainer save, and a power cut leaves no container behind", async (context) => {
  const { lab, host } = await labWithDocker(context);
  const image = await addImage(host, "python");
  await host.write("/home/alice/train.py", trainerSource("/home/alice", { gate: "/" }));
  const job = await lab.submit({ command: "python3 train.py", image, workdir: "/home/alice", preemptible: true });
  const isReady = (attempt) =>
    expect.poll(async () => `${await lab.logSoFar(job, { attempt }).catch(String)}`).toBe("ready\n");
  await isReady(1);
  await host.powerOff();
  expect([await host.read("/home/alice/saved"), (await lab.job(job)).state]).toEqual(["1\n", "queued"]);

  await host.boot();
  await isReady(2);
  await host.cutPower();
  await host.boot();
  await isReady(3);
  expect((await host.run("docker ps --all --quiet")).trim().split("\n")).toHaveLength(1);
});
