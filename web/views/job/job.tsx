import type { AttemptView, JobView } from "../../../src/protocol/job.ts";
import { hasEnded } from "../../../src/protocol/job-states.ts";
import { titleOf } from "../../format.ts";
import { ActionButton, useAction } from "../../parts/actions.tsx";
import { JobState } from "../../parts/job-marks.tsx";
import { Loaded, Panel, Problem } from "../../parts/layout.tsx";
import { lazy } from "../../parts/lazy.tsx";
import { amendQuery, hrefOf, type Query } from "../../route.ts";
import { useSession } from "../../session.ts";
import { useLive } from "../../use-live.ts";
import { Details } from "./details.tsx";
import { Log } from "./log/log.tsx";
import { Metrics } from "./metrics.tsx";
import { Outputs } from "./outputs.tsx";
import { useControls, useMayRead } from "./rights.ts";
import { TerminalPanel } from "./terminal/terminal.tsx";
import { History, Timeline } from "./timeline.tsx";

const GpuPlots = lazy(async () => (await import("./gpu-plots.tsx")).GpuPlots);

const REASON_LEADS: Record<string, string> = { queued: "Why it waits: ", starting: "Preparing: " };

export function JobPage({ id, query }: { id: number; query: Query }) {
  const live = useLive(`job ${id}`, async (client) => {
    const [job, { attempts }] = await Promise.all([
      client.call("getJob", { params: { id } }),
      client.call("listAttempts", { params: { id } }),
    ]);
    return { job, attempts };
  });
  return <Loaded live={live}>{(value) => <Job {...value} query={query} />}</Loaded>;
}

function Job({ job, attempts, query }: { job: JobView; attempts: AttemptView[]; query: Query }) {
  const { name, role } = useSession();
  const mayRead = useMayRead([job])(job);
  const { id, spec, state, reason, owner } = job;
  const shown = attempts.find(({ attempt }) => `${attempt}` === query.attempt) ?? attempts.at(-1);
  const rank = shown?.placements.find(({ rank }) => `${rank}` === query.rank)?.rank ?? failedRankOf(shown) ?? 0;
  return (
    <>
      <Heading job={job} />
      {reason && (
        <p class={`note ${state === "failed" ? "bad" : ""}`}>
          <b>{REASON_LEADS[state]}</b>
          {reason.message}
        </p>
      )}
      {shown && (shown !== attempts.at(-1) || state === "queued") && (
        <p class="note warning">
          The log, GPU plots and outputs below are those of attempt {shown.attempt}, which is over.{" "}
          {shown !== attempts.at(-1) && <a href={hrefOf(`jobs/${id}`)}>Show the latest attempt</a>}
        </p>
      )}
      {shown?.usage.warnings?.map(({ message }) => (
        <p key={message} class="note warning">
          <b>Warning: </b>
          {message}
        </p>
      ))}
      {shown && shown.placements.length > 1 && <RankChoice attempt={shown} rank={rank} />}
      <div class="job">
        <div>
          {shown && mayRead ? (
            <Log key={`${shown.attempt} ${rank}`} id={id} attempt={shown} rank={rank} />
          ) : (
            <Panel title="Log">
              <p class="empty">
                {mayRead
                  ? "It has not started."
                  : `Only ${owner}${job.shareLogs ? `, the members of ${spec.queue}` : ""} and admins may read it.`}
              </p>
            </Panel>
          )}
          {role !== "viewer" && name === owner && <TerminalPanel job={job} rank={rank} />}
          <Metrics job={job} mayRead={mayRead} query={query} />
          {shown?.usage.series?.length ? <GpuPlots spec={spec} attempt={shown} /> : null}
        </div>
        <div>
          <Timeline job={job} attempts={attempts} shown={shown?.attempt} />
          {shown && mayRead && spec.outputs?.length ? <Outputs job={job} attempt={shown} /> : null}
          <Details job={job} />
          <History job={job} />
        </div>
      </div>
    </>
  );
}

/** The ranks that were stopped because of it are `cancelled`. Those that crashed on losing a peer have an exit code. */
function failedRankOf(attempt: AttemptView | undefined): number | undefined {
  const failed = attempt?.placements.filter(({ state }) => state === "failed") ?? [];
  return (failed.find(({ exitCode }) => exitCode === null) ?? failed[0])?.rank;
}

function RankChoice({ attempt, rank }: { attempt: AttemptView; rank: number }) {
  return (
    <select
      class="rank"
      aria-label="Rank"
      value={rank}
      onChange={({ currentTarget }) => amendQuery({ rank: currentTarget.value })}
    >
      {attempt.placements.map(({ rank, worker, state }) => (
        <option key={rank} value={rank}>
          Rank {rank}, {state}, on {worker}
        </option>
      ))}
    </select>
  );
}

function Heading({ job }: { job: JobView }) {
  const { client } = useSession();
  const isControlled = useControls()(job);
  const action = useAction();
  const { id, spec, state } = job;
  const request = { params: { id } };
  const retry = async () => {
    await client.call("retryJob", request);
    amendQuery({ attempt: undefined });
  };
  const holdWarning = `Job ${id} was held. A retry lifts the hold, so the job may start at once. Retry it?`;
  return (
    <>
      <div class="heading">
        <h1 class="long job-title" title={titleOf(spec)}>
          <span class="quiet">{id}</span> <bdi>{titleOf(spec)}</bdi>
        </h1>
        <JobState job={job} />
        {isControlled && (
          <span class="tools">
            {spec.held && state === "queued" && (
              <ActionButton action={action} work={() => client.call("releaseJob", request)}>
                Release
              </ActionButton>
            )}
            {(state === "failed" || state === "cancelled") && (
              <ActionButton action={action} question={spec.held ? holdWarning : undefined} work={retry}>
                Retry
              </ActionButton>
            )}
            {!hasEnded(state) && (
              <ActionButton
                action={action}
                question={`Cancel job ${id}?`}
                work={() => client.call("cancelJob", request)}
              >
                Cancel
              </ActionButton>
            )}
          </span>
        )}
      </div>
      <Problem message={action.problem} />
    </>
  );
}
