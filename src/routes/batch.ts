// A batch goes to the Scheduler in parts if one step for the whole would keep other people waiting.

import type { AnswerOf } from "../protocol/endpoints.ts";
import { ApiError, type Outcome, outcomeOf } from "../protocol/errors.ts";
import { countDependencies, type JobSpec, parseJobSpec } from "../protocol/job-spec.ts";
import { KIB } from "../protocol/limits.ts";
import type { AppContext } from "./context.ts";
import { callScheduler, withinRate } from "./objects/calls.ts";

/** The widest batch then takes 500 calls, of the 1,000 that Cloudflare's free plan allows a request. */
const DEPENDENCIES_PER_PART = 2000;
const BYTES_PER_PART = 512 * KIB;
/** Where the objects share a thread, as in `labq dev`, calls made back to back let no other request in. */
const PAUSE_MS = 10;

type Results = AnswerOf<"submitJobs">["results"];

export async function submitInParts(c: AppContext, given: unknown[]): Promise<Results> {
  // Counted as if the jobs were alike in size, which saves measuring each.
  const bytes = Number(c.req.header("content-length")) || BYTES_PER_PART;
  const jobsPerPart = Math.ceil(given.length / Math.ceil(bytes / BYTES_PER_PART));
  const specs: Outcome<JobSpec>[] = [];
  while (specs.length < given.length) {
    if (specs.length > 0) await pause();
    const next = given.slice(specs.length, specs.length + jobsPerPart);
    specs.push(...next.map((spec) => outcomeOf(() => parseJobSpec(spec))));
  }

  const results: Results = [];
  const allHaveKeys = specs.every((spec) => "error" in spec || spec.value.key !== undefined);
  do {
    if (results.length > 0) await pause();
    const rest = specs.slice(results.length);
    const part = firstPartOf(rest.slice(0, jobsPerPart));
    // The first part answers for the whole batch, so that a batch past the budget is refused before any is stored.
    const following = (results.length === 0 ? rest.slice(part.length) : []).filter((spec) => "value" in spec);
    const later = {
      jobs: following.length,
      dependencies: following.reduce((sum, spec) => sum + dependenciesOf(spec), 0),
    };
    const send = () => callScheduler(c, "submitJobs", { specs: part, later }, allHaveKeys);
    try {
      results.push(...(await (results.length === 0 ? send() : withinRate(send))).results);
    } catch (error) {
      // After a refusal the caller must still learn which jobs are in. After a fault, the part's fate is unknown.
      if (results.length === 0 || !(error instanceof ApiError) || error.status >= 500) throw error;
      results.push(...rest.map((spec) => ("error" in spec ? spec : { error: error.problem })));
    }
  } while (results.length < specs.length);
  return results;
}

function pause(): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
}

function firstPartOf(specs: Outcome<JobSpec>[]): Outcome<JobSpec>[] {
  let dependencies = 0;
  for (const [index, spec] of specs.entries()) {
    dependencies += dependenciesOf(spec);
    if (dependencies > DEPENDENCIES_PER_PART) return specs.slice(0, index);
  }
  return specs;
}

function dependenciesOf(spec: Outcome<JobSpec>): number {
  return "value" in spec ? countDependencies(spec.value) : 0;
}
