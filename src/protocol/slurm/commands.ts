export const SLURM_COMMANDS = ["sbatch", "srun", "salloc", "squeue", "scancel", "sacct", "sinfo", "scontrol"] as const;
export type SlurmCommand = (typeof SLURM_COMMANDS)[number];

/** Holds the credential of a job that those commands submitted. */
export const JOB_TOKEN_VARIABLE = "LABQ_JOB_TOKEN";
