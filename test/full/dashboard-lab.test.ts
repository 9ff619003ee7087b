import { afterAll, expect, test } from "vitest";
import { launchBrowser, openPage, panelsOf, press } from "../support/browser.ts";
import { startLab } from "../support/lab.ts";
import { fakeNvidiaSmi, nvidiaReport } from "../support/nvidia.ts";

const browser = await launchBrowser();
afterAll(() => browser.close());

test("an empty cluster's line adds a machine, which is then shown, drained and resumed", async (context) => {
  const lab = await startLab(context);
  const { page, faults, signIn, visit } = await openPage(browser, lab);
  const panel = panelsOf(page);
  await signIn();
  await panel("Submit a first job").getByText("labq run --no-code").waitFor();
  await page.getByRole("button", { name: "Make a join token" }).click();
  const line = await page.getByText("LABQ_TOKEN=labq_").innerText();
  const [, LABQ_URL, LABQ_TOKEN] = /^LABQ_URL=(\S+) LABQ_TOKEN=(\S+) labq agent$/m.exec(line);
  const { env } = fakeNvidiaSmi(lab, [{}, { processes: [{ pid: process.pid, usedMiB: 9000 }] }]).agentOptions;
  const agent = await lab.addAgent("one", { gpus: null, env: { ...env, LABQ_URL, LABQ_TOKEN } });
  await panel("one").getByText("by hand").first().waitFor();
  await panel("one").getByText("80%").waitFor();
  const job = await lab.submit({ command: lab.gate(), vramGb: 20 });
  await panel("one")
    .getByRole("link", { name: `admin #${job.id}` })
    .waitFor();
  await panel("Queues").getByText("due 100% at weight 1").waitFor();

  await visit("admin");
  await press(page, "Drain");
  await press(page, "Resume");
  await page.getByRole("button", { name: "Drain", exact: true }).waitFor();
  await visit("");
  await agent.kill();
  await panel("one").getByText("Contact was lost").waitFor();
  expect(faults).toEqual([]);
});

test("an open page lets an idle scheduler hibernate, and says when it is cut off", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("one", { gpus: "nvidia:1x24GB" });
  const { page, faults, signIn } = await openPage(browser, lab);
  await signIn();
  await page.getByText("Cards read").waitFor();
  const before = await lab.inspect();
  // Looking wakes it, so the looks are further apart than the ten seconds after which it hibernates.
  const hasSlept = async () => (await lab.inspect()).wakes > before.wakes;
  await expect.poll(hasSlept, { interval: 18_000, timeout: 200_000 }).toBe(true);
  expect(await lab.inspect()).toMatchObject({
    rowsWritten: before.rowsWritten,
    alarms: before.alarms,
    alarmAtMs: null,
  });
  await lab.call("drainWorker", { params: { name: "one" } });
  await page.getByText("draining", { exact: true }).waitFor();

  await lab.stopScheduler();
  await page.getByText("Disconnected").waitFor();
  await lab.startScheduler();
  await page.getByText("Live", { exact: true }).waitFor();
  await lab.call("resumeWorker", { params: { name: "one" } });
  await page.getByText("online", { exact: true }).waitFor();
  expect(faults).toEqual([]);
});

test("while a job runs, utilisation stays fresh though nothing else changes", async (context) => {
  const lab = await startLab(context);
  const smi = fakeNvidiaSmi(lab, [{}]);
  await lab.addAgent("one", smi.agentOptions);
  await lab.until(await lab.submit({ command: lab.gate() }), "running");
  const { page, signIn } = await openPage(browser, lab);
  await signIn();
  // The reads that follow a page's opening could account for the first change, and not for the second.
  for (const percent of [37, 64]) {
    smi.behave(`cat ${lab.write(`${percent}.xml`, nvidiaReport([{}]).replace("0 %", `${percent} %`))}`);
    await panelsOf(page)("one").getByText(`${percent}%`).waitFor({ timeout: 240_000 });
  }
});
