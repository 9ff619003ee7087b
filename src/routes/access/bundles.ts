// A Slurm job's environment and script are sealed here, so neither R2 nor the Scheduler holds them in the clear.
import { ApiError } from "../../protocol/errors.ts";
import { KIB } from "../../protocol/limits.ts";
import { keyedHash, seal, splitSealed, unseal, utf8 } from "../../workerd/sealing.ts";
import type { AppContext } from "../context.ts";
import { guarded, keyOf } from "../files/bucket.ts";
import { callScheduler } from "../objects/calls.ts";
import { withRetries } from "../objects/errors.ts";
import { offloaderOf } from "../objects/offload.ts";
import type { Handler } from "../serve.ts";
import { keyringOf } from "./keyring.ts";
import { signGrant } from "./signing.ts";

/** A larger bundle could take more CPU time than the Worker has. */
const OPENED_IN_WORKER_BYTES_MAX = 512 * KIB;

export const createBundle: Handler<"createBundle"> = async (c, { body }) => {
  const { caller } = c.var;
  const bytes = utf8(JSON.stringify(body));
  // Everybody can see a job's id for its bundle. Under one key for all, they could test a guess by sending it.
  const id = await keyedHash(
    keyringOf(c),
    { purpose: "bundle ids", name: caller.kind === "root" ? "root" : caller.id },
    bytes,
  );
  const { path, isStored } = await callScheduler(c, "createBundle", { id }, true);
  if (!isStored) {
    // The path has the owner and the id in it, so a bundle opens nowhere else.
    const sealed = new Blob(await seal(keyringOf(c), { purpose: "bundles", name: path }, bytes));
    await guarded(c.env.FILES.put(keyOf(c, path), await sealed.arrayBuffer()));
    await callScheduler(c, "createBundle", { id, storedBytes: sealed.size }, true);
  }
  return c.json({ id });
};

export const revealBundle: Handler<"revealBundle"> = async (c, input) => {
  const { ref, hasBundle } = input.body;
  const { owner, path } = await callScheduler(c, "revealBundle", input, true);
  const credential = await signGrant(c.env, { cluster: c.var.cluster, use: "job", sub: owner, ref });
  if (hasBundle) return c.json({ credential });
  const object = await guarded(c.env.FILES.get(keyOf(c, path)));
  if (!object) throw new ApiError("not_found", "the job's environment is no longer stored; submit the job again");
  if (object.size > OPENED_IN_WORKER_BYTES_MAX && !c.env.isOffloader) {
    await object.body.cancel();
    const headers = { authorization: c.req.header("authorization") ?? "" };
    const request = { method: "POST", headers, body: JSON.stringify(input.body) };
    return withRetries(() => offloaderOf(c).fetch(c.req.url, request), true);
  }
  // The bundle is JSON already, so it need not be parsed.
  const answer = new Blob([`{"credential":${JSON.stringify(credential)},"bundle":`, await open(c, path, object), "}"]);
  return new Response(answer, { headers: { "content-type": "application/json" } });
};

async function open(c: AppContext, path: string, object: R2ObjectBody): Promise<ArrayBuffer> {
  const sealed = splitSealed(await guarded(object.arrayBuffer()));
  return unseal(keyringOf(c), { purpose: "bundles", name: path }, sealed).catch(() => {
    throw new ApiError("conflict", "the job's environment was not sealed under this LABQ_SIGNING_KEY; submit it again");
  });
}
