import type { Keyring } from "../../workerd/sealing.ts";
import type { AppContext } from "../context.ts";
import { secretsOf } from "./signing.ts";

export function keyringOf(c: AppContext): Keyring {
  return { signingKey: secretsOf(c.env).signingKey, cluster: c.var.cluster };
}
