import { expect, test } from "vitest";
import { VirtualLab } from "../simulation/virtual-lab.ts";
import { startLab } from "../support/lab.ts";

test("no route makes a person whose name is somebody else's, or a shared queue's", async (context) => {
  const lab = await startLab(context);
  for (const name of ["ana", "zoé", "weiß"]) await lab.person(name);
  await lab.call("putQueue", { params: { queue: "vision" }, body: { members: ["ana"] } });
  await lab.call("putQueue", { params: { queue: "ben" }, body: { members: ["ben"], maxGpus: 2 } });
  const addToken = (name, role = "user") => lab.request("POST", "/v1/tokens", { body: { name, role } });
  const addUser = (name) => lab.request("PUT", `/v1/users/${encodeURIComponent(name)}`, { body: {} });

  for (const [name, why] of [
    ["Ana", "mistaken for ana"],
    ["ADMIN", "mistaken for admin"],
    ["zoe\u0301", "mistaken for zoé"],
    ["WEISS", "mistaken for weiß"],
    ["vision", "could run jobs in queue vision, whose members are ana"],
  ]) {
    for (const { status, body } of [await addToken(name), await addToken(name, "admin"), await addUser(name)])
      expect([status, body.error.message]).toEqual([409, expect.stringContaining(why)]);
  }
  for (const role of ["user", "viewer"])
    expect((await addToken("admin", role)).body.error.message).toContain("only an admin may be called admin");
  expect((await lab.run(["user", "add", "admin", "--unix-user", "ana"])).stderr).toContain("only an admin");
  expect((await lab.call("listUsers")).users.map(({ name }) => name)).toEqual(["ana", "weiß", "zoé"]);

  for (const [name, role] of [["ana"], ["ben"], ["admin", "admin"], ["Ana", "agent"], ["vision", "agent"]])
    expect((await addToken(name, role)).status, name).toBe(201);
  expect((await addToken("admin")).status).toBe(409);
});

test("people who had such a name before the rule keep it, and can be given new tokens", () => {
  const lab = new VirtualLab();
  lab.call("putQueue", { params: { queue: "vision" }, body: { members: ["ana"] } });
  const names = ["ana", "Ana", "vision", "admin"];
  lab.scheduler.engine.step(({ stores }) => {
    for (const name of names) stores.people.put(name, { name, unixUser: null });
    stores.tokens.put("old", { id: "old", name: "admin", role: "user", createdAt: "", expiresAt: null });
  });
  for (const name of names) {
    lab.call("putUser", { params: { name }, body: { unixUser: "someone" } });
    expect(lab.call("getCaller", {}, lab.caller(name))).toEqual({ name, role: "user" });
  }
});
