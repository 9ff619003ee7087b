import fs from "node:fs";
import { afterAll, expect, test } from "vitest";
import { launchBrowser } from "../support/browser.ts";
import { openDashboard } from "../support/dashboard.ts";
import { startLab } from "../support/lab.ts";
import { fakeNvidiaSmi } from "../support/nvidia.ts";

const browser = await launchBrowser();
afterAll(() => browser.close());

const MARKUP = `<img src=x onerror=alert(1)><script>alert(2)</script>"'&amp;`;

async function start(context) {
  const lab = await startLab(context);
  return { lab, ...(await openDashboard(browser, lab, context)) };
}

test("a job goes from queued to done, with its log, its plots and its outputs", async (context) => {
  const { lab, page, panel, log, untilState } = await start(context);
  const command = String.raw`echo $$ > ${lab.path("pid")}; printf '\033[32mgreen\033[0m\n10%%\r50%%'; ${lab.gate()}
    printf '\r100%%\nthe end\n'; mkdir out; echo weights > out/model.txt`;
  await page.getByRole("link", { name: "Jobs" }).click();
  await lab.submit({ command, name: "train", vramGb: 4, outputs: ["out/*"], held: true });
  await page.getByRole("link", { name: "train" }).click();
  await untilState("held");
  await page.getByRole("button", { name: "Release" }).click();
  await untilState("queued");
  await page.getByText("Why it waits").waitFor();

  const smi = fakeNvidiaSmi(lab, [{}]);
  await lab.addAgent("one", smi.agentOptions);
  await untilState("running");
  await log.getByText("50%", { exact: true }).waitFor();
  const colorOf = (text) => log.getByText(text).evaluate((element) => getComputedStyle(element).color);
  expect(await colorOf("green")).not.toBe(await colorOf("50%"));
  smi.report([{ processes: [{ pid: Number(lab.lines("pid")[0]), usedMiB: 2048 }] }]);
  await panel("GPU memory").getByText("peak 2 GB of 4 GB").waitFor();
  await panel("GPU utilisation").locator("canvas").waitFor();

  smi.report([{}]);
  lab.open();
  await untilState("succeeded");
  await expect.poll(() => log.innerText()).toBe("green\n100%\nthe end");
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByText("out/model.txt", { exact: true }).click(),
  ]);
  expect([download.suggestedFilename(), fs.readFileSync(await download.path(), "utf8")]).toEqual([
    "model.txt",
    "weights\n",
  ]);
  await page.getByRole("link", { name: "Usage" }).click();
  await panel("By person").getByRole("link", { name: "admin" }).waitFor();
});

test("a gang is cancelled and retried by keyboard, and each rank and attempt has its log", async (context) => {
  const { lab, page, panel, log, visit, untilState } = await start(context);
  await Promise.all([lab.addAgent("one"), lab.addAgent("two")]);
  const job = await lab.submit({ command: `echo "try $LABQ_ATTEMPT rank $LABQ_NODE_RANK"; ${lab.gate()}`, nodes: 2 });
  await visit(`jobs/${job.id}`);
  await log.getByText("try 1 rank 0").waitFor();
  await page.getByLabel("Rank").selectOption("1");
  await log.getByText("try 1 rank 1").waitFor();
  await page.getByRole("button", { name: "Cancel" }).press("Enter");
  await untilState("cancelled");
  await page.getByRole("button", { name: "Retry", disabled: false }).press("Enter");
  await log.getByText("try 2 rank 1").waitFor();
  await panel("Timeline").getByRole("link", { name: "Attempt 1" }).press("Enter");
  await log.getByText("try 1 rank 0").waitFor();
  await visit("jobs");
  // Only the two agents' and the page's own are left.
  await expect.poll(async () => (await lab.inspect()).sockets).toBe(3);
});

