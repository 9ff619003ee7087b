import pMap from "p-map";
import type { Signer } from "../protocol/backup.ts";
import { secretsOf } from "./access/signing.ts";
import type { AppContext } from "./context.ts";
import { guarded, keyOf } from "./files/bucket.ts";
import { callScheduler } from "./objects/calls.ts";
import type { Handler } from "./serve.ts";

/** A Worker may wait on six requests at once. */
const R2_CALLS_AT_ONCE = 6;

export const beginBackup: Handler<"beginBackup"> = async (c) =>
  c.json({ ...(await callScheduler(c, "beginBackup", {}, true)), ...(await signerOf(c)) }, 201);

export const finishRestore: Handler<"finishRestore"> = async (c, { params }) => {
  const input = { params, signer: await signerOf(c) };
  let step = await callScheduler(c, "finishRestore", input, true);
  if ("lookFor" in step) {
    const { batch, paths } = step.lookFor;
    const lookUp = (path: string) => guarded(c.env.FILES.head(keyOf(c, path)));
    const found = await pMap(paths, lookUp, { concurrency: R2_CALLS_AT_ONCE });
    const missing = { batch, paths: paths.filter((_, index) => found[index] === null) };
    step = await callScheduler(c, "finishRestore", { ...input, missing }, true);
  }
  return c.json("warnings" in step ? { isDone: true, ...step } : { isDone: false, warnings: [] });
};

async function signerOf(c: AppContext): Promise<Signer> {
  const text = JSON.stringify(["backup", secretsOf(c.env).signingKey]);
  const hash = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(text));
  return { cluster: c.var.cluster, keyCheck: new Uint8Array(hash, 0, 12).toHex() };
}
