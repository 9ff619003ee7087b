// scontrol update.

import type { Client } from "../../../src/client/client.ts";
import { SetupError } from "../../../src/node/setup-error.ts";
import type { RequestOf } from "../../../src/protocol/endpoints.ts";
import { hasEnded } from "../../../src/protocol/job-states.ts";
import { USUAL_PRIORITY } from "../../../src/protocol/slurm/job.ts";
import { complain } from "../messages.ts";
import type { ListedJob } from "../reports/jobs.ts";
import { findWorkers } from "../reports/nodes.ts";
import { invalid, parseMoment, parseTimeLimit, parseWhole } from "../syntax/values.ts";
import { actOnEach } from "./acting.ts";
import { actOnJobs, FINISHED, NOT_PENDING } from "./job-actions.ts";

type Changes = RequestOf<"changeJob">["body"] & { isHeld?: boolean };
type Change = (job: ListedJob) => Changes;

interface Setting {
  /** The first is the one to show. */
  names: string[];
  isOnlyWhileWaiting?: true;
  parse(text: string, client: Client): Change | Promise<Change>;
}

const always = (changes: Changes) => () => changes;

const JOB_SETTINGS: Setting[] = [
  { names: ["TimeLimit"], parse: parseTimeChange },
  { names: ["JobName", "Name"], parse: (name) => always({ name }) },
  {
    names: ["StartTime", "EligibleTime"],
    isOnlyWhileWaiting: true,
    // By this machine's clock, "now" could be in the scheduler's future.
    parse: (text) => always({ startAt: /^now$/i.test(text) ? null : parseMoment("StartTime", text).toISOString() }),
  },
  {
    names: ["Dependency"],
    isOnlyWhileWaiting: true,
    parse: async (text, client) => {
      if (text === "" || text === "0") return always({ dependencies: {} });
      const { translateDependency } = await import("../submit/dependencies.ts");
      return always({ dependencies: await translateDependency(client, text) });
    },
  },
  {
    names: ["ArrayTaskThrottle"],
    isOnlyWhileWaiting: true,
    parse: (text) => always({ maxParallel: parseWhole("ArrayTaskThrottle", text, 0) || null }),
  },
  {
    names: ["Nice"],
    isOnlyWhileWaiting: true,
    parse: (text) => {
      if (!/^[-+]?\d{1,9}$/.test(text)) throw invalid("Nice", text, "a whole number");
      return always({ priority: 0 - Number(text) });
    },
  },
  {
    names: ["Priority"],
    isOnlyWhileWaiting: true,
    parse: (text) => {
      const priority = parseWhole("Priority", text, 0);
      return always(priority === 0 ? { isHeld: true } : { isHeld: false, priority: priority - USUAL_PRIORITY });
    },
  },
];

function parseTimeChange(text: string): Change {
  const sign = { "+": 1, "-": -1 }[text === "-1" ? "" : text.charAt(0)];
  const seconds = parseTimeLimit("TimeLimit", sign ? text.slice(1) : text);
  if (!sign) return always({ timeLimitSeconds: seconds });
  return ({ timeLimitSeconds: present }) => {
    if (present === null) throw new SetupError("There is no time limit to add to or take from");
    return { timeLimitSeconds: present + sign * (seconds ?? 0) };
  };
}

export function update(client: Client, words: string[]): Promise<number> {
  const pairs = words.map((word): [string, string] => {
    const [, key, sign = "", value] = /^(\w+)([-+]?)=(.*)$/s.exec(word) ?? [];
    if (key === undefined) throw new SetupError(`Invalid input: ${word.slice(0, 200)}; give NAME=VALUE`);
    return [key, sign + value];
  });
  const [jobs, nodes] = [/^job(id?)?$/i, /^node(name)?$/i].map((subject) => pairs.find(([key]) => subject.test(key)));
  const others = pairs.filter((pair) => pair !== (jobs ?? nodes));
  if (!jobs && !nodes) throw new SetupError("labq can update only a job or a node: give JobId= or NodeName=");
  if (others.length === 0) throw new SetupError("No changes specified");
  return jobs ? updateJobs(client, jobs[1], others) : updateNodes(client, nodes?.[1] ?? "", others);
}

async function updateJobs(client: Client, ids: string, pairs: [string, string][]): Promise<number> {
  const given = pairs.map(([key, text]) => {
    const setting = JOB_SETTINGS.find(({ names }) => names.some((name) => name.toLowerCase() === key.toLowerCase()));
    if (!setting)
      throw unsupported(
        key,
        JOB_SETTINGS.flatMap(({ names }) => names.slice(0, 1)),
      );
    return { setting, text };
  });
  const changes = await Promise.all(given.map(({ setting, text }) => setting.parse(text, client)));
  const mustWait = given.some(({ setting }) => setting.isOnlyWhileWaiting);
  return actOnJobs(client, [ids], {
    obstacleOf: ({ state }) => (hasEnded(state) ? FINISHED : mustWait && state !== "queued" ? NOT_PENDING : undefined),
    act: async (_, job) => {
      const params = { id: job.id };
      const { isHeld, ...body }: Changes = Object.assign({}, ...changes.map((change) => change(job)));
      if (isHeld) await client.call("holdJob", { params });
      if (Object.keys(body).length > 0) await client.call("changeJob", { params, body: { ...body, mayShorten: true } });
      if (isHeld === false && job.reason === "held") await client.call("releaseJob", { params });
    },
  });
}

const NODE_CALLS: Record<string, "drainWorker" | "resumeWorker"> = {
  drain: "drainWorker",
  resume: "resumeWorker",
  undrain: "resumeWorker",
  idle: "resumeWorker",
};

async function updateNodes(client: Client, hostlist: string, pairs: [string, string][]): Promise<number> {
  for (const [key] of pairs) if (!/^(state|reason)$/i.test(key)) throw unsupported(key, ["State"]);
  const state = pairs.findLast(([key]) => /^state$/i.test(key))?.[1] ?? "";
  const call = Object.entries(NODE_CALLS).find(([name]) => name === state.toLowerCase())?.[1];
  if (!call) throw invalid("State", state, Object.keys(NODE_CALLS).join(", ").toUpperCase());
  const reason = call === "drainWorker" ? pairs.findLast(([key]) => /^reason$/i.test(key))?.[1] : undefined;
  return actOnEach(
    await findWorkers(client, hostlist),
    // A reason is kept with a plan, and a plan that is still to come must not be replaced.
    ({ name, plannedDrain, isDrained }) =>
      reason && (!plannedDrain || isDrained)
        ? client.call("planDrain", { params: { name }, body: { reason } })
        : client.call(call, { params: { name } }),
    ({ name }, why) => complain("scontrol", `error: ${why} for node ${name}`),
  );
}

function unsupported(key: string, known: string[]): SetupError {
  return new SetupError(`Update of this parameter is not supported: ${key}; labq can change ${known.join(", ")}`);
}
