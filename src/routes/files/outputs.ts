import { pMapIterable } from "p-map";
import type { AnswerOf } from "../../protocol/endpoints.ts";
import { ApiError } from "../../protocol/errors.ts";
import type { OutputManifest, OutputsView } from "../../protocol/outputs.ts";
import { signGrant, TICKET_SECONDS } from "../access/signing.ts";
import type { AppContext } from "../context.ts";
import { callScheduler } from "../objects/calls.ts";
import type { Handler } from "../serve.ts";
import { guarded, keyOf, serveObject } from "./bucket.ts";

/** A page ends with the job that passes either, which bounds its size and its calls to R2. */
const INPUT_PAGE_MAX = { files: 10_000, manifests: 200 };

export const listOutputs: Handler<"listOutputs"> = async (c, input) => {
  const { attempt, state, paths } = await callScheduler(c, "listOutputs", input);
  const { files, notes } = await readManifests(c, paths);
  return c.json({ attempt, state, files, notes } satisfies OutputsView);
};

export const listInput: Handler<"listInput"> = async (c, input) => {
  const page = await callScheduler(c, "listInput", input);
  const describe = async ({ id, folder, ranks }: (typeof page.jobs)[number]) => {
    const paths = Array.from({ length: ranks }, (_, rank) => `${folder}${rank}`);
    const { files, hasAll } = await readManifests(c, paths);
    // Expiry deletes the files before the Scheduler notes that they are gone.
    if (!hasAll) throw new ApiError("not_found", `the outputs of job ${id} have expired`);
    const grant = { cluster: c.var.cluster, use: "input", sub: folder } as const;
    return { id, files, ranks, ticket: ranks > 0 ? await signGrant(c.env, grant, TICKET_SECONDS) : null };
  };
  const jobs: AnswerOf<"listInput">["jobs"] = [];
  const left = { ...INPUT_PAGE_MAX };
  for await (const { ranks, ...job } of pMapIterable(page.jobs, describe, { concurrency: 4 })) {
    jobs.push(job);
    left.files -= job.files.length;
    left.manifests -= ranks;
    if (Math.min(left.files, left.manifests) <= 0 && jobs.length < page.jobs.length)
      return c.json({ jobs, nextAfter: job.id });
  }
  return c.json({ jobs, nextAfter: page.nextAfter });
};

/** `paths` is by rank. */
async function readManifests(c: AppContext, paths: (string | null)[]) {
  let hasAll = true;
  const files = new Map<string, OutputsView["files"][number]>();
  const notes: string[] = [];
  for (const [rank, path] of paths.entries()) {
    const object = path === null ? null : await guarded(c.env.FILES.get(keyOf(c, `${path}/manifest`)));
    const manifest = await object?.json<OutputManifest>();
    hasAll &&= manifest !== undefined;
    for (const file of manifest?.files ?? []) {
      const same = files.get(file.path);
      if (same?.sha256 === file.sha256) continue;
      const shownPath = same ? `rank-${rank}/${file.path}` : file.path;
      files.set(shownPath, { ...file, path: shownPath, rank });
    }
    notes.push(...(manifest?.notes ?? []).map((note) => (paths.length > 1 ? `rank ${rank}: ${note}` : note)));
  }
  return { files: [...files.values()], notes, hasAll };
}

export const readOutput: Handler<"readOutput"> = async (c, input) => {
  const { rank, index } = input.params;
  const { state, paths } = await callScheduler(c, "readOutput", input);
  if (state === "expired") throw new ApiError("not_found", "the outputs have expired");
  const path = paths[rank];
  if (!path) throw new ApiError("not_found", `rank ${rank} has stored no outputs`);
  return serveObject(c, `${path}/${index}`, input.query.offset);
};