test("markup is only ever text, wherever it was put", async (context) => {
  const { lab, page, panel, log, visit } = await start(context);
  const expectAsText = async (...places) => {
    for (const place of places) await place.getByText(MARKUP).first().waitFor();
    expect(await page.locator("main :is(img, script)").count()).toBe(0);
  };
  const odd = await lab.addProtocolWorker("odd", { gpus: 1, model: MARKUP, slots: {} });
  odd.report({
    type: "condition",
    condition: { declining: MARKUP, gpuFault: null, cards: odd.cards.map((card) => ({ ...card, withheld: MARKUP })) },
  });
  await expectAsText(...[".facts", ".note", ".card"].map((part) => panel("odd").locator(part)));

  await lab.addAgent("one");
  const job = await lab.submit({
    command: [
      "sh",
      "-c",
      String.raw`echo "$TEXT"; printf '\033]8;;javascript:alert(3)\007link\n'; echo > '<img src=x>'
        echo "$METRICS" > "$LABQ_METRICS"`,
      MARKUP.replace("'", ""),
    ],
    name: MARKUP,
    labels: { [MARKUP]: MARKUP },
    env: { TEXT: MARKUP, METRICS: JSON.stringify({ [MARKUP]: 1, text: MARKUP }) },
    outputs: ["*", MARKUP],
    jobSet: "odd",
  });
  await visit(`jobs/${job.id}`);
  await panel("Outputs").getByRole("button", { name: "<img src=x>" }).waitFor();
  await expectAsText(page.getByRole("heading"), log, panel("Details"), panel("Outputs"));
  expect(await log.locator("a").count()).toBe(0);
  await expectAsText(panel("Metrics"));
  await visit("sets/admin/odd");
  await panel("Curves").locator("canvas").waitFor();
  await expectAsText(panel("Runs").locator("thead"), panel("Runs").locator("tbody"));
  const unplaced = await lab.submit({ command: MARKUP, workerLabels: { a: MARKUP } });
  await visit(`jobs/${unplaced.id}`);
  await expectAsText(page.locator(".note"));

  await visit("jobs");
  await expectAsText(panel("Single jobs"));
  for (const label of ["Person", "Queue", "Set"]) await page.getByLabel(label, { exact: true }).fill(MARKUP);
  await page.getByRole("button", { name: "Filter" }).click();
  await page.getByRole("alert").getByText("must start with a letter").waitFor();
  await visit("admin");
  await panel("People").waitFor();
  for (const form of ["Make a token", "Make a join token"]) {
    for (const field of await page.getByRole("form", { name: form }).getByRole("textbox").all())
      await field.fill(MARKUP);
    await page.getByRole("button", { name: form }).click();
  }
  await panel("People").getByRole("alert").waitFor();
  await expectAsText(panel("Join tokens"));
  await page.getByRole("button", { name: "Add a queue" }).click();
  const fields = page.getByRole("dialog").getByRole("textbox");
  await fields.first().fill(MARKUP);
  await fields.first().press("Enter");
  await page.getByRole("dialog").getByRole("alert").waitFor();
});

test("with 100,000 jobs a page of them costs few rows and few elements, and filters live in the URL", async (context) => {
  const { lab, page, panel, visit } = await start(context);
  const ana = await lab.person("ana");
  await lab.cancel(await ana.client.submit({ command: "true", name: "the oldest" }));
  await lab.submitMany(99_999, (index) => ({
    command: "true",
    name: `job ${index}`,
    jobSet: index < 90_000 ? "sweep" : undefined,
  }));
  const before = await lab.inspect();
  await visit("jobs");
  await panel("Job sets").getByText("90,000 queued").waitFor();
  await page.getByRole("link", { name: "job 99998" }).waitFor();
  await panel("Single jobs").getByRole("link", { name: "Older" }).click();
  await page.getByRole("link", { name: "job 99948" }).waitFor();
  await page.getByRole("link", { name: "90,000 queued" }).click();
  await page.getByRole("link", { name: "job 89999" }).waitFor();
  expect(await page.locator("*").count()).toBeLessThan(1500);
  expect((await lab.inspect()).rowsRead - before.rowsRead).toBeLessThan(2000);
  await page.getByRole("link", { name: "sweep" }).click();
  await page.getByText("only the newest 5,000 jobs").waitFor();
  expect((await lab.inspect()).rowsRead - before.rowsRead).toBeLessThan(20_000);

  await visit("jobs");
  await page.getByLabel("Person").fill("ana");
  await page.getByLabel("State").selectOption("cancelled");
  await expect.poll(() => page.url()).toMatch(/#\/jobs\?state=cancelled&owner=ana$/);
  await page.reload();
  await page.getByRole("link", { name: "the oldest" }).waitFor();
  expect(await page.getByLabel("Person").inputValue()).toBe("ana");
  await visit("jobs?owner=ana");
  await panel("Single jobs").getByRole("link", { name: "the oldest" }).waitFor();
});
