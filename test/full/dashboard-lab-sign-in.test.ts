import { afterAll, expect, test } from "vitest";
import { createDashboardLink } from "../../cli/commands/lab/dashboard.ts";
import { launchBrowser, openPage, openTab, press } from "../support/browser.ts";
import { startLab } from "../support/lab.ts";

const browser = await launchBrowser();
afterAll(() => browser.close());

const sessionIn = (page) => page.evaluate(() => JSON.parse(localStorage.getItem("labq.session"))?.token);
const shows = (page, text) => page.getByText(text).first().waitFor();

test("a link signs in once, a pasted token is not kept, and revoking signs out", async (context) => {
  const lab = await startLab(context);
  const wall = await lab.person("wall", "viewer");
  const job = await lab.submit({ command: "true" });
  const link = (await lab.run(["dashboard"], { env: wall.env })).stdout.trim();
  const [first, second] = [await openPage(browser, lab), await openPage(browser, lab)];
  await first.page.goto(link);
  await first.page.getByText("Live", { exact: true }).waitFor();
  expect(first.page.url()).toBe(`${lab.url}/#/`);
  await first.visit(`jobs/${job.id}`);
  await first.page.getByText("Only admin and admins may read it").waitFor();
  expect(await first.page.getByText(/^(Cancel|Admin)$/).count()).toBe(0);

  await second.page.goto(link);
  await second.page.getByText("has been used").waitFor();
  await second.page.getByLabel("Or paste a token").fill(wall.token);
  await second.page.keyboard.press("Enter");
  await second.page.getByText("Live", { exact: true }).waitFor();
  expect(await second.page.evaluate(() => JSON.stringify(localStorage))).not.toContain(wall.token);

  await lab.call("revokeToken", { params: { id: wall.id } });
  for (const { page, faults } of [first, second]) {
    await page.getByText("Sign in to labq").waitFor();
    await page.getByText("the token has been revoked").waitFor();
    expect([await sessionIn(page), faults]).toEqual([undefined, []]);
  }
});

test("signing out ends the session in every tab, also after signing in twice", async (context) => {
  const lab = await startLab(context);
  const [ana, job] = [await lab.person("ana"), await lab.submit({ command: "true" })];
  const first = await openPage(browser, lab);
  const second = await openTab(first.page.context(), lab);
  await first.signIn(ana.client);
  const sessions = [await sessionIn(first.page)];
  await second.signIn();
  sessions.push(await sessionIn(second.page));
  await first.page.getByRole("link", { name: "Admin", exact: true }).waitFor();
  await second.visit(`jobs/${job.id}`);
  await second.page.getByRole("button", { name: "Cancel" }).waitFor();

  await press(first.page, "Sign out");
  const statuses = () =>
    Promise.all(sessions.map(async (token) => (await lab.request("GET", "/v1/me", { token })).status));
  await expect.poll(statuses).toEqual([401, 401]);
  for (const { page, faults } of [first, second]) {
    await shows(page, "Sign in to labq");
    await page.reload();
    await shows(page, "Sign in to labq");
    expect([await sessionIn(page), faults]).toEqual([undefined, []]);
  }
});

test("a link to a job is kept through signing in, and a used sign-in link says so", async (context) => {
  const lab = await startLab(context);
  const job = await lab.submit({ command: "true", name: "the one I was sent" });
  const address = `${lab.url}/#/jobs/${job.id}`;
  const first = await openPage(browser, lab);
  await first.page.goto(address);
  await shows(first.page, "Sign in to labq");
  const { url: link } = await createDashboardLink(lab.client);
  const second = await openTab(first.page.context(), lab);
  await second.page.goto(link);
  for (const { page } of [first, second]) {
    await shows(page, "the one I was sent");
    expect(page.url()).toBe(address);
  }

  await first.page.goto(link);
  await shows(first.page, /has been used.*You are still signed in as admin/);
  await press(first.page, "Dismiss");
  await shows(first.page, "the one I was sent");
  expect([await first.page.getByText("still signed in").count(), first.faults, second.faults]).toEqual([0, [], []]);
});

test("a failure of the network is put in plain words, and signing out without it forgets the session", async (context) => {
  const lab = await startLab(context);
  const { page, faults, signIn, visit } = await openPage(browser, lab);
  await signIn();
  await page.route("**/v1/**", (route) => route.abort());
  await visit("admin");
  await shows(page, `cannot reach ${lab.url}: the connection failed`);
  await press(page, "Sign out");
  await shows(page, "has forgotten its session, but could not end it");
  expect([await sessionIn(page), faults]).toEqual([undefined, []]);
});
