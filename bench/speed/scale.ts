import type { Figure, Scale } from "./figure.ts";
import { heapMiB } from "./heap.ts";
import { Labq } from "./labq.ts";
import { alternate, inLanes, median, timeMs, until } from "./sampling.ts";
import { startTimer } from "./start-signal.ts";
import { Workbench } from "./workbench.ts";

const QUEUES = 100;
const SHAPES = 1000;
const FOR_EVER = () => 2 ** 31 - 1;
const TRAINING = {
  command: "python train.py --config configs/base.yaml --seed 7",
  gpus: 1,
  env: { WANDB_PROJECT: "vision" },
};

/** The waiting jobs could all run on a GPU machine that is full, so each pass has to weigh them. */
export async function measureDeepQueue(scale: Scale): Promise<Figure[]> {
  await using bench = new Workbench();
  const [deep, empty] = [await Labq.start(bench), await Labq.start(bench)];
  for (const labq of [deep, empty]) {
    await labq.addAgent(4);
    await labq.addSimulated("full", 8, FOR_EVER);
    await labq.submitMany(8, () => TRAINING);
    await until(async () => (await labq.count("running")) === 8);
  }
  const count = scale(1_000_000);
  const specOf = (index: number) => ({
    ...TRAINING,
    queue: `queue-${index % QUEUES}`,
    memoryGb: 1 + (index % SHAPES) / 8,
  });
  await deep.addHistory(count, specOf);
  await deep.submitMany(count, specOf);

  const time = startTimer(bench);
  const [loaded, bare] = await alternate(
    { warmUp: scale(100), rounds: scale(200) },
    () => time((command) => deep.submit({ command, queue: "newcomer" })),
    () => time((command) => empty.submit({ command, queue: "newcomer" })),
  );
  const peer = { name: "empty", value: median(bare) };
  return [
    {
      what: `Submit to start, ${count} waiting and as many finished`,
      unit: "ms",
      value: median(loaded),
      peer,
      target: ["at most", 1.5],
    },
    { what: "Its database", unit: "MB", value: (await deep.admin.call("getStats")).storageMiB },
  ];
}

export async function measureLargeFleet(scale: Scale): Promise<Figure[]> {
  await using bench = new Workbench();
  const labq = await Labq.start(bench, { isInspected: true });
  const workers = scale(2000);
  const jobs = 8 * workers;
  await inLanes(workers, 8, (index) => labq.addSimulated(`simulated-${index}`, 8, FOR_EVER));
  const areAllRunning = () => until(async () => (await labq.count("running")) === jobs, 250);
  const fillMs = await timeMs(() =>
    labq.submitMany(jobs, (index) => ({ ...TRAINING, queue: `queue-${index % QUEUES}` })).then(areAllRunning),
  );
  const heap = await heapMiB(labq.miniflare);
  const wakes = await inLanes(5, 1, async () => {
    await labq.miniflare.unsafeEvictDurableObject("labq", "Scheduler", { name: "default", webSockets: "hibernate" });
    return timeMs(() => labq.admin.call("getCaller"));
  });
  const restartMs = await timeMs(() => labq.restart().then(areAllRunning));
  const fleet = `${workers} workers, ${jobs} running jobs`;
  return [
    { what: `${fleet}: from submit until all run`, unit: "s", value: fillMs / 1000 },
    { what: `${fleet}: heap`, unit: "MB", value: heap, target: ["at most", 100] },
    { what: `${fleet}: wake`, unit: "ms", value: median(wakes), target: ["at most", 250] },
    { what: `${fleet}: reconciled after a restart`, unit: "s", value: restartMs / 1000, target: ["at most", 30] },
  ];
}
