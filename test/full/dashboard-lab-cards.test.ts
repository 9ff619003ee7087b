import { afterAll, expect, test } from "vitest";
import { AGENT_FEATURES } from "../../src/protocol/features.ts";
import { controlsOutOfView, launchBrowser, openPage, panelsOf, press } from "../support/browser.ts";
import { startLab } from "../support/lab.ts";
import { fakeNvidiaSmi } from "../support/nvidia.ts";

const browser = await launchBrowser();
afterAll(() => browser.close());

const captures = process.env.LABQ_TEST_DEVICES;
const totalOf = (page, label) => page.locator(".totals > div").filter({ hasText: label });
const run = async (lab, client, spec) => lab.until(await client.submit({ command: "true", ...spec }), "running");

test.skipIf(!captures)("a recorded report's cards show who shares them, and the room left", async (context) => {
  const lab = await startLab(context);
  const smi = fakeNvidiaSmi(lab, []);
  smi.behave(`cat ${captures}/nvidia-xml/h100-pcie-x2.xml`);
  await lab.addAgent("one", smi.agentOptions);
  const shares = { priya: 4, mateo: 6, mohammed: 8, "marguerite.de-la-tour-d-auvergne@example.org": 10 };
  for (const [name, vramGb] of Object.entries(shares))
    await run(lab, (await lab.person(name)).client, { command: lab.gate(), vramGb });

  const colorsIn = async (width, firstView) => {
    const { page, faults, signIn, visit } = await openPage(browser, lab, { viewport: { width, height: 800 } });
    await page.goto(`${lab.url}/#/${firstView}`);
    await signIn();
    await page.getByText("priya").first().waitFor();
    await visit("");
    const machine = panelsOf(page)("one");
    await machine.getByText("0%").first().waitFor();
    expect(await machine.innerText()).toMatch(/2 × H100 PCIe 80 GB.*priya #\d+ · 4 GB.*51\.11 GB left.*free/s);
    for (const name of Object.keys(shares)) await machine.getByRole("link", { name }).waitFor();
    expect([await controlsOutOfView(page), faults]).toEqual([[], []]);
    const colorsOf = (selector) =>
      machine.locator(selector).evaluateAll((all) => all.map(({ style }) => style.background));
    expect(await colorsOf(".memory > i")).toEqual(await colorsOf(".holders .swatch"));
    return colorsOf(".memory > i");
  };
  const colors = await colorsIn(1280, "");
  expect([new Set(colors).size, await colorsIn(390, "jobs")]).toEqual([4, colors]);
});

test("an idle card says which of its machine's CPUs, memory or slots has run out", async (context) => {
  const lab = await startLab(context);
  const cases = {
    "no CPU free": [{}, { cpus: 16 }],
    "only 0.5 CPU free": [{}, { cpus: 15.5 }],
    "no main memory free": [{}, { memoryGb: 64 }],
    "no slot free": [{ slots: { batch: 1 } }, {}],
    "no batch slot free": [{ slots: { batch: 1, service: 4 } }, {}],
    free: [{ slots: { batch: 1, service: 1 } }, { type: "service" }],
  };
  const { page, faults, signIn } = await openPage(browser, lab);
  await signIn();
  for (const [index, [words, [inventory, spec]]] of Object.entries(cases).entries()) {
    const labels = { case: `${index}` };
    await lab.addProtocolWorker(`m${index}`, { gpus: 1, labels, ...inventory });
    await run(lab, lab.client, { workerLabels: labels, ...spec });
    await panelsOf(page)(`m${index}`).getByText("1 job ·").waitFor();
    await panelsOf(page)(`m${index}`).getByText(words, { exact: true }).waitFor();
  }
  expect(faults).toEqual([]);
});

test("the totals count connected machines, and say what is offline, silent, idle, tiny or out of date", async (context) => {
  const lab = await startLab(context);
  const big = await lab.addProtocolWorker("big", { gpus: 8 }, { features: AGENT_FEATURES });
  await run(lab, lab.client, { gpus: 8 });
  const small = await lab.addProtocolWorker("small", { gpus: 4 });
  small.readings = [{ utilizationPercent: 0, idleSeconds: 2700 }, { utilizationPercent: 90 }];
  await run(lab, lab.client, { gpus: 1 });
  await run(lab, (await lab.person("ana")).client, { vramGb: 0.1, cpus: 0.01 });
  await big.close();
  await lab.call("boostQueue", { params: { queue: "ana" }, body: { weight: 10, forSeconds: 3600 } });

  const { page, faults, signIn, visit } = await openPage(browser, lab);
  const panel = panelsOf(page);
  await signIn();
  await totalOf(page, "GPUs allocated").getByText("8 more offline").waitFor();
  expect(await totalOf(page, "GPUs allocated").innerText()).toContain("1 of 4");
  await totalOf(page, "Utilisation").getByText("2 of 4 cards reported, 1 held but idle").waitFor();
  await totalOf(page, "Machines connected").getByText("1 to upgrade").waitFor();
  await panel("small").getByText("idle for 45m").waitFor();
  await panel("small").getByText("labq agent upgrade").waitFor();
  expect(await panel("big").innerText()).not.toContain("upgrade");
  expect(await panel("Queues").innerText()).toMatch(
    /Holds <1% · 0\.004 GPUs.*then back to weight 1.*25% · 9 GPUs, offline ones included/s,
  );

  await visit("usage");
  const row = panel("By person").getByRole("row").filter({ hasText: "ana" });
  expect(await row.getByRole("cell").nth(1).innerText()).toBe("<0.001");
  expect(faults).toEqual([]);
});

test("an owner who is no admin drains, resumes and plans a drain of their machine, and of no other", async (context) => {
  const lab = await startLab(context);
  for (const name of ["hers", "other"]) await lab.addProtocolWorker(name, { gpus: 1 });
  const ana = await lab.person("ana");
  await lab.call("changeWorker", { params: { name: "hers" }, body: { owners: ["ana"] } });
  const { page, faults, signIn } = await openPage(browser, lab, { timezoneId: "Asia/Tokyo" });
  const [hers, dialog] = [panelsOf(page)("hers"), page.getByRole("dialog")];
  await signIn(ana.client);
  await hers.getByText("Owned by ana").waitFor();
  expect(await hers.getByRole("button").allInnerTexts()).toEqual(["Drain", "Plan a drain"]);
  expect(await panelsOf(page)("other").getByRole("button").count()).toBe(0);

  const resumes = [];
  page.on("request", (request) => request.url().endsWith("/resume") && resumes.push(request));
  await press(hers, "Drain");
  await hers.getByRole("button", { name: "Resume", disabled: false }).hover();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await press(hers, "Plan a drain");
  await press(dialog, "Cancel");
  expect([resumes, (await lab.worker("hers")).state]).toEqual([[], "draining"]);
  await press(hers, "Resume");
  await hers.getByText("online").waitFor();

  const day = new Date(Date.now() + 3 * 86_400_000).toISOString().slice(0, 10);
  await press(hers, "Plan a drain");
  await dialog.getByLabel("Start").fill("2020-01-01T18:00");
  await press(dialog, "Plan it");
  await dialog.getByText("has passed").waitFor();
  await dialog.getByLabel("Start").fill(`${day}T18:00`);
  await dialog.getByRole("spinbutton", { name: "Length" }).fill("2");
  await dialog.getByLabel("Reason").fill("<b>new fans</b>");
  await press(dialog, "Plan it");
  await hers.getByText(/ana has planned a drain for .*6:00.–.8:00.PM: <b>new fans<\/b>/).waitFor();
  expect((await lab.worker("hers")).plannedDrain.at).toBe(`${day}T09:00:00.000Z`);
  await press(hers, "Call off");
  await hers.getByText("has planned").waitFor({ state: "detached" });
  expect(faults).toEqual([]);
});
