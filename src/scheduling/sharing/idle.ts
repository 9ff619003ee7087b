// A job that leaves its cards idle past its queue's limit gives them up, once it has been warned and another job waits.

import type { Job } from "../model/job.ts";
import type { Occupant } from "../model/worker.ts";
import { eligibleWorkers } from "../placement/eligibility.ts";
import type { SchedulingState } from "../state.ts";
import { type Displacement, Rehearsal } from "./rehearsal.ts";
import { Contest } from "./rights.ts";
import { FairTurns } from "./turns.ts";

const NOTICE_MS = { least: 5000, most: 15 * 60_000, ofLimit: 1 / 4 };
/** Readings are taken at different moments, so the start of one idle spell seems to move by up to this much. */
const SPELL_SLACK_MS = 2000;

/** The least time between the warning and the stop. */
export function noticeMsOf(limitMs: number): number {
  return Math.min(NOTICE_MS.most, Math.max(NOTICE_MS.least, limitMs * NOTICE_MS.ofLimit));
}

/** What is due to a running job whose cards have all been idle for `idleMs`. Each idle spell has its own warning. */
export function judgeIdleness(
  { attempt }: Job,
  idleMs: number,
  limitMs: number,
  nowMs: number,
): "warn" | "stop" | null {
  const noticeMs = noticeMsOf(limitMs);
  const sinceWarningMs = nowMs - (attempt?.idleWarnedAtMs ?? Number.NEGATIVE_INFINITY);
  if (sinceWarningMs > idleMs + SPELL_SLACK_MS)
    return idleMs >= Math.max(limitMs - noticeMs, NOTICE_MS.least) ? "warn" : null;
  return idleMs >= limitMs && sinceWarningMs >= noticeMs ? "stop" : null;
}

/** Of the jobs that may be stopped, those whose cards would let a waiting job start. */
export function findWanted(state: SchedulingState, idleIds: ReadonlySet<number>, nowMs: number): Displacement[] {
  const rehearsal = new Rehearsal(state, ({ jobId }) => idleIds.has(jobId));
  const contest = new Contest(state);
  const isLeaving = ({ allocation: { jobId, status } }: Occupant) => idleIds.has(jobId) || status === "stopping";
  const freeing = new Set(
    [...state.fleet.workers.values()].filter(({ occupants }) => occupants.values().some(isLeaving)),
  );
  const wanted: Displacement[] = [];
  const turns = new FairTurns(state, nowMs);
  for (let turn = turns.next(); turn && wanted.length < idleIds.size; turn = turns.next()) {
    const { group } = turn;
    if (group.shape.gpus === 0 && !group.shape.isExclusive) continue;
    const eligible = eligibleWorkers(state.fleet, group);
    // A gang may need other workers beside those where room may come free.
    const workers = group.shape.nodes > 1 ? eligible : eligible.filter((worker) => freeing.has(worker));
    wanted.push(...(rehearsal.makeRoom(group, contest.openTo(group, workers)) ?? []));
  }
  return wanted;
}
