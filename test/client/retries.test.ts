import { expect, onTestFinished, test, vi } from "vitest";
import { Client } from "../../src/client/client.ts";
import { withRetries } from "../../src/routes/objects/errors.ts";

/** A client whose requests get these answers in turn, on a fake clock. */
function scripted(...answers) {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const requests = [];
  const send = async (_, { body }) => {
    requests.push({ atMs: Date.now(), body });
    return answers.shift() ?? Promise.reject(new Error("connection reset"));
  };
  return { requests, client: new Client({ url: "https://labq.test", token: "t", transport: { send } }) };
}

const refusal = (status, code, headers) => Response.json({ error: { code, message: code } }, { status, headers });

test("a submit is retried with the same key, no sooner than Retry-After", async () => {
  const { client, requests } = scripted(
    undefined,
    refusal(503, "overloaded", { "retry-after": "5" }),
    Response.json({ id: 7 }),
  );
  const [job] = await Promise.all([client.submit({ command: "true" }), vi.runAllTimersAsync()]);
  expect([job.id, new Set(requests.map(({ body }) => JSON.parse(body).key ?? Math.random())).size]).toEqual([7, 1]);
  expect(requests[2].atMs - requests[1].atMs).toBeGreaterThanOrEqual(5000);
});

test("a refusal is not retried, nor a request that could act twice", async () => {
  const { client, requests } = scripted(refusal(400, "invalid_request"));
  await expect(client.submit({ command: "" })).rejects.toMatchObject({ status: 400 });
  await expect(client.call("createToken", { body: {} })).rejects.toThrow(
    "cannot reach https://labq.test: connection reset",
  );
  expect(requests).toHaveLength(2);
});

test("a request that times out says so in plain words", async () => {
  const send = () => Promise.reject(new DOMException("signal timed out", "TimeoutError"));
  const client = new Client({ url: "https://labq.test", token: "t", transport: { send }, patienceMs: 0 });
  await expect(client.call("getStats")).rejects.toThrow("cannot reach https://labq.test: it did not answer in time");
});

test.for([
  { marks: { retryable: true }, isIdempotent: true, calls: 3, code: "unavailable" },
  { marks: { retryable: true }, isIdempotent: false, calls: 1, code: "unavailable" },
  { marks: { retryable: true, overloaded: true }, isIdempotent: true, calls: 1, code: "overloaded" },
  { marks: { remote: true }, isIdempotent: true, calls: 1, code: undefined },
])("an object error marked $marks is tried $calls times", async ({ marks, isIdempotent, calls, code }) => {
  const logged = vi.spyOn(console, "error").mockReturnValue();
  onTestFinished(() => logged.mockRestore());
  const call = vi.fn(() => Promise.reject(Object.assign(new Error("from the platform"), marks)));
  expect([(await withRetries(call, isIdempotent).catch((error) => error)).code, call.mock.calls.length]).toEqual([
    code,
    calls,
  ]);
});
