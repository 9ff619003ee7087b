// A person's name gives rights: to the jobs and secrets stored under it, and to the queue of that name.

import type { Role } from "../../protocol/access.ts";
import { ApiError } from "../../protocol/errors.ts";
import { formatList } from "../../protocol/format.ts";
import type { Parts } from "../state/cluster.ts";
import { ROOT } from "./actor.ts";

/** Refuses a name that would give a new person somebody else's rights, or be mistaken for somebody else's. */
export function requireFreeName({ stores }: Parts<"stores">, name: string): void {
  if (name === ROOT.name) return;
  const names = [ROOT.name, ...stores.people.all().map((person) => person.name)];
  const twin = names.find((each) => foldCase(each) === foldCase(name));
  if (twin)
    throw refusal(`${name} would be mistaken for ${twin}; write ${twin} for that person, or choose another name`);
  const others = stores.queues.find(name)?.settings.members.filter((member) => member !== name) ?? [];
  if (others.length > 0) {
    const risk = `a person called ${name} could run jobs in queue ${name}, whose members are ${formatList(others)}`;
    throw refusal(`${risk}; choose another name, or empty the queue's members first`);
  }
}

/** Keeps the name of LABQ_ADMIN_TOKEN for admins, unless somebody else has it from before this rule. */
export function requireRoleFitsName({ stores }: Parts<"stores">, name: string, role: Role): void {
  const isNonAdmin = (each: Role) => each === "user" || each === "viewer";
  if (name !== ROOT.name || !isNonAdmin(role)) return;
  if (stores.tokens.all().some((token) => token.name === name && isNonAdmin(token.role))) return;
  throw refusal(`only an admin may be called ${name}, since the jobs and logs of LABQ_ADMIN_TOKEN go by that name`);
}

/** Upper case first, so that ß equals ss. Normalising makes the two ways to write an accent equal. */
function foldCase(name: string): string {
  return name.normalize("NFKC").toUpperCase().toLowerCase().normalize("NFKC");
}

function refusal(why: string): ApiError {
  return new ApiError("conflict", `name: ${why}`);
}
