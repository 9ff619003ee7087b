// What sbatch sends beside the specs, once for a submit: the submitter's environment and the script.

import * as z from "zod";
import { MIB } from "../limits.ts";
import { closedObject } from "../validate.ts";

const BUNDLE_ENV_BYTES_MAX = MIB;
export const BUNDLE_SCRIPT_BYTES_MAX = 4 * MIB;
/** Room for the environment and the script, as JSON with the script in base64. */
export const BUNDLE_REQUEST_BYTES_MAX = 8 * MIB;
/** Linux starts no program that has a longer NAME=VALUE. */
const VARIABLE_BYTES_MAX = 131_071;

const environment = z.record(z.string(), z.string()).superRefine((env, context) => {
  const refuse = (message: string, ...path: string[]) => context.addIssue({ code: "custom", message, path });
  const encoder = new TextEncoder();
  let total = 0;
  for (const [name, value] of Object.entries(env)) {
    const bytes = encoder.encode(`${name}=${value}`).length;
    total += bytes;
    if (!/^[^=\0]+$/.test(name)) return refuse("a name must not be empty, nor have = or NUL in it");
    if (value.includes("\0")) return refuse("must not have NUL in it", name);
    if (bytes > VARIABLE_BYTES_MAX) return refuse(`a variable may have at most ${VARIABLE_BYTES_MAX} bytes`, name);
    if (total > BUNDLE_ENV_BYTES_MAX) return refuse(`the environment may have at most ${BUNDLE_ENV_BYTES_MAX} bytes`);
  }
});

export const bundle = closedObject({
  env: environment,
  script: z
    .string()
    .max(4 * Math.ceil(BUNDLE_SCRIPT_BYTES_MAX / 3), `may have at most ${BUNDLE_SCRIPT_BYTES_MAX} bytes`)
    .refine((text) => !/[^A-Za-z0-9+/=]/.test(text), "must be base64")
    .optional()
    .describe("In base64"),
});

export type Bundle = z.infer<typeof bundle>;
