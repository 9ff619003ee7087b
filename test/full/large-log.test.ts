import fs from "node:fs";
import { expect, test } from "vitest";
import { startLab } from "../support/lab.ts";

const peakMiBOf = (pid) => /VmHWM:\s+(\d+)/.exec(fs.readFileSync(`/proc/${pid}/status`, "utf8"))[1] / 1024;

test("a log of 1 GB keeps its start and its end, and the agent never holds it in memory", async (context) => {
  const lab = await startLab(context);
  const agent = await lab.addAgent("cpu");
  await lab.log(await lab.submit({ command: "seq 1 2000" }));
  const smallPeakMiB = peakMiBOf(agent.pid);
  const log = await lab.log(
    await lab.submit({ command: "echo first; yes 'a line of a very chatty job' | head -c 1000000000; echo last" }),
  );
  expect([log.slice(0, 6), log.slice(-5), Math.round(log.length / 2 ** 20)]).toEqual(["first\n", "last\n", 80]);
  expect(log.match(/^\[labq: \d+ bytes of output were dropped.*/gm)).toHaveLength(1);

  // Less than the stored log's size. What it does grow by is garbage that has not been collected yet.
  expect(peakMiBOf(agent.pid) - smallPeakMiB).toBeLessThan(64);
});
