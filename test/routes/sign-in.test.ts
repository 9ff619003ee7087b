import { sign } from "hono/jwt";
import { expect, test } from "vitest";
import { Channel } from "../../src/client/channel.ts";
import { pathOf } from "../../src/client/client.ts";
import { CLOSE } from "../../src/protocol/frames.ts";
import { signInCodeIn } from "../../src/protocol/sign-in.ts";
import { VirtualLab } from "../simulation/virtual-lab.ts";
import { ADMIN_TOKEN, startLab } from "../support/lab.ts";

const SECRETS = { LABQ_ADMIN_TOKEN: ADMIN_TOKEN, LABQ_SIGNING_KEY: "a-signing-key-for-these-tests" };

async function sessionOf(client) {
  const { code } = await client.call("createSignInCode");
  const { token, expiresAt } = await client.with({ token: code }).call("createSession");
  return { token, expiresAt, client: client.with({ token }) };
}

const statusOf = async (lab, token) => (await lab.request("GET", "/v1/me", { token })).status;
const ticketFor = async (client, path) => (await client.call("createBrowserTicket", { body: { path } })).ticket;

/** The token as the Worker would have signed it with other claims, so that no test waits for an expiry. */
async function reissued(token, changes) {
  const claims = JSON.parse(Buffer.from(token.split(".")[1], "base64url"));
  return `labq_${await sign({ ...claims, ...changes }, SECRETS.LABQ_SIGNING_KEY, "HS256")}`;
}

test("the link of `labq dashboard` starts one session with its maker's role, and does nothing else", async (context) => {
  const lab = await startLab(context);
  const wall = await lab.person("wall", "viewer");
  const link = new URL((await lab.run(["dashboard"], { env: wall.env })).stdout.trim());
  const code = signInCodeIn(link.hash);
  expect([link.origin, link.search, link.href.includes(wall.token)]).toEqual([lab.url, "", false]);
  expect(await statusOf(lab, code)).toBe(401);

  const redeem = (token) => lab.request("POST", "/v1/sessions", { token });
  const tries = await Promise.all([redeem(code), redeem(code)]);
  expect(tries.map(({ status }) => status).sort()).toEqual([201, 401]);
  await lab.evict();
  expect([(await redeem(code)).status, (await redeem(wall.token)).status]).toEqual([401, 400]);

  const { token } = tries.find(({ status }) => status === 201).body;
  expect((await lab.request("GET", "/v1/me", { token })).body).toEqual({ name: "wall", role: "viewer" });
  expect((await lab.request("POST", "/v1/jobs", { token, body: { command: "true" } })).status).toBe(403);
  expect((await lab.request("POST", "/v1/sign-in-codes", { token })).status).toBe(403);
  expect((await redeem(token)).status).toBe(401);
  const joiner = await lab.person("rack", "agent");
  expect((await lab.request("POST", "/v1/sign-in-codes", { token: joiner.token })).status).toBe(403);
});

test("codes, sessions and tickets expire, and a session no later than its token", async (context) => {
  const lab = await startLab(context, SECRETS);
  const past = { exp: Math.floor(Date.now() / 1000) - 5 };
  const { code } = await lab.call("createSignInCode");
  expect((await lab.request("POST", "/v1/sessions", { token: await reissued(code, past) })).status).toBe(401);
  const { token } = await sessionOf(lab.client);
  expect(await statusOf(lab, await reissued(token, {}))).toBe(200);
  expect(await statusOf(lab, await reissued(token, { sessionEndsAtMs: Date.now() - 5000 }))).toBe(401);
  const ticket = await reissued(await ticketFor(lab.client, "/v1/watch"), past);
  expect((await lab.request("GET", `/v1/watch?ticket=${ticket}`, { token: null })).status).toBe(401);

  const guest = await lab.call("createToken", { body: { name: "guest", role: "user", expiresInSeconds: 3600 } });
  expect((await sessionOf(lab.client.with(guest))).expiresAt).toBe(guest.expiresAt);
});

