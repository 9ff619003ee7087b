import { closest, distance } from "fastest-levenshtein";
import * as z from "zod";
// Reaching this through `z.core` would put all of zod's locales in every bundle.
import { toDotPath } from "zod/v4/core";
import { complaintAbout } from "./complaints.ts";
import { ApiError } from "./errors.ts";

// For every schema that has no words of its own, in the Worker and in each client.
z.config({ customError: complaintAbout });

export interface Flaw {
  path: PropertyKey[];
  message: string;
}

/** An object that refuses unknown fields and suggests the nearest known one. */
export function closedObject<Fields extends z.ZodRawShape>(fields: Fields) {
  return z.strictObject(fields, {
    error: (issue) => {
      if (issue.code !== "unrecognized_keys") return "must be a JSON object";
      const name = (issue.keys[0] ?? "").slice(0, 64);

      const nearest = nearestName(name, Object.keys(fields));
      return nearest ? `is not a known field; did you mean "${nearest}"?` : "is not a known field";
    },
  });
}

function nearestName(name: string, known: string[]): string | undefined {
  const typed = foldName(name);
  const folded = known.map(foldName);
  const nearest = closest(typed, folded);
  const isTypo = nearest !== undefined && distance(typed, nearest) <= Math.max(1, typed.length / 3);
  // A unit left off, as in `memory` for `memoryGb`, is many edits away yet the likeliest meaning.
  return known[isTypo ? folded.indexOf(nearest) : folded.findIndex((each) => each.startsWith(typed))];
}

/** Makes `min_vram_gb`, `min-vram-gb` and `MinVramGB` compare equal. */
export function foldName(name: string): string {
  return name.toLowerCase().replace(/[-_ ]/g, "");
}

export function findFlaw(error: z.ZodError): Flaw {
  // A misspelt field is the cause of any "is required" beside it.
  const issue = error.issues.find(({ code }) => code === "unrecognized_keys") ?? error.issues[0];
  if (!issue) return { path: [], message: error.message };
  if (issue.code === "unrecognized_keys") {
    return { path: [...issue.path, ...issue.keys.slice(0, 1)], message: issue.message };
  }
  const cause = issue.code === "invalid_key" ? issue.issues[0] : issue;
  return { path: issue.path, message: cause?.message ?? issue.message };
}

export function describeFlaw({ path, message }: Flaw, whole = "the request"): string {
  return `${toDotPath(path).slice(0, 200) || whole}: ${message}`;
}

const compiled = new WeakMap<z.ZodType, z.ZodType>();

/** Makes `tryParse` several times faster on valid input. Call it at start-up, the only time when a Worker may generate code. */
export function precompile(schema: z.ZodType): void {
  compiled.set(schema, z.compile(schema));
}

/** A `safeParse` that never throws. Zod's throws on `{"length": {"toString": 1}}`, as it checks lengths despite a wrong type. */
export function tryParse<Schema extends z.ZodType>(
  schema: Schema,
  input: unknown,
): z.ZodSafeParseResult<z.output<Schema>> {
  try {
    return ((compiled.get(schema) ?? schema) as Schema).safeParse(input);
  } catch (error) {
    if (!(error instanceof TypeError && error.message.includes("primitive value"))) throw error;
    return z.never("has an object where text or a list belongs").safeParse(input);
  }
}

export function validate<Schema extends z.ZodType>(schema: Schema, input: unknown, whole?: string): z.output<Schema> {
  const result = tryParse(schema, input);
  if (!result.success) throw new ApiError("invalid_request", describeFlaw(findFlaw(result.error), whole));
  return result.data;
}
