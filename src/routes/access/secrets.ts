// Secrets are encrypted and decrypted here, so the Scheduler's database holds none in the clear.
import { ApiError } from "../../protocol/errors.ts";
import { sealText, unsealText } from "../../workerd/sealing.ts";
import type { AppContext } from "../context.ts";
import { callScheduler } from "../objects/calls.ts";
import type { Handler } from "../serve.ts";
import { keyringOf } from "./keyring.ts";

export const putSecret: Handler<"putSecret"> = async (c, { params: { name }, body }) => {
  const sealed = await sealText(keyringOf(c), { purpose: "secrets", name }, body.value);
  return c.json(await callScheduler(c, "putSecret", { name, sealed }, true));
};

export const revealSecrets: Handler<"revealSecrets"> = async (c, input) => {
  const stored = await callScheduler(c, "revealSecrets", input, true);
  const opened = await Promise.all(stored.map(async ({ name, sealed }) => [name, await open(c, name, sealed)]));
  return c.json({ secrets: Object.fromEntries(opened) });
};

async function open(c: AppContext, name: string, sealed: string): Promise<string> {
  const value = await unsealText(keyringOf(c), { purpose: "secrets", name }, sealed);
  if (value === null)
    throw new ApiError("conflict", `the secret ${name} was stored under another LABQ_SIGNING_KEY; set it again`);
  return value;
}
