import os from "node:os";
import { expect, test, vi } from "vitest";
import { GpuJob } from "../../../agent/gpus/gpu-job.ts";
import { GpuMonitor } from "../../../agent/gpus/monitor.ts";
import { statOf } from "../../../src/node/processes.ts";
import { cardId, fakeNvidiaSmi } from "../../support/nvidia.ts";
import { scratchFor } from "../../support/scratch.ts";

/** A monitor of the given cards, whose `sample` takes the next sample without waiting for it to be due. */
async function startMonitor(context, cards, visible) {
  const scratch = scratchFor(context);
  const smi = fakeNvidiaSmi(scratch, cards);
  vi.stubEnv("PATH", smi.agentOptions.env.PATH);
  vi.stubEnv("CUDA_VISIBLE_DEVICES", visible);
  vi.useFakeTimers({ toFake: ["setInterval"] });
  context.onTestFinished(() => void vi.useRealTimers().unstubAllEnvs());
  let onChange = () => {};
  const monitor = new GpuMonitor(
    undefined,
    () => onChange(),
    () => {},
  );
  const sampled = () => new Promise((resolve) => (onChange = resolve));
  await Promise.all([sampled(), monitor.start()]);
  const sample = (...report) => {
    smi.report(...report);
    vi.advanceTimersToNextTimer();
    return sampled();
  };
  return { scratch, monitor, sample };
}

test("a card's index is its place on the bus among all the machine's cards, and is withheld when in doubt", async (context) => {
  const cards = [{ bus: "C1" }, { bus: "0A" }, { bus: "9b" }];
  const { monitor, sample } = await startMonitor(context, cards, "0,2");
  const indexes = () => [0, 1, 2].map((index) => monitor.indexOf(cardId(index)));
  const none = [undefined, undefined, undefined];
  expect(indexes()).toEqual([2, undefined, 1]);
  const withoutSecond = [cards[0], { ...cards[2], index: 2 }];
  await sample(withoutSecond, 3);
  expect(indexes()).toEqual(none);
  await sample(withoutSecond);
  expect(indexes()).toEqual([1, undefined, 0]);
  await sample([cards[0]]);
  expect([monitor.condition().gpuFault, indexes()]).toEqual([`card ${cardId(2)} has vanished`, none]);
  expect(new GpuMonitor([{ id: "0", backend: "nvidia" }]).indexOf("0")).toBeUndefined();
});

test("a job is stopped after 30 s of work on a card that it does not hold, and never for contexts or a short stay", async (context) => {
  const { scratch, monitor, sample } = await startMonitor(context, [{}, {}], "1");
  const uptime = vi.spyOn(os, "uptime");
  context.onTestFinished(() => uptime.mockRestore());
  const [stops, reports] = [[], []];
  const execution = {
    dir: scratch.dir,
    entry: { run: "7-1", startedAtMs: 0, order: { ref: { jobId: 7 }, gpus: [cardId(1)], vramMiB: null } },
    main: () => statOf(process.pid).identity,
    stop: (reason) => stops.push(reason),
    visitors: {
      haveCome: true,
      stop(why) {
        this.whyStopped = why;
      },
    },
  };
  monitor.admit(new GpuJob(execution, ({ warnings }) => reports.push(...warnings)));
  // The card is one that the agent does not even offer.
  const useAt = async (seconds, ...amounts) => {
    uptime.mockReturnValue(seconds);
    const processes = amounts.map((usedMiB) => ({ pid: process.pid, usedMiB }));
    await sample([{ processes }, { processes: [{ pid: process.pid, usedMiB: 9000 }] }]);
  };

  for (const seconds of [0, 600]) await useAt(seconds, 520, 520, 520, 520);
  expect(reports).toEqual([]);
  for (const seconds of [605, 1200]) await useAt(seconds, 1400);
  expect(reports[0]).toMatchObject({ code: "gpu_not_held", message: expect.stringContaining(cardId(0)) });
  for (const seconds of [1205, 1230]) await useAt(seconds, 8192);
  await useAt(1235, 520);
  for (const seconds of [1240, 1265]) await useAt(seconds, 8192);
  expect(stops).toEqual([]);
  await useAt(1270, 8192);
  expect([stops, execution.visitors.whyStopped]).toEqual([
    [],
    expect.stringContaining("what had entered it used 8 GB"),
  ]);
  await useAt(1290, 8192);
  expect(stops).toEqual([
    { code: "gpu_not_held", message: expect.stringMatching(`^used 8 GB of card ${cardId(0)}.*deepspeed`) },
  ]);
  expect(scratch.lines("output").filter(Boolean)).toHaveLength(1);
  expect(new GpuJob(execution).usage().warnings[0]).toEqual(reports[0]);
});
