import { Fragment } from "preact";
import { formatCommand, formatCommit, formatDuration } from "../../../src/protocol/format.ts";
import { hasEnded, type JobView } from "../../../src/protocol/job.ts";
import { formatMetric } from "../../../src/protocol/metrics.ts";
import { formatTime, resourcesOf, titleOf } from "../../format.ts";
import { ActionButton, useAction } from "../../parts/actions.tsx";
import { Loaded, Panel, Problem } from "../../parts/layout.tsx";
import { Person, State } from "../../parts/marks.tsx";
import { hrefOf, type Query } from "../../route.ts";
import { useSession } from "../../session.ts";
import { useLive } from "../../use-live.ts";
import { GpuPlots } from "./gpu-plots.tsx";
import { Log } from "./log.tsx";
import { Outputs } from "./outputs.tsx";
import { Timeline } from "./timeline.tsx";

export function JobPage({ id, query }: { id: number; query: Query }) {
  const { name, role } = useSession();
  const live = useLive(`job ${id}`, async (client) => {
    const [job, { attempts }] = await Promise.all([
      client.call("getJob", { params: { id } }),
      client.call("listAttempts", { params: { id } }),
    ]);
    return { job, attempts };
  });
  return (
    <Loaded live={live}>
      {({ job, attempts }) => {
        const isControlled = role === "admin" || (role === "user" && name === job.owner);
        const shown = attempts.find(({ attempt }) => `${attempt}` === query.attempt) ?? attempts.at(-1);
        const rank = shown?.placements.find(({ rank }) => `${rank}` === query.rank)?.rank ?? 0;
        return (
          <>
            <Heading job={job} isControlled={isControlled} />
            {job.reason && (
              <p class={`note ${job.state === "failed" ? "bad" : ""}`}>
                {job.state === "queued" && <b>Why it waits: </b>}
                {job.reason.message}
              </p>
            )}
            {shown?.usage.warnings?.map(({ message }) => (
              <p key={message} class="note warning">
                <b>Warning: </b>
                {message}
              </p>
            ))}
            <div class="job">
              <div>
                {shown && isControlled ? (
                  <Log key={`${shown.attempt} ${rank}`} id={id} attempt={shown} rank={rank} query={query} />
                ) : (
                  <Panel title="Log">
                    <p class="empty">
                      {isControlled ? "It has not started." : `Only ${job.owner} and admins may read it.`}
                    </p>
                  </Panel>
                )}
                {shown && <GpuPlots spec={job.spec} attempt={shown} />}
              </div>
              <div>
                <Timeline job={job} attempts={attempts} shown={shown?.attempt} />
                {shown && isControlled && job.spec.outputs?.length ? <Outputs id={id} attempt={shown} /> : null}
                <Details job={job} />
              </div>
            </div>
          </>
        );
      }}
    </Loaded>
  );
}

function Heading({ job: { id, spec, state }, isControlled }: { job: JobView; isControlled: boolean }) {
  const { client } = useSession();
  const action = useAction();
  const request = { params: { id } };
  return (
    <>
      <div class="heading">
        <h1 class="clip">
          <span class="quiet">{id}</span> <bdi>{titleOf(spec)}</bdi>
        </h1>
        <State state={state} />
        {isControlled && (
          <span class="tools">
            {spec.held && state === "queued" && (
              <ActionButton action={action} work={() => client.call("releaseJob", request)}>
                Release
              </ActionButton>
            )}
            {(state === "failed" || state === "cancelled") && (
              <ActionButton action={action} work={() => client.call("retryJob", request)}>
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

function Details({ job: { spec, owner, inputs, submittedAt, exitCode, metrics = {} } }: { job: JobView }) {
  const { queue, jobSet } = spec;
  const pairs = (record = {}) =>
    Object.entries(record)
      .map((pair) => pair.join("="))
      .join("\n");
  const rows = {
    Command: <code>{formatCommand(spec.command)}</code>,
    Person: <Person name={owner} />,
    Queue: <a href={hrefOf("jobs", { queue })}>{queue}</a>,
    Set: jobSet && <a href={hrefOf("jobs", { queue, jobSet })}>{jobSet}</a>,
    "Asks for": [resourcesOf(spec), spec.minVramGb && `at least ${spec.minVramGb} GB`, spec.gpuModels?.join(" or ")]
      .filter(Boolean)
      .join(", "),
    Priority: `${spec.priority}, ${spec.tier}${spec.preemptible ? ", preemptible" : ""}`,
    "Time limit": spec.timeLimitSeconds && formatDuration(spec.timeLimitSeconds),
    "Runs in": spec.image ?? spec.conda ?? spec.deps,
    Commit: spec.git && formatCommit(spec.git),
    Inputs: pairs(inputs),
    Labels: pairs(spec.labels),
    Metrics: pairs(Object.fromEntries(Object.entries(metrics).map(([name, value]) => [name, formatMetric(value)]))),
    Variables: pairs(spec.env),
    Submitted: formatTime(submittedAt),
    "Exit code": exitCode?.toString(),
  };
  return (
    <Panel title="Details">
      <dl class="details">
        {Object.entries(rows)
          .filter(([, value]) => value)
          .map(([label, value]) => (
            <Fragment key={label}>
              <dt>{label}</dt>
              <dd>{value}</dd>
            </Fragment>
          ))}
      </dl>
    </Panel>
  );
}
