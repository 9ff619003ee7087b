import { afterAll, expect, test } from "vitest";
import { launchBrowser } from "../support/browser.ts";
import { openDashboard, PHONE } from "../support/dashboard.ts";
import { startLab } from "../support/lab.ts";

const browser = await launchBrowser();
afterAll(() => browser.close());
const lab = await startLab({ onTestFinished: afterAll });
await lab.addAgent("one");
const [ana, ben] = [await lab.person("ana"), await lab.person("ben")];
await lab.call("putQueue", { params: { queue: "vision" }, body: { members: ["ana", "ben"] } });

const column = (panel, number) => panel("Runs").locator(`tbody td:nth-child(${number})`).allInnerTexts();
const legend = (panel) => panel("Curves").locator(".u-label").allTextContents();

test("a sweep's page ranks its runs and plots their curves, as they go", async (context) => {
  const report = (step, loss) => `echo "{\\"step\\": ${step}, \\"loss\\": ${loss}}" >> $LABQ_METRICS`;
  const submit = (lr, command) => ana.client.submit({ command, jobSet: "größe", labels: { lr } });
  const slow = await submit("1e-3", `${report(1, 5)}; ${lab.gate()}; ${report(2, 0.25)}`);
  const fast = await submit("10", `${report(1, 3)}; ${report(2, 1)}`);
  const wild = await submit("9", `${report(1, 4)}; ${report(2, "NaN")}`);
  await Promise.all([lab.log(fast), lab.log(wild), lab.until(slow, ({ metrics }) => metrics.loss === 5)]);
  const { page, panel, visit, button } = await openDashboard(browser, lab, context, { client: ana.client });
  await visit("jobs");
  await page.getByRole("link", { name: "größe" }).click();

  await button("lr").click();
  await expect.poll(() => column(panel, 3)).toEqual(["1e-3", "9", "10"]);
  await button("loss").click();
  await expect.poll(() => column(panel, 5)).toEqual(["1", "5", "null"]);
  await expect.poll(() => legend(panel)).toEqual(["step", `${fast.id} lr=10`, `${slow.id} lr=1e-3`, `${wild.id} lr=9`]);

  const read = [];
  page.on(
    "request",
    (request) => request.url().endsWith("/metrics") && read.push(Number(request.url().split("/").at(-2))),
  );
  lab.open();
  await expect.poll(() => column(panel, 5)).toEqual(["0.25", "1", "null"]);
  const valuesAtTheEnd = async () => {
    const { x, y, width } = await panel("Curves").locator(".u-over").boundingBox();
    await page.mouse.move(x + width - 3 - Math.random(), y + 20);
    return panel("Curves").locator(".u-value").allTextContents();
  };
  await expect
    .poll(() =>
      valuesAtTheEnd().then(
        (values) => values.slice(0, 3),
        () => [],
      ),
    )
    .toEqual(["2", "0.25", "1"]);
  expect([...new Set(read)]).toEqual([slow.id]);

  await page.getByLabel(`Plot job ${wild.id}`).uncheck();
  await button("Log scale").click();
  await page.getByRole("button", { name: "loss" }).click();
  await page.reload();
  await expect.poll(() => column(panel, 5)).toEqual(["1", "0.25", "null"]);
  await expect.poll(() => legend(panel)).toEqual(["step", `${fast.id} lr=10`, `${slow.id} lr=1e-3`]);

  const other = await openDashboard(browser, lab, context, { client: ben.client });
  await other.page.goto(page.url());
  await other.page.getByText("The curves are for those who may read").waitFor();
  expect(await column(other.panel, 5)).toEqual(["1", "0.25", "null"]);
});

