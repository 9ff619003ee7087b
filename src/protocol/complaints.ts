// What is wrong with a value, as words that follow its field's name. They stand in for zod's own messages.
import type * as z from "zod";
import { plural } from "./format.ts";

type Issue = z.core.$ZodRawIssue;

const TYPES: Record<string, string> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  tuple: "a list",
  object: "a JSON object",
  record: "a JSON object",
  null: "null",
};

const FORMATS: Record<string, string> = {
  datetime: "a time in UTC, such as 2027-03-01T18:00:00Z",
  date: "a date, such as 2027-03-01",
  url: "a URL, such as https://example.org/path",
  base64: "in base64",
};

export function complaintAbout(issue: Issue): string {
  if (issue.input === undefined && issue.code !== "custom") return "is required";
  switch (issue.code) {
    case "invalid_type":
      return TYPES[issue.expected] ? `must be ${TYPES[issue.expected]}` : "is not allowed here";
    case "too_small":
      return describeBound(issue, issue.minimum, issue.inclusive === false ? "more than" : "at least");
    case "too_big":
      return describeBound(issue, issue.maximum, issue.inclusive === false ? "less than" : "at most");
    case "invalid_value":
      return describeChoice(issue.values);
    case "invalid_union":
      return Array.isArray(issue.options) ? describeChoice(issue.options) : "has none of the allowed forms";
    case "invalid_format":
      return FORMATS[issue.format] ? `must be ${FORMATS[issue.format]}` : describePattern(issue.pattern);
    case "unrecognized_keys":
      return "is not a known field";
    default:
      return "is not valid";
  }
}

function describeBound({ origin, exact }: Issue, bound: number | bigint, comparison: string): string {
  const relation = exact ? "exactly" : comparison;
  if (origin !== "string" && origin !== "array") return `must be ${relation} ${bound}`;
  if (relation === "at least" && bound === 1) return "must not be empty";
  return `must have ${relation} ${plural(Number(bound), origin === "string" ? "character" : "item")}`;
}

function describeChoice(values: unknown[]): string {
  return `must be ${values.length > 1 ? "one of " : ""}${values.map(String).join(", ")}`;
}

function describePattern(pattern: string | undefined): string {
  return pattern ? `must match ${pattern}` : "does not have the right form";
}
