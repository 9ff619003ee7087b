import { isOpen, type Job } from "../model/job.ts";
import type { WorkerRecord } from "../model/worker.ts";

/** The record as of now: its planned drain begins, and later ends. The same object if nothing is due. */
export function advanceDrain(record: WorkerRecord, nowMs: number): WorkerRecord {
  const { plannedDrain } = record;
  if (!plannedDrain || nextDrainChangeMs(record) > nowMs) return record;
  const isOver = plannedDrain.untilMs !== null && plannedDrain.untilMs <= nowMs;
  return { ...record, plannedDrain: isOver ? undefined : { ...plannedDrain, hasBegun: true } };
}

export function nextDrainChangeMs({ plannedDrain }: WorkerRecord): number {
  return (plannedDrain?.hasBegun ? plannedDrain.untilMs : plannedDrain?.atMs) ?? Number.POSITIVE_INFINITY;
}

/** Whether a live job's time limit and grace could keep it running past that time. */
export function mayRunPast({ attempt, timeLimitSeconds, spec }: Job, atMs: number, nowMs: number): boolean {
  if (!attempt?.placements.some(isOpen) || attempt.verdict) return false;
  const durationMs = ((timeLimitSeconds ?? Number.POSITIVE_INFINITY) + spec.graceSeconds) * 1000;
  return (attempt.runningAtMs ?? nowMs) + durationMs > atMs;
}
