import { beforeEach, expect, test } from "vitest";
import { addImage } from "../../support/hosts/images.ts";
import { skipUnlessRoot } from "../../support/hosts/namespaces.ts";
import { startSystemdHost } from "../../support/hosts/systemd-host.ts";
import { startLab } from "../../support/lab.ts";
import { submitSlurm } from "../../support/slurm-jobs.ts";

beforeEach(skipUnlessRoot);

test("a batch script runs in a container, and signals reach its processes there", async (context) => {
  const lab = await startLab(context);
  const host = await startSystemdHost(lab, { docker: true });
  await host.addUser("alice", { groups: ["docker"] });
  await host.installAgent("--run-as alice");
  const script = `#!/bin/sh
for signal in USR1 URG; do trap "echo $1 $signal" $signal; done
[ $1 = child ] || sh $0 child &
echo $1 $MINE $SLURM_NNODES
while :; do sleep 0.1; done`;
  const options = { image: await addImage(host, "busybox"), workdir: "/home/alice", args: ["main"] };
  const env = { MINE: "ready", PATH: "/absent" };
  const job = await submitSlurm(lab, script, { ...options, env, slurm: { stdout: "out" } });
  const lines = async () => (await host.run("cat /home/alice/out; true")).split("\n").filter(Boolean).sort();
  await expect.poll(lines).toEqual(["child ready 1", "main ready 1"]);
  await lab.call("signalJob", { params: { id: job.id }, body: { signal: "USR1", target: "command" } });
  await lab.call("signalJob", { params: { id: job.id }, body: { signal: "URG", target: "all" } });
  await expect.poll(lines).toEqual(["child URG", "child ready 1", "main URG", "main USR1", "main ready 1"]);
});
