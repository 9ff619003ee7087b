import { expect, test } from "vitest";
import { endpoints } from "../../src/protocol/endpoints.ts";
import { tryParse, validate } from "../../src/protocol/validate.ts";
import { startLab } from "../support/lab.ts";

test("the Worker and the CLI refuse a value in labq's own words", async (context) => {
  const lab = await startLab(context);
  const { body } = await lab.request("PUT", "/v1/queues/vision", { body: { weight: 0 } });
  expect(body.error.message).toBe("weight: must be at least 0.000001");
  expect((await lab.run(["submit", "--no-code", "--nodes", "0", "--", "true"])).stderr).toContain("must be at least 1");
});

test.for([
  ["putQueue", { weight: 1e7 }, "weight: must be at most 1000000"],
  ["putQueue", { weight: "3" }, "weight: must be a number"],
  ["putQueue", { members: "ana" }, "members: must be a list"],
  ["putQueue", { members: Array(1001).fill("ana") }, "members: must have at most 1000 items"],
  ["putQueue", { maxTimeLimitSeconds: 0 }, "maxTimeLimitSeconds: must be more than 0"],
  ["putQueue", { webhookUrl: "slack" }, "webhookUrl: must be a URL"],
  ["createToken", { role: "user" }, "name: is required"],
  ["createToken", { name: "", role: "agent" }, "name: must not be empty"],
  ["createToken", { name: "a".repeat(199), role: "user" }, /^name: must have at most \d+ characters$/],
  ["createToken", { name: "ana", role: "root" }, "role: must be one of viewer, user, admin, agent"],
  ["submitJob", { command: "true", gpus: 1.5 }, "gpus: must be a whole number"],
  ["submitJob", { command: "true", preemptible: "yes" }, "preemptible: must be true or false"],
])("%s: case %#", ([name, body, message]) => {
  expect(() => validate(endpoints[name].body, body)).toThrow(message);
});

test("no field of any request is refused in zod's words", () => {
  const values = [undefined, null, -1, 0.5, 1e300, "", "?", "x".repeat(70_000), true, [], [[]], {}, { "": [] }];
  const messages = Object.values(endpoints)
    .flatMap(({ params, query, body }) => [params, query, body])
    .flatMap((schema) => Object.values(schema?.shape ?? {}))
    .flatMap((field) => values.flatMap((value) => tryParse(field, value).error?.issues ?? []))
    .map(({ message }) => message);
  expect(messages.length).toBeGreaterThan(1000);
  expect(messages.filter((message) => !/^(must|is|has) /.test(message))).toEqual([]);
});
