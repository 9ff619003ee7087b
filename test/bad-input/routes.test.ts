import * as fc from "fast-check";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { endpoints, splitRoute, TICKET_PATHS } from "../../src/protocol/endpoints.ts";
import { errorAnswer } from "../../src/protocol/errors.ts";
import { DEFAULT_SETTINGS } from "../../src/protocol/settings.ts";
import { ADMIN_TOKEN, Lab } from "../support/lab.ts";
import { oddText, oddValue, runs, valuesNear } from "./odd-values.ts";

const routes = Object.entries(endpoints)
  .map(([name, endpoint]) => ({ name, ...endpoint, ...splitRoute(endpoint) }))
  // What deletes goes last, so that the others have something to act on.
  .sort((a, b) => (a.method === "DELETE") - (b.method === "DELETE"));

const oddBytes = fc.oneof(
  fc.uint8Array({ maxLength: 20 }),
  fc.constantFrom("", "{", "[".repeat(20_000) + "]".repeat(20_000), '{"__proto__": {"role": "admin"}}'),
);

const lab = new Lab();
let known;
let tokens;
let worker;

beforeAll(async () => {
  await lab.startScheduler();
  worker = await lab.addProtocolWorker("steady");
  const running = await lab.until(await lab.submit({ command: "true", outputs: ["*"] }), "running");
  await lab.addProtocolWorker("a", { mode: "finish", labels: { is: "a" } });
  const inSet = { command: "true", queue: "a", jobSet: "a", workerLabels: { is: "a" } };
  const jobs = [await lab.until(await lab.submit(inSet), "succeeded"), await lab.submit({ ...inSet, held: true })];
  tokens = { admin: ADMIN_TOKEN, agent: (await lab.joiner).token, worker: worker.client.token };
  known = {
    id: jobs.map(({ id }) => id),
    ref: [worker.orders[0].ref, { ...worker.orders[0].ref, jobId: running.id + 1 }],
    sha256: ["0".repeat(64)],
    cursor: ["0", "9".repeat(15)],
    // Nothing here may make the Worker call out.
    webhookUrl: [null],
  };
});
afterAll(() => lab.close());
// A valid change of the settings could refuse all later submits.
afterEach(() => lab.configure(DEFAULT_SETTINGS));

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value)).toWellFormed();
const queryOf = (fields) => new URLSearchParams(Object.entries(fields ?? {}).map(([key, each]) => [key, asText(each)]));

function expectAnswered({ status, body }, answer) {
  expect(status, JSON.stringify(body)).toBeLessThan(500);
  if (status < 300) expect(answer?.safeParse(body).error).toBeUndefined();
  else expect(errorAnswer.parse(body).error.message).toMatch(/^[\s\S]{10,1000}$/);
}

test.for(routes)("$route answers whatever it is sent", async (route) => {
  const partsOf = (schema) => (schema ? valuesNear(schema, known) : fc.constant({}));
  const json = partsOf(route.body).map((body) => JSON.stringify(body));
  const requests = fc.record({
    params: partsOf(route.params),
    query: partsOf(route.query),
    body: route.method === "GET" ? fc.constant(undefined) : fc.oneof({ weight: 6, arbitrary: json }, oddBytes),
  });
  const token = tokens[Object.keys(tokens).find((role) => route.roles.includes(role))];
  const property = fc.property(requests, async ({ params, query, body }) => {
    const path = route.path.replace(/\{(\w+)\}/g, (_, key) => encodeURIComponent(asText(params?.[key] ?? "%")) || "-");
    expectAnswered(await lab.request(route.method, `${path}?${queryOf(query)}`, { token, body }), route.answer);
  });
  await fc.assert(property, runs(route.query || route.body ? 20 : route.params ? 6 : 1));
});

test("a path, a token or a ticket that is not even well formed is refused", async () => {
  for (const path of ["/v1/queues/%", "/v1/queues/%ff", "/v1/queues/%00", "/v1/jobs/%e0%a4", "/v1/jobs?limit=%"])
    expect((await lab.request("GET", path)).status, path).toBe(400);
  const part = fc.oneof(
    fc.constantFrom(...tokens.agent.split(".")),
    fc.string(),
    oddValue.map((value) => Buffer.from(JSON.stringify(value)).toString("base64url")),
  );
  const forgeries = fc.array(part, { minLength: 1, maxLength: 4 }).map((parts) => parts.join("."));
  const property = fc.property(
    forgeries.filter((token) => token.trim() !== tokens.agent),
    async (token) => {
      expect((await lab.request("GET", "/v1/me", { token })).status).toBe(401);
      expect((await lab.request("GET", `/v1/watch?${queryOf({ ticket: token })}`)).status).toBe(401);
    },
  );
  await fc.assert(property, runs(40));
});

test("the routes that take an agent's ticket answer whatever they are sent", async () => {
  const ticketFor = async (use) =>
    (await worker.client.call("createTicket", { body: { ref: known.ref[0], use } })).ticket;
  const tickets = { log: await ticketFor("log"), outputs: await ticketFor("outputs") };
  const begun = await lab.request("POST", `${TICKET_PATHS.outputUpload}?index=0`, { token: tickets.outputs });
  const either = (...good) => fc.oneof({ weight: 5, arbitrary: fc.constantFrom(...good) }, oddText);
  const [uploadId, partNumber] = [either(begun.body.uploadId, "other"), either(1, 10_000)];
  const parts = fc.array(fc.record({ partNumber, etag: oddText }), { maxLength: 2 });
  const requests = fc.record({
    path: fc.constantFrom(...Object.values(TICKET_PATHS)),
    query: fc.record({ index: either(0), offset: either(0, 5), sha256: either(...known.sha256), uploadId, partNumber }),
    // R2 calls it an internal error to complete an upload that it does not know, so that is rightly a 503.
    body: fc.oneof(oddBytes, fc.record({ uploadId: fc.constant(begun.body.uploadId), parts, sizeBytes: either(0, 5) })),
  });
  const property = fc.property(requests, async ({ path, query, body }) => {
    const token = path.includes("log") ? tickets.log : tickets.outputs;
    expectAnswered(await lab.request("PUT", `${path}?${queryOf(query)}`, { token, body }));
  });
  await fc.assert(property, runs(100));
});

test("after all that, and a restart, the cluster still runs a job", async () => {
  await lab.addProtocolWorker("fresh", { mode: "finish", labels: { is: "fresh" } });
  await lab.evict();
  await lab.until(await lab.submit({ command: "true", queue: "fresh", workerLabels: { is: "fresh" } }), "succeeded");
  expect((await lab.call("listQueues")).queues.filter(({ hasWebhook }) => hasWebhook)).toEqual([]);
});
