import { type ComponentChildren, Fragment } from "preact";
import { parseSource } from "../../../src/protocol/data/inputs.ts";
import { DEPENDENCY_LISTS } from "../../../src/protocol/dependencies.ts";
import { formatCommand, formatCommit, formatDuration } from "../../../src/protocol/format.ts";
import type { JobView } from "../../../src/protocol/job.ts";
import { formatTime, resourcesOf } from "../../format.ts";
import { Panel } from "../../parts/layout.tsx";
import { Person } from "../../parts/marks.tsx";
import { hrefOf, hrefOfSet } from "../../route.ts";

const CONDITION_WORDS = {
  success: "After",
  end: "After the end of",
  failure: "After the failure of",
  start: "After the start of",
};

export function Details({ job: { spec, owner, inputs, submittedAt, exitCode } }: { job: JobView }) {
  const { queue = "", jobSet } = spec;
  const pairs = (record = {}) =>
    Object.entries(record)
      .map((pair) => pair.join("="))
      .join("\n");
  const parents = DEPENDENCY_LISTS.map(({ condition, ids, sets }): Row => {
    const links = [
      ...(spec[ids] ?? []).map((id) => <JobLink key={id} id={id} />),
      ...(spec[sets] ?? []).map((set) => <SetLink key={set} reference={set} queue={queue} />),
    ];
    return [CONDITION_WORDS[condition], links.length > 0 && <span class="tools">{links}</span>];
  });
  const inputLines = Object.entries(inputs ?? {}).map(([path, source]) => (
    <div key={path}>
      {path}: <Source text={source} queue={queue} />
    </div>
  ));
  const rows: Row[] = [
    ["Command", <code key="command">{formatCommand(spec.command)}</code>],
    ["Person", <Person key="person" name={owner} />],
    [
      "Queue",
      <a key="queue" href={hrefOf("jobs", { queue })}>
        {queue}
      </a>,
    ],
    ["Set", jobSet && <a href={hrefOfSet(queue, jobSet)}>{jobSet}</a>],
    ["Labels", pairs(spec.labels)],
    [
      "Asks for",
      [resourcesOf(spec), spec.minVramGb && `at least ${spec.minVramGb} GB`, spec.gpuModels?.join(" or ")]
        .filter(Boolean)
        .join(", "),
    ],
    ["Priority", `${spec.priority}, ${spec.tier}${spec.preemptible ? ", preemptible" : ""}`],
    ["Time limit", spec.timeLimitSeconds && formatDuration(spec.timeLimitSeconds)],
    ["Runs in", spec.image ?? spec.conda ?? spec.deps],
    ["Commit", spec.git && <span title={spec.git.commit}>{formatCommit(spec.git)}</span>],
    ["Inputs", inputLines.length > 0 && inputLines],
    ...parents,
    ["Waits for", spec.anyDependency ? "any one of those" : spec.singleton && "earlier jobs of its name"],
    ["Resumes", spec.resume && <JobLink id={spec.resume} />],
    ["Variables", pairs(spec.env)],
    ["Submitted", formatTime(submittedAt)],
    ["Exit code", exitCode?.toString()],
  ];
  return (
    <Panel title="Details">
      <Terms rows={rows.filter(([, value]) => value)} />
    </Panel>
  );
}

type Row = [label: string, value: ComponentChildren];

function Terms({ rows }: { rows: Row[] }) {
  return (
    <dl class="details">
      {rows.map(([label, value]) => (
        <Fragment key={label}>
          <dt>{label}</dt>
          <dd>{value}</dd>
        </Fragment>
      ))}
    </dl>
  );
}

function Source({ text, queue }: { text: string; queue: string }) {
  const source = parseSource(text);
  if (source?.kind === "job") return <JobLink id={source.jobId} />;
  if (source?.kind === "set") return <SetLink reference={source.set} queue={queue} />;
  if (source?.kind !== "data") return <>{text}</>;
  return <a href={hrefOf("data", { from: `${source.name}@0` })}>dataset {text.slice("data:".length)}</a>;
}

function JobLink({ id }: { id: number }) {
  return <a href={hrefOf(`jobs/${id}`)}>job {id}</a>;
}

/** The reference is NAME, in the job's own queue, or QUEUE/NAME. */
function SetLink({ reference, queue }: { reference: string; queue: string }) {
  const [name = "", itsQueue = queue] = reference.split("/").reverse();
  return <a href={hrefOfSet(itsQueue, name)}>set {reference}</a>;
}
