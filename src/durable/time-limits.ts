import { ApiError } from "../protocol/errors.ts";
import { formatDuration } from "../protocol/format.ts";
import type { QueueSettings } from "../protocol/queue.ts";

/** The limit that a job gets in a queue, having asked for this one or none. */
export function timeLimitIn(queue: string, settings: QueueSettings, asked: number | undefined): number | null {
  const most = settings.maxTimeLimitSeconds;
  const seconds = asked ?? settings.defaultTimeLimitSeconds ?? most;
  if (seconds !== null && most !== null && seconds > most) {
    const excess = `${formatDuration(seconds)} is more than the ${formatDuration(most)} that queue ${queue} allows`;
    throw new ApiError("invalid_request", `timeLimitSeconds: ${excess}`);
  }
  return seconds;
}
