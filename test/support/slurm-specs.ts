// Specs such as sbatch makes, for tests that submit them through the API.

export function slurmSpec(bundle, { slurm, ...fields } = {}) {
  const own = { bundle, kind: "wrap", user: "unix", uid: 1000, submitHost: "login", partition: "main" };
  const files = { stdout: slurm?.array ? "slurm-%A_%a.out" : "slurm-%j.out" };
  return {
    ...{ command: "wait", name: "job", workdir: "/home/unix/project", ...fields },
    slurm: { ...own, ...files, tasks: 1, cpusPerTask: 1, ...slurm },
  };
}

export function arraySpecs(bundle, count, { slurm, ...fields } = {}) {
  const jobSet = `array-${crypto.randomUUID()}`;
  const array = { count, min: 0, max: count - 1, step: 1 };
  return Array.from({ length: count }, (_, index) =>
    slurmSpec(bundle, { jobSet, ...fields, slurm: { ...slurm, array: { ...array, index } } }),
  );
}

export async function createBundle(client) {
  return (await client.call("createBundle", { body: { env: { KEY: "not-for-others" } } })).id;
}
