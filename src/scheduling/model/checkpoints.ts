// Which workers have a job's checkpoints. It follows from what attempts record anyway, so it costs no write.
import type { CheckpointPlan, CheckpointSource } from "../../protocol/checkpoints.ts";

const SOURCES_PER_RANK_MAX = 3;

/** For each rank, newest first. */
export type Sources = readonly (readonly CheckpointSource[])[];

export interface RankCheckpoints {
  /** What its command left in the checkpoint folder. Absent while nobody knows. */
  readonly checkpoints?: "some" | "none" | "untouched";
  readonly hasSharedDir?: true;
  /** It is in the name of the folder under --shared-dir. */
  readonly clusterId?: string;
  /** Its agent runs 0.1.0, which names that folder by the job's id alone, so the command has to correct the name. */
  readonly renamesSharedFolder?: true;
}

export type SharedDirUse = Omit<RankCheckpoints, "checkpoints">;

/** What is read of a job. */
interface JobCheckpoints {
  readonly id: number;
  readonly resumed?: { readonly sources: Sources };
  readonly attempt: {
    readonly number: number;
    readonly earlierCheckpoints?: Sources;
    readonly placements: readonly (RankCheckpoints & { workerId: string; workerName: string; state: string })[];
  } | null;
}

/** The folders that the job's own attempts have left, the latest included. Undefined if there are none. */
export function ownSourcesOf({ id, attempt, resumed }: JobCheckpoints): Sources | undefined {
  const sources = attempt?.placements.map((placement, rank) => {
    const { workerId, workerName, state, checkpoints, hasSharedDir, clusterId } = placement;
    const earlier = attempt.earlierCheckpoints?.[rank] ?? [];
    const mayBeFetching = state === "starting" && (earlier.length > 0 || resumed !== undefined);
    if (checkpoints === "untouched" || mayBeFetching) return earlier;
    const others = earlier.filter((source) => (hasSharedDir ? !source.isShared : source.workerId !== workerId));
    if (checkpoints === "none") return others;
    const source = { jobId: id, attempt: attempt.number, workerId, workerName, isShared: hasSharedDir, clusterId };
    return [{ ...source, isCertain: checkpoints === "some" || undefined }, ...others].slice(0, SOURCES_PER_RANK_MAX);
  });
  return sources?.some(({ length }) => length > 0) ? sources : undefined;
}

/** Where the job's next attempt would look. */
export function nextSourcesOf(job: JobCheckpoints): Sources | undefined {
  return withResumed(ownSourcesOf(job), job.resumed?.sources);
}

/** Undefined for an attempt with nothing to look for, such as a first one. */
export function planFor({ attempt, resumed }: JobCheckpoints, rank: number): CheckpointPlan | undefined {
  const sources = withResumed(attempt?.earlierCheckpoints, resumed?.sources)?.[rank];
  const placement = attempt?.placements[rank];
  return sources && placement && { sources, isShared: placement.hasSharedDir === true, workerId: placement.workerId };
}

/** The ranks of a gang have one folder under --shared-dir, so a rank that brings a folder of its own stays out of it. */
export function mayUseSharedDir(sources: Sources | undefined, rank: number): boolean {
  const newest = sources?.[rank]?.[0];
  return !newest || sources?.length === 1 || newest.isShared === true;
}

/** How a rank on this worker would use --shared-dir. */
export function sharedDirUseOf(
  { inventory, features }: { inventory: { hasSharedDir: boolean }; features?: readonly string[] },
  { image }: { image?: string },
  clusterId: string | undefined,
): SharedDirUse | undefined {
  if (!inventory.hasSharedDir) return undefined;
  if (features !== undefined || clusterId === undefined) return { hasSharedDir: true, clusterId };
  // A container sees only the folder that its agent has named.
  return image === undefined ? { hasSharedDir: true, clusterId, renamesSharedFolder: true } : { hasSharedDir: true };
}

/** The ids of the workers without which a job that resumes another cannot start. */
export function awaitedHoldersOf(job: JobCheckpoints): string[] {
  if (!job.resumed || ownSourcesOf(job)) return [];
  return job.resumed.sources.flatMap(([newest]) => (newest && !newest.isShared ? newest.workerId : []));
}

function withResumed(own: Sources | undefined, resumed: Sources | undefined): Sources | undefined {
  return resumed?.map((sources, rank) => [...(own?.[rank] ?? []), ...sources]) ?? own;
}
