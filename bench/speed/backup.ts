import path from "node:path";
import type { Figure, Scale } from "./figure.ts";
import { Labq, SECRETS } from "./labq.ts";
import { runForPeakMiB } from "./peak-memory.ts";
import { Workbench } from "./workbench.ts";

export async function measureBackup(scale: Scale): Promise<Figure[]> {
  await using bench = new Workbench();
  const [full, empty] = [await Labq.start(bench), await Labq.start(bench)];
  const count = scale(1_000_000);
  await full.addHistory(count, (index) => ({ command: `python train.py --seed ${index}`, gpus: 1 }));
  const file = path.join(bench.newFolder(), "backup");

  const measure = async (command: string, labq: Labq): Promise<Figure[]> => {
    const env = { ...process.env, LABQ_URL: labq.admin.url, LABQ_TOKEN: SECRETS.LABQ_ADMIN_TOKEN };
    const beganMs = performance.now();
    const peakMiB = await runForPeakMiB([command, file], env);
    const what = `labq ${command} of ${count} ended jobs`;
    return [
      { what, unit: "s", value: (performance.now() - beganMs) / 1000 },
      { what: `${what}: the CLI's peak memory`, unit: "MB", value: peakMiB },
    ];
  };
  return [...(await measure("backup", full)), ...(await measure("restore", empty))];
}