test("a session and its socket end when the token is revoked, the person removed, or the admin token changed", async (context) => {
  const lab = await startLab(context, SECRETS);
  const [ana, ben] = [await lab.person("ana"), await lab.person("ben")];
  const sessions = await Promise.all([ana, ben, lab].map(({ client }) => sessionOf(client)));
  const statuses = () => Promise.all(sessions.map(({ token }) => statusOf(lab, token)));
  const channels = await Promise.all(
    sessions.slice(0, 2).map(async ({ client }) => {
      const path = `/v1/watch?ticket=${await ticketFor(client, "/v1/watch")}`;
      return Channel.open((listener) => client.with({ token: "none" }).connectAt(path, listener));
    }),
  );
  await lab.call("revokeToken", { params: { id: ana.id } });
  await lab.call("removeUser", { params: { name: "ben" }, query: {} });
  await expect.poll(() => channels.map(({ closing }) => closing?.code)).toEqual([CLOSE.revoked, CLOSE.revoked]);
  expect(await statuses()).toEqual([401, 401, 200]);
  await lab.stopScheduler();
  await lab.startScheduler({ ...SECRETS, LABQ_ADMIN_TOKEN: "another-admin-token-0123456789" });
  await expect.poll(statuses).toEqual([401, 401, 401]);
});

test("a ticket allows the one request that it names, and no more than its maker may do", async (context) => {
  const lab = await startLab(context);
  const [ana, ben] = [await lab.person("ana"), await lab.person("ben")];
  const { id } = await ana.client.submit({ command: "true" });
  const path = `/v1/jobs/${id}/outputs/0/0?offset=0`;
  const ticket = await ticketFor(ana.client, path);
  const get = async (target) => (await lab.request("GET", target, { token: null })).status;
  expect(await get(`${path}&ticket=${ticket}`)).toBe(404);
  expect(await get(`${path}&ticket=${await ticketFor(ben.client, path)}`)).toBe(403);
  for (const other of [`/v1/jobs/${id}/outputs/0/1?offset=0&`, `${path}&attempt=1&`, "/v1/watch?", "/v1/jobs?"])
    expect(await get(`${other}ticket=${ticket}`), other).toBe(401);
  expect([await get(`${path}&ticket=${ana.token}`), await statusOf(lab, ticket)]).toEqual([401, 401]);
  await expect(ticketFor(lab.client, "/v1/tokens")).rejects.toMatchObject({ status: 400 });
});

test("signing out ends one session with its tickets and sockets, and no other of the same token", async (context) => {
  const lab = await startLab(context, SECRETS);
  await lab.addAgent("one");
  const job = await lab.until(await lab.submit({ command: `echo begun; ${lab.gate()}` }), "running");
  const [leaving, staying] = [await sessionOf(lab.client), await sessionOf(lab.client)];
  const open = async ({ client }, target) => {
    const path = `${target}${target.includes("?") ? "&" : "?"}ticket=${await ticketFor(client, target)}`;
    return Channel.open((listener) => client.with({ token: "none" }).connectAt(path, listener));
  };
  const stream = pathOf("streamLog", { params: { id: job.id } });
  const channels = [await open(leaving, "/v1/watch"), await open(leaving, stream), await open(staying, "/v1/watch")];
  const ticket = await ticketFor(leaving.client, "/v1/watch");

  await leaving.client.call("endSession");
  await expect
    .poll(() => channels.map(({ closing }) => closing?.code))
    .toEqual([CLOSE.revoked, CLOSE.revoked, undefined]);
  channels[2].close();
  await lab.evict();
  expect([await statusOf(lab, leaving.token), await statusOf(lab, staying.token)]).toEqual([401, 200]);
  const unused = Channel.open((listener) => lab.client.connectAt(`/v1/watch?ticket=${ticket}`, listener));
  await expect(unused).rejects.toThrow("the session has been signed out");
  await expect(lab.call("endSession")).rejects.toMatchObject({ status: 400 });

  const earlierRelease = await reissued(staying.token, { sessionId: undefined });
  await lab.client.with({ token: earlierRelease }).call("endSession");
  expect([await statusOf(lab, earlierRelease), await statusOf(lab, leaving.token)]).toEqual([401, 401]);
});

test("an ended session is stored only until it would have expired", () => {
  const lab = new VirtualLab();
  const signOut = (sessionId, seconds) =>
    lab.call("endSession", {}, { kind: "root", sessionId, sessionEndsAtMs: lab.time.nowMs + seconds * 1000 });
  signOut("short", 60);
  signOut("long", 3600);
  lab.pass(61);
  signOut("later", 60);
  const keys = lab.scheduler.engine.step(({ host }) => host.sql.all("SELECT key FROM meta WHERE key LIKE 'ended%'"));
  expect(keys.map(({ key }) => key.split(":").at(-1))).toEqual(["later", "long"]);
});
