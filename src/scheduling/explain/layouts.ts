// Which way of spreading a job over workers could ever run, before the job is submitted.

import type { Reason } from "../../protocol/fields.ts";
import type { Shape } from "../model/shape.ts";
import type { Worker } from "../model/worker.ts";
import { bySite } from "../placement/eligibility.ts";
import { findRefusal, isBar, isEligible, isShortage } from "../placement/fit.ts";
import { explainRefusals } from "./explain-fit.ts";

interface Choice {
  layout: number;
  refusal: Reason | null;
  /** The workers that could hold a node of that layout. */
  able: Worker[];
}

/** A layout that needs a worker which is off, drained or not yet upgraded is chosen only if no other would do. */
export function chooseLayout(shapes: Shape[], workers: Worker[]): Choice {
  const firstWith = (suits: (shape: Shape, worker: Worker) => boolean) =>
    shapes.findIndex((shape) => {
      const suited = workers.filter((worker) => suits(shape, worker));
      return bySite(suited, (worker) => worker).some(({ length }) => length >= shape.nodes);
    });
  const layout = [firstWith(isEligible), firstWith(isAble)].find((index) => index >= 0);
  const shape = shapes[layout ?? 0] as Shape;
  if (layout !== undefined) return { layout, refusal: null, able: workers.filter((worker) => isAble(shape, worker)) };
  const others = shapes.length > 1 ? `, and it fits no better on up to ${shapes.at(-1)?.nodes} equal nodes` : "";
  const message = `${explainRefusals(shape, workers)?.message}${others}`;
  return { layout: 0, refusal: { code: "no_matching_worker", message }, able: [] };
}

function isAble(shape: Shape, worker: Worker): boolean {
  const lasting = { ...shape, features: [] };
  const refusal = findRefusal(lasting, worker);
  return refusal === null || isShortage(refusal) || isBar(refusal) || refusal.code === "unavailable";
}
