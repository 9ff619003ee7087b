import { signGrant, TICKET_SECONDS } from "../access/signing.ts";
import { callScheduler } from "../objects/calls.ts";
import type { Handler } from "../serve.ts";
import { guarded, keyOf } from "./bucket.ts";
import { requireWhole, storeObject } from "./trees.ts";

export const getDataset: Handler<"getDataset"> = async (c, input) => {
  const { dataset, path } = await callScheduler(c, "getDataset", input);
  const ticket = await signGrant(c.env, { cluster: c.var.cluster, use: "tree", sub: path }, TICKET_SECONDS);
  return c.json({ ...dataset, ticket });
};

export const getDatasetObject: Handler<"getDatasetObject"> = async (c, input) => {
  const { path } = await callScheduler(c, "getDatasetObject", input);
  return c.json({ isStored: (await guarded(c.env.FILES.head(keyOf(c, path)))) !== null });
};

export const putDatasetObject: Handler<"putDatasetObject"> = async (c, input) => {
  await storeObject(c, input.params.sha256, (bytes) => callScheduler(c, "putDatasetObject", { ...input, bytes }));
  return c.json({});
};

export const finishPush: Handler<"finishPush"> = async (c, input) => {
  let answer = await callScheduler(c, "finishPush", input, true);
  while ("check" in answer) {
    const { files, bytes } = await requireWhole(c, answer.check.folder, input.body.tree);
    answer = await callScheduler(c, "finishPush", { ...input, found: { ...answer.check, files, bytes } }, true);
  }
  return c.json(answer.dataset, answer.isNew ? 201 : 200);
};
