import type { JobView } from "../../../src/protocol/job.ts";
import { useSession } from "../../session.ts";
import { useLive } from "../../use-live.ts";

/** Whether the scheduler would let this person cancel or retry the job. */
export function useControls(): (job: JobView) => boolean {
  const { name, role } = useSession();
  return ({ owner }) => role === "admin" || (role === "user" && name === owner);
}

/** Whether it would let them read the log, series and outputs of one of these jobs, which are all of one queue. */
export function useMayRead(jobs: JobView[]): (job: JobView) => boolean {
  const { name, role } = useSession();
  const controls = useControls();
  const queue = role === "user" ? jobs.find((job) => job.shareLogs && !controls(job))?.spec.queue : undefined;
  const { value: isMember } = useLive(`member of ${queue}`, async (client) => {
    if (queue === undefined) return false;
    return queue === name || (await client.call("getQueue", { params: { queue } })).members.includes(name);
  });
  return (job) => controls(job) || Boolean(job.shareLogs && isMember);
}
