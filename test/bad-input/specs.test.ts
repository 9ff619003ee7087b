import * as fc from "fast-check";
import { expect, test } from "vitest";
import * as z from "zod";
import { ApiError, outcomeOf } from "../../src/protocol/errors.ts";
import { jobView } from "../../src/protocol/job.ts";
import { jobSpec, parseJobSpec } from "../../src/protocol/job-spec.ts";
import { validate } from "../../src/protocol/validate.ts";
import { startLab } from "../support/lab.ts";
import { runs, valuesNear } from "./odd-values.ts";

const overTheWire = (value) => JSON.parse(JSON.stringify(value));
const specs = valuesNear(jobSpec, { command: ["true", ["true"]] }).map(overTheWire);

test("a spec is refused by a field's name, or read whole and the same way twice", async () => {
  const property = fc.property(specs, (given) => {
    const { value: spec, error } = outcomeOf(() => parseJobSpec(given));
    if (error) {
      expect(error.message).toMatch(/^[\s\S]{1,200}: \w.{5,200}$/);
      return;
    }
    expect(parseJobSpec(overTheWire(spec))).toEqual(spec);
    for (const field of ["env", "labels", "workerLabels"])
      expect(Object.keys(spec[field] ?? {})).toEqual(Object.keys(given[field] ?? {}));
  });
  await fc.assert(property, runs(1500));
});

test("the Worker's compiled parser reads a spec exactly as the clients' does", async () => {
  const compiled = z.compile(jobSpec, { strict: true });
  // As text, since the order of the fields is stored.
  const readBy = (schema, given) => JSON.stringify(outcomeOf(() => validate(schema, given)));
  const property = fc.property(specs, (given) => void expect(readBy(compiled, given)).toBe(readBy(jobSpec, given)));
  await fc.assert(property, runs(1500));
});

test.for([
  ['"workerLabels": {"__proto__": "x"}', "workerLabels: must not have an entry named __proto__"],
  ['"secrets": ["__proto__"]', "secrets[0]: is reserved"],
  ['"requirePaths": ["/data\\r"]', "requirePaths[0]: must not hold a control character"],
  ['"conda": "torch\\u0001"', "conda: must not hold a control character"],
  ['"name": {"length": {"toString": 1}}', "has an object where text or a list belongs"],
  ['"cpus": 1e999', "cpus: "],
])("%s is refused", ([field, message]) => {
  const parse = () => parseJobSpec(JSON.parse(`{"command": "true", ${field}}`));
  expect(parse).toThrow(ApiError);
  expect(parse).toThrow(message);
});

test("a huge list or map is refused by its size, and not at the cost of a complaint for each item", () => {
  const nulls = Array(100_000).fill(null);
  const env = Object.fromEntries(nulls.entries());
  for (const fields of [{ command: nulls }, { after: nulls }, { env }, { labels: env }]) {
    const { issues } = jobSpec.safeParse({ command: "true", ...fields }).error;
    expect(JSON.stringify(issues).length, Object.keys(fields)[0]).toBeLessThan(2000);
    expect(issues[0].message).toMatch(/at most|<=/);
  }
});

test("the Worker takes or refuses any spec, shows what it took, and goes on placing jobs", async (context) => {
  const lab = await startLab(context);
  for (const name of ["a", "b"]) await lab.addProtocolWorker(name, { gpus: 2, mode: "finish" });
  const statuses = new Set();
  const property = fc.property(specs, async (spec) => {
    const { status, body } = await lab.request("POST", "/v1/jobs", { body: JSON.stringify(spec) });
    statuses.add(status);
    expect(status, JSON.stringify(body)).toBeLessThan(500);
    if (status < 300) expect(jobView.safeParse(body).error).toBeUndefined();
    else expect(body.error.message).toMatch(/: /);
  });
  await fc.assert(property, runs(150));
  expect([...statuses]).toEqual(expect.arrayContaining([201, 400]));

  await lab.addProtocolWorker("fresh", { mode: "finish" });
  await lab.evict();
  for (const path of ["/v1/jobs?limit=1000", "/v1/queues", "/v1/stats", "/metrics"])
    expect((await lab.request("GET", path)).status, path).toBe(200);
  await lab.until(await lab.submit({ command: "true", queue: "afterwards" }), "succeeded");
});
