import * as z from "zod";
import { DURATION_SECONDS_MAX, LABELS_MAX, NAME_LENGTH_MAX, PATH_LENGTH_MAX } from "./limits.ts";

/** Names a person, queue, job set, worker or pool. Safe in a URL path and as a folder's name. */
export const name = z
  .string()
  .max(NAME_LENGTH_MAX)
  .regex(/^[\p{L}\p{N}][\p{L}\p{M}\p{N}_.@-]*$/u, "must start with a letter or digit, and hold only those and _ . @ -");

export const jobSetReference = z.string().refine((text) => {
  const parts = text.split("/");
  return parts.length <= 2 && parts.every((part) => name.safeParse(part).success);
}, "must be a job set's name, or QUEUE/NAME");

/** Text that can become an argument or a variable unchanged. */
export const processText = z
  .string()
  .refine((text) => !text.includes("\0") && text.isWellFormed(), "must not hold a NUL or half a surrogate pair");

/** `10` and `true` stand for "10" and "true". */
export const scalarText = z
  .union([processText, z.number(), z.boolean()], "must be text, a number or a boolean")
  .transform(String);

/** Control characters are refused: each takes six bytes in JSON, which could overflow a worker's report of missing paths. */
export const pathText = processText
  .max(PATH_LENGTH_MAX)
  .refine((text) => !/\p{Cc}/u.test(text), "must not hold a control character, such as a line break");

/** Checks the keys first, since zod would validate every entry of a huge record, and silently drop `__proto__`. */
export function boundedRecord<Value extends z.ZodType>(key: z.ZodString, value: Value, entriesMax: number) {
  return z.preprocess(
    (given: Record<string, z.input<Value>>, context) => {
      const names = typeof given === "object" && given !== null && !Array.isArray(given) ? Object.keys(given) : [];
      if (names.length > entriesMax) context.addIssue(`must have at most ${entriesMax} entries`);
      if (names.includes("__proto__")) context.addIssue("must not have an entry named __proto__");
      return given;
    },
    z.record(key, value),
  );
}

const UTF8_BYTES_PER_UNIT_MAX = 3;
const UTF8 = new TextEncoder();

/** What a value takes in a row or a message, where one character can be up to six bytes. */
export function jsonBytesOf(value: unknown): number {
  return UTF8.encode(JSON.stringify(value)).length;
}

export function fitsAsJson(value: unknown, bytesMax: number): boolean {
  // Most values are small enough whatever their characters, and need not be encoded.
  return JSON.stringify(value).length * UTF8_BYTES_PER_UNIT_MAX <= bytesMax || jsonBytesOf(value) <= bytesMax;
}

export function withinBytes<Schema extends z.ZodType>(schema: Schema, bytesMax: number): Schema {
  return schema.refine((value) => fitsAsJson(value, bytesMax), `must have at most ${bytesMax} bytes as JSON`);
}

export const labels = boundedRecord(
  z.string().min(1).max(128),
  scalarText.refine((text) => text.length <= 256, "must have at most 256 characters"),
  LABELS_MAX,
);

export const variableName = z
  .string()
  .max(256)
  .regex(/^[A-Za-z_]\w*$/, "must be a variable name, such as BATCH_SIZE");
export const sha256 = z.string().regex(/^[0-9a-f]{64}$/, "must be a SHA-256 hash, in lower-case hex");
export const absolutePath = pathText.startsWith("/", "must be an absolute path on the worker");
export const jobId = z.int().positive();
export const durationSeconds = z.number().positive().max(DURATION_SECONDS_MAX);
export const timestamp = z.iso.datetime();
export const backend = z.enum(["nvidia", "amd", "metal"]);
export const reason = z.object({ code: z.string().max(64), message: z.string().max(1000) }).meta({ id: "Reason" });

export type Backend = z.infer<typeof backend>;
export type Reason = z.infer<typeof reason>;
export type Labels = Record<string, string>;
