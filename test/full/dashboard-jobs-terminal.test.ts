import fs from "node:fs";
import { afterAll, expect, test } from "vitest";
import { launchBrowser } from "../support/browser.ts";
import { openDashboard } from "../support/dashboard.ts";
import { startLab } from "../support/lab.ts";
import { isAlive } from "../support/scratch.ts";

const browser = await launchBrowser();
afterAll(() => browser.close());
const lab = await startLab({ onTestFinished: afterAll });
let agent = await lab.addAgent("one");
const ana = await lab.person("ana");

async function enter(context, client = ana.client) {
  const job = await lab.until(await ana.client.submit({ command: "sleep 600" }), "running");
  context.onTestFinished(async () => void (await lab.until(await lab.cancel(job), "cancelled")));
  const opened = await openDashboard(browser, lab, context, { client });
  const { page, panel, visit, button } = opened;
  await visit(`jobs/${job.id}`);
  const terminal = panel("Terminal");
  const untilStatus = (text) => terminal.getByRole("status").getByText(text).waitFor();
  return {
    ...opened,
    job,
    terminal,
    untilStatus,
    open: () =>
      button("Open a terminal")
        .click()
        .then(() => untilStatus(/^Connected/)),
    type: (line) => page.keyboard.insertText(line).then(() => page.keyboard.press("Enter")),
    see: (text) => terminal.locator(".xterm-rows").getByText(text).first().waitFor(),
  };
}

test("its owner gets a shell in a job, in colour and at the page's size, whose code loads only then", async (context) => {
  const { page, panel, job, terminal, button, open, type, see, untilStatus } = await enter(context);
  await button("Open a terminal").waitFor();
  const scripts = () =>
    page.evaluate(() =>
      performance
        .getEntriesByType("resource")
        .map(({ name }) => name)
        .join(),
    );
  expect(await scripts()).not.toMatch(/screen-|curves-|plots-/);
  await open();
  expect(await scripts()).toMatch(/screen-/);

  await type(String.raw`printf 'job=%s \033[31mr%sd \033[38;2;200;150;250mex%sct\033[m\n' $LABQ_JOB_ID e a`);
  await see(`job=${job.id}`);
  const colorOf = (text) => terminal.getByText(text, { exact: true }).evaluate((span) => getComputedStyle(span).color);
  expect([await colorOf("red"), await colorOf("exact")]).toEqual(["rgb(244, 123, 118)", "rgb(200, 150, 250)"]);
  await panel("History").getByText("ana opened a shell").waitFor();

  await type(`while sleep 0.1; do tput cols > ${lab.path("c")}; mv ${lab.path("c")} ${lab.path("columns")}; done`);
  const columns = () => (fs.existsSync(lab.path("columns")) ? Number(lab.lines("columns")[0]) : undefined);
  await expect.poll(columns).toBeGreaterThan(90);
  await page.setViewportSize({ width: 390, height: 800 });
  await expect.poll(() => columns() < 50).toBe(true);
  await page.keyboard.press("Control+c");
  await type("exit 3");
  await untilStatus("exited with code 3");
  expect((await lab.job(job)).state).toBe("running");
});

test("a flood and a large paste arrive whole, and a shell outlives its socket and its agent", async (context) => {
  const cable = await lab.cable();
  const { page, job, terminal, open, type, see, untilStatus } = await enter(
    context,
    ana.client.with({ url: cable.url }),
  );
  await open();
  await type("kept=4; seq 600000; echo flood-$kept");
  await see("flood-4");
  await type(`stty raw -echo; echo paste-$kept; head -c 3000000 > ${lab.path("pasted")}; stty sane; echo pasted-$kept`);
  await see("paste-4");
  await terminal.locator("textarea").evaluate((field) => {
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", "0123456789".repeat(300_000));
    field.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
  });
  cable.drop();
  await see("pasted-4");
  expect(fs.readFileSync(lab.path("pasted"), "utf8") === "0123456789".repeat(300_000)).toBe(true);

  process.kill(agent.pid, "SIGKILL");
  await untilStatus("Reconnecting: one is out of contact");
  agent = await lab.addAgent("one");
  await untilStatus(/^Connected/);
  await type("echo back-$kept");
  await see("back-4");

  await lab.cancel(job);
  await untilStatus(/Closed|exited/);
  await see("back-4");
  expect(await page.getByRole("button", { name: "Open a terminal" }).count()).toBe(0);
});

test("leaving the page hangs the shell up, and nobody but the owner is offered or given one", async (context) => {
  const { job, visit, open, type, see } = await enter(context);
  await open();
  await type(`echo $$ > ${lab.path("shell")}; echo noted-$?`);
  await see("noted-0");
  await visit("jobs");
  await expect.poll(() => isAlive(lab.lines("shell")[0])).toBe(false);

  const admin = await openDashboard(browser, lab, context);
  await admin.visit(`jobs/${job.id}`);
  await admin.untilState("running");
  expect(await admin.panel("Terminal").count()).toBe(0);
  const path = `/v1/jobs/${job.id}/enter?kind=shell`;
  const { ticket } = await lab.call("createBrowserTicket", { body: { path } });
  await expect(lab.client.connectAt(`${path}&ticket=${ticket}`, {})).rejects.toThrow("only its owner");
});
