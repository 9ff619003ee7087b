// Apart from job.ts, so that a command can use these without building the schemas.

export const LIVE_STATES = ["starting", "running", "unreachable", "stopping"] as const;
export const ENDED_STATES = ["succeeded", "failed", "cancelled"] as const;
export const JOB_STATES = ["queued", ...LIVE_STATES, ...ENDED_STATES] as const;

export type JobState = (typeof JOB_STATES)[number];
export type EndedState = (typeof ENDED_STATES)[number];

export function hasEnded(state: JobState): state is EndedState {
  return ENDED_STATES.some((ended) => ended === state);
}

export function isLive(state: JobState): boolean {
  return LIVE_STATES.some((live) => live === state);
}

export function progressOf(counts: Record<JobState, number>): { ended: number; total: number } {
  const sum = (states: readonly JobState[]) => states.reduce((total, state) => total + counts[state], 0);
  return { ended: sum(ENDED_STATES), total: Object.values(counts).reduce((a, b) => a + b) };
}
