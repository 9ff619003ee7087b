// Fixes a job's inputs at its submit, so that every attempt gets the same ones.

import {
  type FixedInput,
  type InputKind,
  type InputSource,
  parseSource,
  plainPathOf,
} from "../../protocol/data/inputs.ts";
import { ApiError, outcomeOf } from "../../protocol/errors.ts";
import type { JobSpec } from "../../protocol/job-spec.ts";
import type { Job } from "../../scheduling/model/job.ts";
import type { Parts } from "../state/cluster.ts";
import type { Requester } from "../state/spending.ts";
import { requireReadable } from "../trees/datasets.ts";

type Fixer<Kind extends InputKind> = (
  cluster: Parts<"stores">,
  requester: Requester,
  source: InputSource<Kind>,
  path: string,
) => FixedInput<Kind>;

/** Each refuses a source that does not exist, or that the requester may not read. */
const FIXERS: { [Kind in InputKind]: Fixer<Kind> } = {
  data(cluster, requester, source, path) {
    const { name, version, owner, tree, isShared } = requireReadable(cluster, requester, source);
    return { kind: "data", path, source: `data:${name}@${version}`, name, tree: { owner, sha256: tree }, isShared };
  },
};

export function fixInputs(cluster: Parts<"stores">, requester: Requester, spec: JobSpec): FixedInput[] | undefined {
  const given = Object.entries(spec.inputs ?? {});
  if (given.length === 0) return undefined;
  return given.map(([path, text]) => {
    const outcome = outcomeOf(() => fix(cluster, requester, parseSource(text) as InputSource, plainPathOf(path)));
    if ("value" in outcome) return outcome.value;
    const { code, message } = outcome.error;
    throw new ApiError(code === "not_found" ? "invalid_request" : code, `inputs: ${message}`);
  });
}

function fix<Kind extends InputKind>(
  cluster: Parts<"stores">,
  requester: Requester,
  source: InputSource<Kind>,
  path: string,
): FixedInput<Kind> {
  return FIXERS[source.kind](cluster, requester, source, path);
}

/** A job that has ended holds no tree, so a retry may find one gone. */
export function requireInputsKept({ stores }: Parts<"stores">, { id, inputs = [] }: Job): void {
  const gone = inputs.find((input) => "tree" in input && !stores.trees.isKept(input.tree));
  if (gone) throw new ApiError("conflict", `the input ${gone.source} of job ${id} has been removed; submit it anew`);
}