test("a set of several pages is sorted whole, and a change to it reads few rows", async (context) => {
  const spec = (index) => ({ command: "true", held: true, jobSet: "large", labels: { seed: `${(index * 7) % 2500}` } });
  const jobs = await lab.submitMany(2500, spec);
  const { page, panel, visit, button } = await openDashboard(browser, lab, context);
  await visit("sets/admin/large?sort=-label:seed");
  await expect.poll(async () => (await column(panel, 3)).slice(0, 2)).toEqual(["2499", "2498"]);
  await button("Show more of 2,500 jobs").click();
  await expect.poll(() => panel("Runs").locator("tbody tr").count()).toBe(200);

  const before = await lab.inspect();
  await Promise.all([
    lab.cancel(jobs[357]),
    lab.cancel(jobs[714]),
    lab.submit({ ...spec(0), labels: { seed: "9999" } }),
  ]);
  await expect
    .poll(async () => (await column(panel, 2)).slice(0, 4))
    .toEqual(["queued", "cancelled", "cancelled", "queued"]);
  expect((await lab.inspect()).rowsRead - before.rowsRead).toBeLessThan(500);
  await button("Cancel the rest").click();
  await page.getByRole("link", { name: "2,501 cancelled" }).waitFor();
  await expect.poll(async () => [...new Set(await column(panel, 2))]).toEqual(["cancelled"]);
});

test("filtered by a person, a shared set counts that person's jobs", async (context) => {
  const submit = ({ client }, command) => client.submit({ command, queue: "vision", jobSet: "shared" });
  for (const job of [await submit(ana, "false"), await submit(ana, "false")]) await lab.until(job, "failed");
  await lab.until(await submit(ben, "true"), "succeeded");
  const { page, panel, visit } = await openDashboard(browser, lab, context);
  const counts = () => panel("Job sets").locator(".count").allInnerTexts();
  await visit("jobs?jobSet=shared");
  await expect.poll(counts).toEqual(["1 succeeded", "2 failed"]);
  await visit("jobs?jobSet=shared&owner=ben");
  await expect.poll(counts).toEqual(["1 succeeded"]);
  await visit("jobs?jobSet=shared&owner=ana");
  await expect.poll(counts).toEqual(["2 failed"]);
  await page.getByRole("link", { name: "2 failed" }).click();
  await expect.poll(() => panel("Matching jobs").locator("tbody tr").count()).toBe(2);
});

test("a filter takes another case or part of a name, and offers names for a typo", async (context) => {
  await ben.client.submit({ command: "true", held: true, name: "found", queue: "vision", jobSet: "ResNet-ablation" });
  const { page, visit, button } = await openDashboard(browser, lab, context);
  await visit("jobs");
  for (const [label, text] of Object.entries({ Person: "BEN", Queue: "Vis", Set: "resnet" }))
    await page.getByLabel(label, { exact: true }).fill(text);
  await button("Filter").click();
  await page.getByRole("link", { name: "found" }).waitFor();
  expect(page.url()).toMatch(/owner=ben&queue=vision&jobSet=ResNet-ablation$/);
  await visit("jobs?queue=visoin");
  await page.locator(".note").getByRole("link", { name: "vision" }).click();
  await page.getByRole("link", { name: "ResNet-ablation" }).waitFor();
});

test("on a phone a list shows swept values and holds, and Back returns to the place in it", async (context) => {
  const long = "a-very-long-name-".repeat(3);
  const { client } = await lab.person(long);
  for (let index = 0; index < 30; index++)
    await client.submit({
      command: `python train.py ${long}`,
      held: true,
      jobSet: long,
      labels: { model: long + index },
    });
  const { page, visit, untilState, overflowPx } = await openDashboard(browser, lab, context, { client, ...PHONE });
  await visit(`jobs?jobSet=${long}`);
  const row = page.getByRole("row").filter({ hasText: new RegExp(`model=${long}10`) });
  await row.scrollIntoViewIfNeeded();
  const { x, width } = await row.getByText("model=").boundingBox();
  expect([x + width < 390, await row.locator(".state").innerText(), await overflowPx()]).toEqual([true, "held", 0]);
  const place = await page.evaluate(() => scrollY);
  expect(place).toBeGreaterThan(500);

  await row.getByRole("link").click();
  await untilState("held");
  expect([await page.evaluate(() => scrollY), await overflowPx()]).toEqual([0, 0]);
  await page.goBack();
  await expect.poll(() => page.evaluate(() => scrollY)).toBe(place);
  await visit(`sets/${long}/${long}`);
  await page.getByText(`${long}29`).waitFor();
  expect(await overflowPx()).toBe(0);
});
