import fs from "node:fs";
import { afterAll, expect, test } from "vitest";
import { launchBrowser } from "../support/browser.ts";
import { progressBarsEnvironment } from "../support/conda.ts";
import { openDashboard } from "../support/dashboard.ts";
import { startLab } from "../support/lab.ts";

const browser = await launchBrowser();
afterAll(() => browser.close());
const lab = await startLab({ onTestFinished: afterAll });
await lab.addAgent("one");

async function watch(context, spec, options) {
  const opened = await openDashboard(browser, lab, context, options);
  const job = await lab.submit({ workers: ["one"], ...spec });
  await opened.visit(`jobs/${job.id}`);
  const rows = async () =>
    (await opened.log.innerText())
      .split("\n")
      .map((row) => row.trim())
      .filter(Boolean);
  return { ...opened, job, rows };
}

const python = (script) => [`${progressBarsEnvironment()}/bin/python`, "-u", "-c", script];

test("nested tqdm bars each keep one row, live and stored", async (context) => {
  const script = `
import os, time
from tqdm import tqdm, trange
for epoch in trange(3, desc="epoch", mininterval=0):
    for batch in trange(4, desc="batch", leave=False, mininterval=0):
        for _ in trange(20, desc="step", leave=False, mininterval=0): pass
        while (epoch, batch) == (1, 2) and not os.path.exists("${lab.path("go")}"): time.sleep(0.05)
    tqdm.write(f"loss {epoch}")
print("done")`;
  const { page, job, rows } = await watch(context, { command: python(script) });
  const starts = async () => (await rows()).map((row) => row.replace(/\|.*/, "").replace(/ +/g, " "));
  await expect.poll(starts).toEqual(["loss 0", "epoch: 33%", "batch: 50%"]);
  lab.write("go", "");
  const whole = ["loss 0", "loss 1", "loss 2", "epoch: 100%", "done"];
  await expect.poll(starts).toEqual(whole);
  await lab.log(job);
  await page.reload();
  await expect.poll(starts).toEqual(whole);
});

test("rich's bars keep their rows, and its hyperlinks, a title and tput's codes leave only their text", async (context) => {
  const script = `
import os
from rich.console import Console
from rich.progress import Progress
console = Console(force_terminal=True, width=80)
console.set_window_title("a title")
with Progress(console=console, auto_refresh=False) as progress:
    outer, inner = progress.add_task("outer", total=3), progress.add_task("inner", total=30)
    for step in range(30):
        progress.update(inner, advance=1, refresh=True)
        if step % 10 == 9:
            progress.advance(outer)
            console.print(f"[link=https://example.org]run {step}[/link]")
os.system("tput bold; echo bold; tput sgr0; echo plain")`;
  const { rows } = await watch(context, { command: python(script), env: { TERM: "xterm-256color" } });
  const words = async () => (await rows()).map((row) => row.replace(/ ━+ (\d+%).*/, " $1"));
  await expect.poll(words).toEqual(["run 9", "run 19", "run 29", "outer 100%", "inner 100%", "bold", "plain"]);
});

