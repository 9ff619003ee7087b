// Reads a line of metrics as programs really write it.

/** A string, or a bare word such as a number. A string that is never closed runs to the end, which keeps this linear. */
const TOKEN = /"(?:[^"\\]|\\.?)*"?|[\w.+-]+/gs;
/** As Python's json writes them, and as printf does. */
const NOT_FINITE = /^[+-]?(nan|inf|infinity)$/i;
const MAY_BE_NOT_FINITE = /nan|inf/i;
/** Python's print writes a line and its end apart, so another writer's line can come between the two. */
const BETWEEN_OBJECTS = /(?<=\})(?=\{")/;

export interface MetricRecord {
  /** Strict JSON on one line, with no secret in it. Numbers are as the job wrote them. */
  json: string;
  values: Record<string, unknown>;
}

/** Stars out secrets. */
export type Mask = (text: string) => string;

/** The records of a line, with null for each bad one. A blank line has none. */
export function parseLine(line: string, mask: Mask): (MetricRecord | null)[] {
  const text = line.trim();
  if (text === "") return [];
  const record = parseRecord(text, mask);
  if (record) return [record];
  const parts = text.split(BETWEEN_OBJECTS);
  // A secret could lie across the parts.
  return parts.length > 1 && mask(text) === text ? parts.map((part) => parseRecord(part, mask)) : [null];
}

function parseRecord(text: string, mask: Mask): MetricRecord | null {
  if (!text.startsWith("{") || !text.endsWith("}")) return null;
  try {
    // An escape can hide a secret from a search of the line.
    const isPlain = !text.includes("\\") && !MAY_BE_NOT_FINITE.test(text) && mask(text) === text;
    const json = isPlain ? text : text.replace(TOKEN, (token) => cleanToken(token, mask));
    // What is left is a secret that spans tokens, such as a key file in JSON.
    if (!isPlain && mask(json) !== json) return null;
    return { json, values: JSON.parse(json) as MetricRecord["values"] };
  } catch {
    return null;
  }
}

function cleanToken(token: string, mask: Mask): string {
  if (!token.startsWith('"')) return NOT_FINITE.test(token) || mask(token) !== token ? "null" : token;
  const text = JSON.parse(token) as string;
  const masked = mask(text);
  return masked === text ? token : JSON.stringify(masked);
}
