// labq.Executor, beside submitit on a real Slurm with the same two nodes of four CPUs.

import { spawnSync } from "node:child_process";
import path from "node:path";
import { words } from "../../agent/process/shell-text.ts";
import type { Figure, Scale } from "./figure.ts";
import { Labq, SECRETS } from "./labq.ts";
import { alternate, median } from "./sampling.ts";
import { startRealSlurm, startShell } from "./slurm.ts";
import { Workbench } from "./workbench.ts";

const PYTHON = process.env.LABQ_BENCH_PYTHON ?? "python3";
const SCRIPT = path.resolve("bench/speed/functions.py");

export async function measureFunctions(scale: Scale): Promise<Figure[]> {
  const python = pythonWith("cloudpickle");
  if (!python) return [];
  await using bench = new Workbench();
  const labq = await Labq.start(bench);
  const PATH = `${path.dirname(python)}:${process.env.PATH}`;
  for (const name of ["node1", "node2"]) await labq.addAgent(4, name, { PATH });
  const login = { LABQ_URL: labq.admin.url, LABQ_TOKEN: SECRETS.LABQ_ADMIN_TOKEN };
  const ours = startShell(bench, ["sh"], { ...login, PYTHONPATH: path.resolve("python") });
  const lineOf = (work: string, count: number) => words([python, SCRIPT, work, `${count}`]);
  const callSeconds = Number(await ours(lineOf("call", scale(21))));

  const theirs = pythonWith("submitit") ? await startRealSlurm(bench) : undefined;
  const calls = scale(200);
  const [own, peer] = await alternate(
    { warmUp: 0, rounds: scale(3) },
    async () => Number(await ours(lineOf("map", calls))),
    async () => Number(await theirs?.(lineOf("submitit", calls))),
  );
  return [
    { what: "A new executor's one trivial call, median", unit: "s", value: callSeconds, target: ["at most", 0.5] },
    {
      ...{ what: `map over ${calls} items, median`, unit: "s", value: median(own) },
      ...(theirs && { peer: { name: "submitit", value: median(peer) }, target: ["at most", 1 / 5] }),
    },
  ];
}

/** The interpreter's own path, if it has the module. */
function pythonWith(module: string): string | undefined {
  const { status, stdout } = spawnSync(PYTHON, ["-c", `import sys, ${module}; print(sys.executable)`]);
  if (status === 0) return `${stdout}`.trim();
  console.error(`No figure that needs ${module}: ${PYTHON} lacks it. LABQ_BENCH_PYTHON can name another Python.`);
  return undefined;
}
