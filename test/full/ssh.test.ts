// OpenSSH's own client and server, and rsync.
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { expect, test } from "vitest";
import { onTerminal, shows, startWaitingJob } from "../support/entering.ts";
import { startLab } from "../support/lab.ts";
import { freePort } from "../support/processes.ts";
import { eventually } from "../support/scratch.ts";

const IS_ROOT = process.getuid() === 0;

async function labWithSsh(context, agentOptions) {
  const lab = await startLab(context);
  fs.chmodSync(lab.dir, 0o755);
  const agent = await lab.addAgent("gpu", { gpus: "nvidia:1x24GB", state: lab.path("100% state"), ...agentOptions });
  const env = { XDG_CONFIG_HOME: lab.path("ana's 100% config") };
  lab.write("ssh_config", (await lab.run(["ssh-config"], { env })).stdout);
  const options = ["-F", lab.path("ssh_config"), "-o", "BatchMode=yes"];
  return { lab, agent, options, ssh: (args, more) => lab.start("ssh", [...options, ...args], more) };
}

test("ssh, scp, rsync and ssh -L reach a job, and a connection outlasts a deploy", async (context) => {
  const { lab, options, ssh } = await labWithSsh(context);
  const job = await startWaitingJob(lab, { gpus: 1, env: { NOTE: "$(mine) 'x'\ny" } });
  const host = `labq-${job.id}`;
  expect(await ssh([host, 'cat; echo "$NOTE" $CUDA_VISIBLE_DEVICES; exit 3'], { input: "typed " }).done).toMatchObject({
    code: 3,
    stdout: "typed $(mine) 'x'\ny 0\n",
    stderr: "",
  });

  const large = randomBytes(10_000_000);
  lab.write("tree/large", large);
  expect(await lab.start("rsync", ["-a", "-e", `ssh ${options.join(" ")}`, "tree", "labq-last:"]).done).toMatchObject({
    code: 0,
    stderr: "",
  });
  expect(await lab.start("scp", [...options, `${host}.0:tree/large`, "back"]).done).toMatchObject({
    code: 0,
    stderr: "",
  });
  expect(fs.readFileSync(lab.path("back")).equals(large)).toBe(true);

  const [near, far] = [await freePort(), await freePort()];
  const server = `http.createServer((_, answer) => answer.end("served")).listen(${far}, "127.0.0.1", () => console.log("up"))`;
  const tunnel = ssh(["-L", `127.0.0.1:${near}:127.0.0.1:${far}`, host, `${process.execPath} -e '${server}'`]);
  await shows(tunnel, /up/);
  await lab.stopScheduler();
  await lab.startScheduler();
  expect(await (await fetch(`http://127.0.0.1:${near}`)).text()).toBe("served");
  lab.open();
  await lab.until(job, "succeeded");
  expect((await tunnel.done).code).toBe(255);
  await eventually(
    "its keys to be removed",
    () => !fs.readdirSync(lab.path("100% state")).some((name) => name.startsWith("ssh")),
  );
  expect((await ssh([host, "true"]).done).stderr).toContain(`job ${job.id} has ended`);
});

test.runIf(IS_ROOT)("ssh gives a terminal, and refuses another host key than the one it was told", async (context) => {
  const { lab, ssh } = await labWithSsh(context);
  const { id } = await startWaitingJob(lab);
  const shell = ssh(["-tt", `labq-${id}`], { typed: true, env: { TERM: "vt100" } });
  shell.type('[ -t 0 ] && echo "$TERM-$LABQ_JOB_ID"; exit\n');
  expect((await shell.done).stdout).toContain(`vt100-${id}`);
  const other = lab.write("known", `labq ${fs.readFileSync(lab.path("ana's 100% config/labq/ssh/key.pub"))}`);
  expect((await ssh(["-o", `UserKnownHostsFile=${other}`, `labq-${id}`, "true"]).done).stderr).toContain(
    "Host key verification failed",
  );
});

test.runIf(IS_ROOT)(
  "under --run-as all of it is the job's user, and an account that sshd would refuse is explained",
  async (context) => {
    const { lab, ssh } = await labWithSsh(context, { args: ["--run-as", "nobody"] });
    const job = await startWaitingJob(lab);
    const script = `cat /dev/stdin > /dev/stdout; id -un > /dev/stderr; cat '${lab.path("100% state/identity.json")}'`;
    expect(await job.exec(script, { input: "in" }).done).toMatchObject({
      stdout: "in",
      stderr: expect.stringMatching(/^nobody\n.*Permission denied\n$/),
    });
    expect((await lab.run(["cp", `last:${lab.path("100% state/identity.json")}`, "."])).stderr).toContain(
      "Permission denied",
    );
    expect((await lab.run(["cp", "ssh_config", "last:"])).code).toBe(0);
    expect((await job.exec("stat -c %U ssh_config").done).stdout).toBe("nobody\n");
    const shell = onTerminal(lab, ["shell", "last"]);
    shell.type("stat -c owner-%U $(tty) > /dev/stderr; exit\n");
    expect((await shell.done).stdout).toContain("owner-nobody");
    expect((await ssh(["labq-last", "true"]).done).stderr).toContain('an admin can run "chsh -s /bin/sh nobody"');
  },
);
