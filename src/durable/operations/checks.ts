import type { AnswerOf, InputOf } from "../../protocol/endpoints.ts";
import { chooseLayout } from "../../scheduling/explain/layouts.ts";
import { shapeOf } from "../../scheduling/model/shape.ts";
import type { Actor } from "../access/actor.ts";
import type { Parts } from "../state/cluster.ts";

/** With more workers than this to ask, a missing folder is found only when the job is offered. */
const ASKED_MAX = 200;

export type Check = AnswerOf<"checkJob"> & {
  /** The workers that have been asked for the folder, by id. The caller gathers their answers outside any step. */
  asked: [id: string, name: string][];
  /** How many workers must have it, if all that could run the job have been asked, and otherwise 1. */
  needed: number;
};

export function checkJob(
  { scheduling, step }: Parts<"scheduling" | "step">,
  actor: Actor,
  { body: { spec, layouts }, requestId }: InputOf<"checkJob"> & { requestId: string },
): Check {
  const shapes = layouts.map((layout) => ({ ...shapeOf({ ...spec, ...layout }, null), needs: [], owner: actor.name }));
  const { layout, refusal, able } = chooseLayout(shapes, [...scheduling.fleet.workers.values()]);
  const askable = able.filter(({ record }) => record.connectionId !== null && record.features?.includes("slurm"));
  const asked = spec.workdir === undefined || askable.length > ASKED_MAX ? [] : askable;
  for (const { record } of asked)
    step.outbox.tell(record, { type: "look", requestId, needs: [`folder:${spec.workdir}`] });
  const needed = asked.length === able.length ? (shapes[layout]?.nodes ?? 1) : 1;
  return { layout, refusal, asked: asked.map(({ record }) => [record.id, record.name]), needed };
}
