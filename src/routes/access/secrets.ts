// Secrets are encrypted and decrypted here, so the Scheduler's database holds none in the clear.
import { ApiError } from "../../protocol/errors.ts";
import type { AppContext } from "../context.ts";
import { callScheduler } from "../objects/calls.ts";
import type { Handler } from "../serve.ts";
import { type Sealed, seal, unseal, utf8 } from "./sealing.ts";

const FORMAT = "1";

export const putSecret: Handler<"putSecret"> = async (c, { params: { name }, body }) => {
  const parts = await seal(c, { purpose: "secrets", name }, utf8(body.value));
  const sealed = [FORMAT, ...parts.map((part) => part.toBase64())].join(".");
  return c.json(await callScheduler(c, "putSecret", { name, sealed }, true));
};

export const revealSecrets: Handler<"revealSecrets"> = async (c, input) => {
  const stored = await callScheduler(c, "revealSecrets", input, true);
  const opened = await Promise.all(stored.map(async ({ name, sealed }) => [name, await open(c, name, sealed)]));
  return c.json({ secrets: Object.fromEntries(opened) });
};

async function open(c: AppContext, name: string, sealed: string): Promise<string> {
  const [, iv = "", encrypted = ""] = sealed.split(".");
  try {
    const parts: Sealed = [Uint8Array.fromBase64(iv), Uint8Array.fromBase64(encrypted)];
    const bytes = await unseal(c, { purpose: "secrets", name }, parts);
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    throw new ApiError("conflict", `the secret ${name} was stored under another LABQ_SIGNING_KEY; set it again`);
  }
}
