import { jobsTokenIdOf, type TokenView, type UserView } from "../../../protocol/access.ts";
import type { AnswerOf, InputOf } from "../../../protocol/endpoints.ts";
import { ApiError } from "../../../protocol/errors.ts";
import { isOwnedBy, withOwners } from "../../../scheduling/model/worker.ts";
import { type Actor, revoke } from "../../access/actor.ts";
import { requireFreeName } from "../../access/names.ts";
import { cancelAll } from "../../jobs/bulk.ts";
import type { Parts } from "../../state/cluster.ts";

export function listUsers({ stores, step }: Parts<"stores" | "step">): AnswerOf<"listUsers"> {
  const tokensByName = Map.groupBy(stores.tokens.all(), ({ name }) => name);
  return { users: stores.people.all().map((person) => view(person, tokensByName.get(person.name) ?? [], step.nowMs)) };
}

export function putUser(
  { stores, step }: Parts<"stores" | "step">,
  _: Actor,
  { params: { name }, body }: InputOf<"putUser">,
): UserView {
  const known = stores.people.get(name);
  if (!known) requireFreeName({ stores }, name);
  const person = { name, unixUser: null, ...known, ...body };
  stores.people.put(name, person);
  return view(person, stores.tokens.all(), step.nowMs);
}

export function removeUser(
  cluster: Parts<"host" | "stores" | "scheduling" | "chores" | "notices" | "jobWriter" | "workerWriter" | "step">,
  actor: Actor,
  { params: { name }, query }: InputOf<"removeUser">,
): AnswerOf<"removeUser"> {
  const { stores } = cluster;
  if (!stores.people.get(name)) throw new ApiError("not_found", `there is no person ${name}`);
  if (name === actor.name) throw new ApiError("conflict", "nobody can remove themselves; ask another admin");
  const revokedTokens = stores.tokens
    .all()
    .filter((token) => isOf(name, token))
    .map(({ id }) => id);
  for (const id of [...revokedTokens, jobsTokenIdOf(name)]) revoke(cluster, id);
  for (const secret of stores.secrets.allOf(name)) stores.secrets.delete(name, secret.name);
  for (const { name: queue, settings } of stores.queues.all()) {
    if (!settings.members.includes(name)) continue;
    stores.queues.edit(queue).settings = {
      ...settings,
      members: settings.members.filter((member) => member !== name),
    };
  }
  for (const { record } of [...cluster.scheduling.fleet.owned]) {
    const others = record.owners?.filter((owner) => owner !== name);
    if (isOwnedBy(record, name)) cluster.workerWriter.save(withOwners(record, others));
  }
  cluster.notices.forgetPerson(name);
  stores.people.delete(name);
  if (query.jobs === "cancel") {
    const reason = { code: "cancelled", message: `cancelled by ${actor.name}, who removed ${name}` };
    cancelAll(cluster, name, { jobSetId: null, owner: name, reachedId: 0, lastJobId: stores.ids.last }, reason);
  }
  return { revokedTokens };
}

export function listAudit(
  { stores }: Parts<"stores">,
  _: Actor,
  { query }: InputOf<"listAudit">,
): AnswerOf<"listAudit"> {
  const found = stores.audit.before(Number(query.cursor ?? Number.MAX_SAFE_INTEGER), query.limit + 1);
  return {
    entries: found.slice(0, query.limit),
    cursor: found.length > query.limit ? `${found[query.limit - 1]?.seq}` : null,
  };
}

/** An agent token's name is only a note, even if it matches a person's. */
function isOf(name: string, token: TokenView): boolean {
  return token.name === name && token.role !== "agent";
}

function view(person: Omit<UserView, "roles">, tokens: TokenView[], nowMs: number): UserView {
  const valid = tokens.filter(
    (token) => isOf(person.name, token) && (token.expiresAt === null || Date.parse(token.expiresAt) > nowMs),
  );
  return { ...person, roles: [...new Set(valid.map(({ role }) => role))].sort() };
}
