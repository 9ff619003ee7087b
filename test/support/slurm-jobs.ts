// Slurm jobs as sbatch makes them, for tests of what happens after the submit.

export const SLURM = { user: "ana", uid: 1234, submitHost: "login", partition: "main", tasks: 1, cpusPerTask: 1 };

/** A script has a #! line. Any other text is wrapped. */
export async function slurmSpec(lab, text, { client = lab.client, env, args = [], slurm, ...spec } = {}) {
  const isScript = text.startsWith("#!");
  const body = { env: { PATH: "/usr/bin:/bin", ...env }, script: isScript ? btoa(text) : undefined };
  const { id: bundle } = await client.call("createBundle", { body });
  return {
    command: isScript ? ["job.sh", ...args] : text,
    workdir: lab.dir,
    leaderOnly: true,
    slurm: { ...SLURM, bundle, kind: isScript ? "script" : "wrap", ...slurm },
    ...spec,
  };
}

export async function submitSlurm(lab, text, options = {}) {
  return (options.client ?? lab.client).submit(await slurmSpec(lab, text, options));
}
