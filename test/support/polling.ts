// What Cloudflare bills for polling Slurm jobs, at any size.
import { expect } from "vitest";
import { listJobs } from "../../cli/slurm/reports/jobs.ts";
import { FEATURES } from "../../src/protocol/features.ts";
import { startLab } from "./lab.ts";
import { arraySpecs, createBundle, slurmSpec } from "./slurm-specs.ts";

/** The rows that each poll reads: first after a wake, less what the wake itself reads, and then again. */
export async function measurePolling(context, { tasks, singles, history }) {
  const lab = await startLab(context);
  await lab.configure({ maxRequestsPerSecond: null });
  const bundle = await createBundle(lab.client);
  const worker = await lab.addProtocolWorker("one", { cpus: 4 }, { features: FEATURES });
  const pinging = setInterval(() => worker.ping(), 5000);
  context.onTestFinished(() => clearInterval(pinging));
  const rowsReadBy = async (work) => {
    const before = await lab.bill();
    await work();
    return (await lab.bill()).rowsRead - before.rowsRead;
  };
  const poll = async (selection, count) => {
    const list = async () => expect((await listJobs(lab.client, selection)).jobs).toHaveLength(count);
    await lab.evict();
    await lab.call("getCaller");
    return { first: await rowsReadBy(list), again: await rowsReadBy(list) };
  };
  const submit = async (specs) => (await lab.submitMany(specs.length, (at) => specs[at])).map(({ id }) => id);
  const cancel = async ([{ jobSet }]) => {
    await lab.call("cancelJobSet", { params: { queue: "admin", set: jobSet } });
    await expect.poll(async () => (await lab.call("getStats")).queueDepth.batch, { timeout: 300_000 }).toBe(0);
  };

  const old = arraySpecs(bundle, history, { held: true });
  await submit(old);
  await cancel(old);
  const array = arraySpecs(bundle, tasks);
  const [arrayId] = await submit(array);
  await expect.poll(() => worker.orders.length).toBe(4);
  const ofArray = {
    "squeue, an array": await poll({ endedWithinSeconds: 0 }, tasks),
    "sacct -j, an array": await poll({ ids: [arrayId], steps: true }, tasks),
  };
  await cancel(array);
  for (const { ref } of worker.orders) worker.exit(ref);
  await expect.poll(async () => (await lab.worker("one")).jobs).toEqual([]);

  const log = (at) => `/home/unix/project/.snakemake/slurm_logs/rule_align/sample_${at}/%j.log`;
  const ids = await submit(
    Array.from({ length: singles }, (_, at) => slurmSpec(bundle, { slurm: { stdout: log(at) } })),
  );
  await expect.poll(() => worker.orders.length).toBe(8);
  return {
    ...ofArray,
    "squeue, single jobs": await poll({ endedWithinSeconds: 0 }, singles),
    "sacct -j, single jobs": await poll({ ids }, singles),
    "squeue -j, one job": await poll({ ids: ids.slice(-1) }, 1),
  };
}
