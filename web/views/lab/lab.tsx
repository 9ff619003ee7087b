import type { WorkerView } from "../../../src/protocol/worker.ts";
import { distinctColorsOf } from "../../colors.ts";
import { Dialogs } from "../../parts/dialog.tsx";
import { Loaded } from "../../parts/layout.tsx";
import { Ago } from "../../parts/marks.tsx";
import { useSession } from "../../session.ts";
import { useLive } from "../../use-live.ts";
import { FirstSteps } from "./first-steps.tsx";
import { Machine } from "./machine.tsx";
import { Shares } from "./shares.tsx";
import { Totals } from "./totals.tsx";

/** Asking for GPU readings sends a message to every agent, and agents measure no more often than this. */
const READINGS_GAP_MS = 5000;

export function LabView() {
  const lab = useLive("lab", async (client) => {
    const [stats, { workers }, { queues }] = await Promise.all([
      client.call("getStats"),
      client.call("listWorkers"),
      client.call("listQueues"),
    ]);
    return { stats, workers, queues };
  });
  const { value: measured } = useLive(
    "readings",
    async (client) => ({ ...(await client.call("listGpus")), at: new Date().toISOString() }),
    { gapMsMin: READINGS_GAP_MS },
  );
  return (
    <Dialogs>
      <Loaded live={lab}>
        {({ stats, workers, queues }) => {
          const hasJobs = Object.values(stats.jobs).some((count) => count > 0);
          const connected = new Set(workers.flatMap(({ name, state }) => (state === "offline" ? [] : name)));
          const readings = measured?.gpus.filter(({ worker }) => connected.has(worker)) ?? [];
          const colors = distinctColorsOf(holdersOf(workers));
          return (
            <>
              <h1 class="unseen">Lab</h1>
              {(workers.length === 0 || !hasJobs) && <FirstSteps hasMachine={workers.length > 0} hasJobs={hasJobs} />}
              {(workers.length > 0 || hasJobs) && (
                <div class="lab">
                  <Totals stats={stats} workers={workers} readings={readings} />
                  <aside>
                    <Shares queues={queues} />
                    {measured && readings.length > 0 && <Key readAt={measured.at} />}
                  </aside>
                  <div class="machines">
                    {workers.map((worker) => (
                      <Machine
                        key={worker.name}
                        worker={worker}
                        readings={readings.filter((gpu) => gpu.worker === worker.name)}
                        colors={colors}
                      />
                    ))}
                  </div>
                </div>
              )}
            </>
          );
        }}
      </Loaded>
    </Dialogs>
  );
}

/** Those who share a card come first, since only its colour ties a share to its name. */
function holdersOf(workers: WorkerView[]): string[] {
  const cards = workers.flatMap(({ gpus }) => gpus).sort((a, b) => b.jobs.length - a.jobs.length);
  return [...new Set(cards.flatMap(({ jobs }) => jobs.map(({ owner }) => owner)))];
}

function Key({ readAt }: { readAt: string }) {
  const { feed } = useSession();
  return (
    <div class="key quiet">
      <span>
        <i class="swatch reserved" /> Reserved, in its person's colour
      </span>
      <span>
        <i class="swatch by-hand" /> Used by hand, outside labq
      </span>
      <span>
        <i class="swatch measured" /> Memory in use
      </span>
      <span>
        Cards read <Ago time={readAt} />.{" "}
        <button type="button" class="link" onClick={() => feed.refresh()}>
          Read again
        </button>
      </span>
    </div>
  );
}
