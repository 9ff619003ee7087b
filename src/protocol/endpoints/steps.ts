import { RECORDED_STEPS_MAX, stepView } from "../step.ts";
import { closedObject } from "../validate.ts";
import { type Endpoint, nothing, ofJob, SUBMITTERS, wholeNumber } from "./common.ts";

const { number: _, ...fields } = stepView.shape;

export const stepEndpoints = {
  recordStep: {
    route: "PUT /v1/jobs/{id}/steps/{number}",
    summary: `Note that one of a running job's first ${RECORDED_STEPS_MAX} steps has started or ended. Its owner only`,
    roles: SUBMITTERS,
    params: ofJob.extend({ number: wholeNumber.max(RECORDED_STEPS_MAX - 1) }),
    body: closedObject(fields),
    answer: nothing,
  },
} as const satisfies Record<string, Endpoint>;
