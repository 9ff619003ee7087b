import type { AnswerOf, InputOf } from "../../protocol/endpoints.ts";
import { ApiError } from "../../protocol/errors.ts";
import { isoTime } from "../../protocol/format.ts";
import type { EventPage, JobSetView } from "../../protocol/queue.ts";
import { cancelledBy } from "../../scheduling/lifecycle/transitions.ts";
import type { Actor } from "../access/actor.ts";
import { admitWatcher } from "../access/watching.ts";
import { type Admission, tags } from "../host.ts";
import { type ChoreParts, cancelAll, takeChoreTurn } from "../jobs/bulk.ts";
import { requireQueueForRetry } from "../jobs/retry.ts";
import type { JobRange } from "../state/chores.ts";
import type { Parts } from "../state/cluster.ts";
import { requireAllowance, requireRowsForChange } from "../state/spending.ts";
import type { JobSet, JobSetSummary } from "../storage/job-sets.ts";
import { eventPageOf } from "../views/watchers.ts";

const CATCH_UP_CHARACTERS_MAX = 2_000_000;

type OfSet = InputOf<"getJobSet">;

export function getJobSet(cluster: Parts<"stores" | "chores">, _: Actor, input: OfSet): JobSetView {
  const set = requireSet(cluster, input);
  return { ...view(set), isRetrying: cluster.chores.isRetrying(set.id) || undefined };
}

export function listJobSets(
  { stores }: Parts<"stores">,
  _: Actor,
  { query }: InputOf<"listJobSets">,
): AnswerOf<"listJobSets"> {
  const { queue, name, limit } = query;
  const beforeId = Number(query.cursor ?? Number.MAX_SAFE_INTEGER);
  const found = stores.jobSets.before(beforeId, { queue, name }, limit + 1);
  return { jobSets: found.slice(0, limit).map(view), cursor: found.length > limit ? `${found[limit - 1]?.id}` : null };
}

export function listEvents(
  cluster: Parts<"host" | "stores">,
  actor: Actor,
  input: InputOf<"listEvents"> & { isSocket?: true },
): EventPage | Admission {
  const set = requireSet(cluster, input);
  let seq = input.query.after;
  if (!input.isSocket) return eventPageOf(cluster, set, seq);

  const admission = admitWatcher(cluster, actor, tags.jobSet(set.id), input.query.files);
  const greetings = [...admission.greetings];
  let characters = 0;
  do {
    const page = eventPageOf(cluster, set, seq);
    const greeting = JSON.stringify(page);
    greetings.push(greeting);
    characters += greeting.length;
    seq = page.events.at(-1)?.seq ?? set.lastSeq;
  } while (seq < set.lastSeq && characters < CATCH_UP_CHARACTERS_MAX);
  return { ...admission, greetings, isPartial: seq < set.lastSeq };
}

export function cancelJobSet(cluster: ChoreParts, actor: Actor, input: OfSet): JobSetView {
  requireRowsForChange(cluster, actor);
  cancelAll(cluster, actor.name, rangeOf(actor, requireSet(cluster, input)), cancelledBy(actor.name));
  return getJobSet(cluster, actor, input);
}

export function retryJobSet(cluster: ChoreParts, actor: Actor, input: InputOf<"retryJobSet">): JobSetView {
  const set = requireSet(cluster, input);
  const { states } = input.body;
  const walk = rangeOf(actor, set);
  requireQueueForRetry(cluster, actor, set.queue, set.owners);
  requireRowsForChange(cluster, actor);
  // The chore checks each job again, with its dependencies.
  requireAllowance(cluster, actor, {
    jobs: states.reduce((sum, state) => sum + set.counts[state], 0),
    dependencies: 0,
  });
  if (set.refusedRetries) delete cluster.stores.jobSets.edit(set.id)?.refusedRetries;
  cluster.chores.add({ kind: "retry", person: actor.name, states, ...walk });
  takeChoreTurn(cluster);
  return getJobSet(cluster, actor, input);
}

function rangeOf(actor: Actor, set: JobSet): JobRange {
  if (actor.role !== "admin" && !set.owners.includes(actor.name)) {
    throw new ApiError("forbidden", `job set ${set.name} has no job of ${actor.name}`);
  }
  return {
    jobSetId: set.id,
    owner: actor.role === "admin" ? null : actor.name,
    reachedId: 0,
    lastJobId: set.lastJobId,
  };
}

function requireSet({ stores }: Parts<"stores">, { params }: OfSet): JobSet {
  const set = stores.jobSets.find(params.queue, params.set);
  if (!set) throw new ApiError("not_found", `queue ${params.queue} has no job set ${params.set}`);
  return set;
}

function view(set: JobSetSummary): JobSetView {
  const { queue, name, owners, counts, ownersCounts, lastSeq, lastJobId, refusedRetries } = set;
  const countsByOwner = ownersCounts && Object.fromEntries(ownersCounts.map((each, index) => [owners[index], each]));
  const submittedAt = isoTime(set.submittedAtMs);
  return { queue, name, owners, counts, countsByOwner, lastSeq, lastJobId, refusedRetries, submittedAt };
}
