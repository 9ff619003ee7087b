import { ApiError } from "../../protocol/errors.ts";
import { SAME_WATCHES_PER_TOKEN_MAX, WATCHES_PER_TOKEN_MAX } from "../../protocol/limits.ts";
import { type Admission, tags } from "../host.ts";
import type { Parts } from "../state/cluster.ts";
import { type Actor, tagOf } from "./actor.ts";

/** An older Scheduler ignores `files`, and its watcher would wait for ever. This tells the two apart. */
const WATCHES_FILES = JSON.stringify({ watchesFiles: true });

/** Admits one more socket that is sent what is published to `tag`, or refuses the request. */
export function admitWatcher({ host }: Parts<"host">, actor: Actor, tag: string, watchesFiles = false): Admission {
  const refuse = (open: string) => new ApiError("limit_reached", `this token already has ${open}; close some`);
  if (host.countSockets(tagOf(actor)) >= WATCHES_PER_TOKEN_MAX) throw refuse(`${WATCHES_PER_TOKEN_MAX} sockets open`);
  if (host.countSockets(tagOf(actor), tag) >= SAME_WATCHES_PER_TOKEN_MAX)
    throw refuse(`${SAME_WATCHES_PER_TOKEN_MAX} sockets that watch the same thing`);
  const sessionTags = actor.session ? [tags.token(actor.session.id)] : [];
  return {
    tags: [tag, tagOf(actor), ...sessionTags, ...(watchesFiles ? [tags.files, tags.filesOf(tag)] : [])],
    expiresAtMs: actor.expiresAtMs,
    greetings: watchesFiles ? [WATCHES_FILES] : [],
  };
}
