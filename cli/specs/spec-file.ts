import { isMap, isScalar, isSeq, type YAMLMap } from "yaml";
import { SetupError } from "../../src/node/setup-error.ts";
import { fieldsOfKind, jobSpecFields } from "../../src/protocol/job-spec-table.ts";
import { plainSignalOf } from "../../src/protocol/signals.ts";
import { foldName } from "../../src/protocol/validate.ts";
import { parseMoment } from "../parsing/moments.ts";
import { keepAsTyped, offsetOf, YamlFile } from "../parsing/yaml-file.ts";
import type { Layer } from "./layers.ts";

const FIELD_BY_FOLDED_NAME = new Map(Object.keys(jobSpecFields).map((field) => [foldName(field), field]));
const TEXT_FIELDS = fieldsOfKind("text", "path", "names", "paths", "pairs", "moment");
const MOMENT_FIELDS = fieldsOfKind("moment");
const SIGNAL_FIELDS = fieldsOfKind("signal");
const WORD_FIELDS = fieldsOfKind("word");
const NUMBER_FIELDS = fieldsOfKind("count", "integer", "number", "gigabytes", "seconds", "ids");
const BOOLEAN_FIELDS = fieldsOfKind("boolean");
const DECIMAL = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;

/** One job, a list of jobs, `{ jobs: [...] }`, or several documents of those. */
export function readSpecFile(path: string): Layer[] {
  const file = new YamlFile(path);
  return file.documents.flatMap((document) => {
    const { contents } = document;
    const wrapped: unknown = isMap(contents) && contents.items.length === 1 ? contents.get("jobs", true) : undefined;
    const list = [wrapped, contents].find(isSeq);
    const nodes: unknown[] = list ? list.items : [contents];
    for (const node of nodes) if (isMap(node)) normalize(node, file);

    const value = file.valueOf(document);
    const values = (
      list && list === wrapped ? (value as { jobs: unknown[] }).jobs : list ? value : [value]
    ) as unknown[];
    return values.map((fields, index): Layer => {
      if (typeof fields !== "object" || fields === null || Array.isArray(fields)) {
        throw file.errorAt(offsetOf(nodes[index]), "a job must be a set of fields, such as `command: python train.py`");
      }
      const given = Object.entries(fields)
        .filter(([, each]) => each !== null)
        .map(([field, each]) => [field, unquote(field, each)]);
      return { fields: Object.fromEntries(given), blame: (flaw) => file.errorIn(nodes[index], flaw) };
    });
  });
}

export function readDefaults(path: string): Layer | undefined {
  const [defaults, other] = readSpecFile(path);
  if (other)
    throw new SetupError(
      `${path} gives defaults, so it must hold one set of fields and not a list; submit a list with -f`,
    );
  return defaults;
}

/** Templates often quote every value, as in `gpus: "1"`. Any other text is left for the schema to refuse. */
function unquote(field: string, value: unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => (typeof item === "string" ? unquote(field, item) : item));
  const text = typeof value === "string" ? value.trim().toLowerCase() : "";
  if (NUMBER_FIELDS.includes(field) && DECIMAL.test(text)) return Number(text);
  if (BOOLEAN_FIELDS.includes(field) && (text === "true" || text === "false")) return text === "true";
  return value;
}

/** Accepts other spellings of names and choices, such as `min_vram_gb` and `NVIDIA`. */
function normalize(job: YAMLMap, file: YamlFile): void {
  const seen = new Set<string>();
  for (const { key, value } of job.items) {
    // The parser turns the merge key `<<` into a symbol. The maps that it merges in hold job fields too.
    if (isScalar(key) && typeof key.value === "symbol")
      for (const merged of isSeq(value) ? value.items : [value]) if (isMap(merged)) normalize(merged, file);
    const field =
      isScalar(key) && typeof key.value === "string" ? FIELD_BY_FOLDED_NAME.get(foldName(key.value)) : undefined;
    if (!isScalar(key) || field === undefined) continue;
    if (seen.has(field)) throw file.errorAt(offsetOf(key), `${field}: is given twice`);
    seen.add(field);
    key.value = field;
    if (isScalar(value) && value.value === null) continue;
    if (TEXT_FIELDS.includes(field)) keepAsTyped(value, { keepNullEntries: true });
    if (WORD_FIELDS.includes(field) && isScalar(value)) value.value = `${value.value}`.toLowerCase();
    if (SIGNAL_FIELDS.includes(field) && isScalar(value)) value.value = plainSignalOf(`${value.value}`);
    if (MOMENT_FIELDS.includes(field) && isScalar(value)) {
      try {
        value.value = parseMoment(`${value.value}`);
      } catch (error) {
        throw file.errorAt(offsetOf(value), `${field}: ${(error as Error).message}`);
      }
    }
  }
}
