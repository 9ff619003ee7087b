// Fixes a job's inputs at its submit, so that every attempt gets the same ones.

import {
  type FixedInput,
  type InputSource,
  PAYLOADS,
  parseSource,
  plainPathOf,
  type SourceKind,
} from "../../protocol/data/inputs.ts";
import { ApiError, inField } from "../../protocol/errors.ts";
import type { JobSpec } from "../../protocol/job-spec.ts";
import type { Job } from "../../scheduling/model/job.ts";
import type { Parts } from "../state/cluster.ts";
import type { Requester } from "../state/spending.ts";
import { requireReadable } from "../trees/datasets.ts";
import { describeMissing } from "../views/missing.ts";
import { requireNamedSet } from "./set-references.ts";

interface Submit {
  cluster: Parts<"stores" | "scheduling">;
  requester: Requester;
  spec: JobSpec;
}

type Fixer<Kind extends SourceKind> = (submit: Submit, source: InputSource<Kind>, path: string) => FixedInput;

/** Each refuses a source that does not exist, or that the requester may not read. */
const FIXERS: { [Kind in SourceKind]: Fixer<Kind> } = {
  data({ cluster, requester }, source, path) {
    const { name, version, owner, tree, isShared } = requireReadable(cluster, requester, source);
    return { kind: "data", path, source: `data:${name}@${version}`, name, tree: { owner, sha256: tree }, isShared };
  },
  tree({ cluster, requester }, { root }, path) {
    const tree = { owner: requester.name, sha256: root };
    if (!cluster.stores.trees.isKept(tree))
      throw new ApiError("not_found", `${tree.owner} keeps no tree ${root}; a payload goes once its jobs have ended`);
    return { kind: "data", path, source: `tree:${root}`, name: PAYLOADS, tree, isShared: false };
  },
  job({ cluster, requester }, { jobId }, path) {
    const job = cluster.scheduling.findJob(jobId);
    if (!job) throw new ApiError("not_found", describeMissing(cluster, jobId));
    if (!cluster.stores.queues.isSharedWith(requester.name, job))
      requireOwned(requester, [job.owner], `job ${jobId} belongs to`);
    return { kind: "job", path, source: `job:${jobId}`, jobId };
  },
  set({ cluster, requester, spec }, source, path) {
    const { id, queue, name, owners, lastJobId } = requireNamedSet(cluster, requester, spec, source.set);
    if (!cluster.stores.queues.isSharedWith(requester.name, { id, queue }))
      requireOwned(requester, owners, `job set ${name} has jobs of`);
    return { kind: "set", path, source: `set:${queue}/${name}`, jobSetId: id, lastJobId };
  },
};

function requireOwned({ name, role }: Requester, owners: string[], whose: string): void {
  const other = owners.find((owner) => owner !== name);
  if (other !== undefined && role !== "admin")
    throw new ApiError("forbidden", `${whose} ${other}, and only a job's owner and admins may read its outputs`);
}

export function fixInputs(cluster: Submit["cluster"], requester: Requester, spec: JobSpec): FixedInput[] | undefined {
  const given = Object.entries(spec.inputs ?? {});
  if (given.length === 0) return undefined;
  return given.map(([path, text]) =>
    inField("inputs", () => fix({ cluster, requester, spec }, parseSource(text) as InputSource, plainPathOf(path))),
  );
}

function fix<Kind extends SourceKind>(submit: Submit, source: InputSource<Kind>, path: string): FixedInput {
  return FIXERS[source.kind](submit, source, path);
}

/** A job that has ended holds no tree, so a retry may find one gone. */
export function requireInputsKept({ stores }: Parts<"stores">, { id, inputs = [] }: Job): void {
  const gone = inputs.find((input) => "tree" in input && !stores.trees.isKept(input.tree));
  if (gone) throw new ApiError("conflict", `the input ${gone.source} of job ${id} has been removed; submit it anew`);
}
