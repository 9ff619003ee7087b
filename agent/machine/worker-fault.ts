/** Keeps a job from starting, and would have met any job on this worker. It counts towards a quarantine. */
export class WorkerFault extends Error {}

/** A failed system call is the machine's doing too. */
export function isWorkerFault(error: unknown): boolean {
  return error instanceof WorkerFault || (error instanceof Error && "syscall" in error);
}
