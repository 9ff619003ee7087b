import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { findProgram } from "../support/browser.ts";
import { startLab } from "../support/lab.ts";

test("promtool accepts the metrics of an empty cluster and of a busy one", async (context) => {
  const lab = await startLab(context);
  const check = async () => {
    const input = (await lab.request("GET", "/metrics")).body;
    const { status, stdout, stderr } = spawnSync(findProgram("promtool", "prometheus"), ["check", "metrics"], {
      input,
    });
    expect([status, `${stdout}${stderr}`]).toEqual([0, ""]);
    return input;
  };
  await check();
  await lab.addProtocolWorker("odd", { gpus: 1, model: 'a "quoted"\\ model\n} 1' });
  await lab.until(await lab.submit({ command: "true", vramGb: 2 }), "running");
  await lab.addAgent("real", { args: ["--label", "kind=real"] });
  await lab.until(await lab.submit({ command: "true", queue: "équipe", workerLabels: { kind: "real" } }), "succeeded");
  expect(await check()).toContain('labq_scheduling_latency_seconds_count{queue="équipe"} 1');
});