test("text can be read on any background", async (context) => {
  const styles = [
    "47",
    "107",
    "30;47",
    "37;43",
    "7",
    "30",
    "38;5;17",
    "48;5;230",
    "48;2;250;250;250;97",
    "48;2;120;120;120",
  ];
  const { log } = await watch(context, { command: `printf '\\033[%smsample\\033[0m\\n' '${styles.join("' '")}'` });
  await expect.poll(() => log.getByText("sample").count()).toBe(styles.length);
  const pairs = await log
    .getByText("sample")
    .evaluateAll((spans) =>
      spans.map(({ style, parentElement }) => [
        style.color,
        style.backgroundColor || parentElement.closest(".log").style.backgroundColor,
      ]),
    );
  const luminanceOf = (css) => {
    const [red, green, blue] = css.match(/\d+/g).map((part) => ((part / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  for (const pair of pairs) {
    const [dark, light] = pair.map(luminanceOf).sort((a, b) => a - b);
    expect(light / dark, pair.join(" on ")).toBeGreaterThan(4.4);
  }
});

test("a log of a million lines is followed, searched, wrapped, copied and downloaded whole", async (context) => {
  const command = `printf 'a \\033[31mNee\\033[0mdle (1)\\n%05000d\\n' 0; seq 1000000; echo 'needle (1) again'; ${lab.gate()}; echo finished`;
  const permissions = ["clipboard-read", "clipboard-write"];
  const { page, log, job, button } = await watch(context, { command }, { permissions });
  const inView = (text) =>
    log.evaluate((box, text) => {
      const row = [...box.querySelectorAll("div > div")].find((each) => each.textContent === text);
      const [outer, inner] = [box.getBoundingClientRect(), row?.getBoundingClientRect()];
      return inner?.top >= outer.top && inner?.bottom <= outer.bottom;
    }, text);
  await expect.poll(() => inView("1000000")).toBe(true);
  await log.press("Home");
  await expect.poll(() => inView("900200")).toBe(true);
  lab.open();
  await page.getByText("1,000,006 lines").waitFor();
  expect([await inView("900200"), (await log.locator("*").count()) < 2000]).toEqual([true, true]);
  await button("Go to the end").click();
  await expect.poll(() => inView("finished")).toBe(true);

  const search = page.getByLabel("Text to find");
  await search.fill("NEEDLE (1)");
  for (const row of ["a Needle (1)", "needle (1) again", "a Needle (1)"]) {
    await search.press("Enter");
    await expect.poll(() => inView(row)).toBe(true);
  }
  const sidewaysPx = () => log.evaluate((box) => box.scrollWidth - box.clientWidth);
  expect(await sidewaysPx()).toBeGreaterThan(1000);
  await button("Wrap").click();
  await expect.poll(sidewaysPx).toBe(0);
  await search.fill("haystack");
  await search.press("Enter");
  await page.getByText("No match").waitFor();

  const stored = await lab.log(job);
  await button("Copy").click();
  await button("Copied").waitFor();
  const copied = await page.evaluate(() => navigator.clipboard.readText());
  expect(copied === stored.replace("\x1b[31m", "").replace("\x1b[0m", "")).toBe(true);
  const [download] = await Promise.all([page.waitForEvent("download"), button("Download").click()]);
  expect(download.suggestedFilename()).toBe(`job-${job.id}-attempt-1.log`);
  expect(fs.readFileSync(await download.path(), "utf8") === stored).toBe(true);
});

test("a log that failed to load comes by itself after an outage, and on request after a refusal", async (context) => {
  const { page, log, job, button } = await watch(context, { command: "seq 5000" });
  await lab.log(job);
  await lab.setR2("down");
  await page.reload();
  await button("Try again").waitFor();
  await lab.setR2("up");
  await log.getByText("5000", { exact: true }).waitFor();

  await page.route("**/logs?*", (route) => route.fulfill({ status: 403, body: "a gate" }));
  await page.reload();
  await button("Try again").waitFor();
  await page.unroute("**/logs?*");
  await button("Try again").click();
  await log.getByText("5000", { exact: true }).waitFor();
  expect(await page.getByRole("alert").count()).toBe(0);
});

test("an unreachable job's log says so, and goes on when its worker is back", async (context) => {
  const agent = await lab.addAgent("two");
  const job = await lab.until(await lab.submit({ command: "echo hello; sleep 600", workers: ["two"] }), "running");
  process.kill(agent.pid, "SIGKILL");
  await lab.until(job, "unreachable");
  const { page, log, visit } = await openDashboard(browser, lab, context);
  await visit(`jobs/${job.id}`);
  await page.getByText("The log goes on when two is back in contact.").waitFor();
  await log.getByText("Its worker had sent none of it.").waitFor();
  await lab.addAgent("two");
  await log.getByText("hello").waitFor();
  await lab.cancel(job);
  await lab.until(job, "cancelled");
});
