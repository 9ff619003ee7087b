// Checkpoints stay on the worker that wrote them, their holder, until a person or a later attempt asks for them.
// The holder then sends a tar archive on the streams of a visit.
import * as z from "zod";
import { jobId } from "./fields.ts";

/** In the hello of an agent that sends checkpoints. */
export const CHECKPOINTS_FEATURE = "checkpoints";
/** The exit code of a visit that found no checkpoints to send. */
export const NO_CHECKPOINTS = 3;
/** After an outage or a deploy, every agent has dialled again within this time. */
export const RECONNECT_MS = 12_000;

/** It is part of the name of each checkpoint folder under --shared-dir. A cluster that 0.1.0 made has none. */
export const clusterId = z.string().regex(/^[\w-]{1,64}$/);

/** A checkpoint folder, as one rank of one attempt left it. */
export const checkpointSource = z.object({
  jobId,
  attempt: z.int(),
  workerId: z.string(),
  workerName: z.string(),
  /** It is under --shared-dir. */
  isShared: z.boolean().optional(),
  clusterId: clusterId.optional(),
  /** Its worker has reported files in it. Otherwise it may be empty. */
  isCertain: z.boolean().optional(),
});
export type CheckpointSource = z.infer<typeof checkpointSource>;

/** Of a folder under --shared-dir, which may outlive its cluster or serve several. */
export function sharedFolderNameOf({ jobId, clusterId }: Pick<CheckpointSource, "jobId" | "clusterId">): string {
  return clusterId === undefined ? `${jobId}` : `${clusterId}-${jobId}`;
}

/** Where a rank looks for the checkpoints to start from. */
export const checkpointPlan = z.object({
  /** Newest first. Those of a resumed job come last. */
  sources: z.array(checkpointSource).readonly(),
  /** Whether the attempt's own folder is under --shared-dir. */
  isShared: z.boolean(),
  /** The worker that gets the order. */
  workerId: z.string(),
  /** Whose job is resumed. */
  resumed: z.object({ owner: z.string(), unixUser: z.string().optional() }).optional(),
});
export type CheckpointPlan = z.infer<typeof checkpointPlan>;
