import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { expect, test } from "vitest";
import signalTargets from "../../../agent/process/signal-targets.awk" with { type: "text" };
import { startLab } from "../../support/lab.ts";

/** A command with a task and a plain child, and the task has a child. Each notes the signals that it gets. */
function treeIn(lab) {
  const catcher = lab.write(
    "catch.sh",
    `for signal in USR1 USR2 URG; do trap "echo $1 >>${lab.dir}/$signal" $signal; done
case $1 in
command) sh "$0" child & LABQ_TASK_MARK=0.0 sh "$0" task & ;;
task) sh "$0" grandchild & ;;
esac
echo $1 >>${lab.path("ready")}
${lab.gate()}`,
  );
  return ["sh", catcher, "command"];
}

test("a signal reaches the command, the tasks, or all", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("cpu");
  const job = await lab.submit({ command: treeIn(lab) });
  await expect.poll(() => lab.lines("ready")).toHaveLength(4);
  await lab.until(job, "running");
  for (const [signal, target] of [
    ["USR1", "command"],
    ["USR2", "steps"],
    ["URG", "all"],
  ])
    await lab.call("signalJob", { params: { id: job.id }, body: { signal, target } });
  await expect.poll(() => lab.lines("URG").sort()).toEqual(["child", "command", "grandchild", "task"]);
  lab.open();
  await lab.until(job, "succeeded");
  expect([lab.lines("USR1"), lab.lines("USR2")]).toEqual([["command"], ["task"]]);
});

test("the warning comes once for each time limit, and needs no agent", async (context) => {
  const lab = await startLab(context);
  const agent = await lab.addAgent("cpu");
  const warning = { warnSignal: "USR1", warnBeforeSeconds: 3598 };
  const job = await lab.submit({ command: treeIn(lab), timeLimitSeconds: 3600, ...warning });
  await expect.poll(() => lab.lines("USR1")).toEqual(["command"]);
  await lab.call("changeJob", { params: { id: job.id }, body: { timeLimitSeconds: 3602 } });
  await expect.poll(() => fs.globSync(lab.path("agent-cpu/attempts/*/limit.*"))).toHaveLength(1);
  await agent.kill();
  await expect.poll(() => lab.lines("USR1")).toHaveLength(2);
  lab.open();
  await lab.addAgent("cpu");
  await lab.until(job, "succeeded");
  expect(lab.lines("USR1")).toEqual(["command", "command"]);
});

test("a signal passes over labq's helpers and a container's own processes", () => {
  const targets = (rows, target, inContainer = "") => {
    const variables = [`target=${target}`, "main=10", `in_container=${inContainer}`].flatMap((each) => ["-v", each]);
    const output = execFileSync("awk", [...variables, signalTargets], { input: `${rows.join("\n")}\n` });
    return `${output}`.split("\n").filter(Boolean).sort().join(" ");
  };
  const script = [
    "10 1 1 0 - bash",
    "11 10 1 1 - node",
    "12 11 1 0 =a python",
    "13 12 1 0 =a python",
    "14 1 0 0 - vim",
  ];
  expect(["command", "steps", "all"].map((target) => targets(script, target))).toEqual(["10", "12", "10 12 13"]);
  const docker = ["10 1 1 0 - docker", "20 2 1 0 - docker-init", "21 20 1 0 - python", "22 20 1 0 - orphan"];
  expect(["command", "steps", "all"].map((target) => targets(docker, target, "1"))).toEqual(["21", "", "21 22"]);
  expect(targets(docker.slice(0, 1), "command", "1")).toBe("10");
});
