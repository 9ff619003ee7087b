import { afterAll, expect, test } from "vitest";
import { launchBrowser } from "../support/browser.ts";
import { openDashboard, PHONE } from "../support/dashboard.ts";
import { startLab } from "../support/lab.ts";
import { fakeNvidiaSmi } from "../support/nvidia.ts";

const browser = await launchBrowser();
afterAll(() => browser.close());
const lab = await startLab({ onTestFinished: afterAll });
await Promise.all([lab.addAgent("one"), lab.addAgent("two")]);
const [ana, ben] = [await lab.person("ana"), await lab.person("ben")];

test("a retry from an earlier attempt shows the new one, and the earlier one's hint names it", async (context) => {
  const folder = `out/${"a-long-folder/".repeat(6)}`;
  const command = `echo try $LABQ_ATTEMPT; mkdir -p ${folder}; touch out/a ${folder}final.pt; [ $LABQ_ATTEMPT = 3 ]`;
  const job = await lab.until(await lab.submit({ command, retries: 1, outputs: ["out"] }), "failed");
  const { page, panel, log, visit, button, untilState } = await openDashboard(browser, lab, context, PHONE);
  await visit(`jobs/${job.id}`);
  await panel("Timeline").getByRole("link", { name: "Attempt 1" }).click();
  await page.getByText("are those of attempt 1").waitFor();
  await panel("Outputs").getByText(`labq get ${job.id} --attempt 1`).waitFor();
  const isCut = (element) => element.scrollWidth > element.clientWidth;
  expect(await button(`${folder}final.pt`).evaluate(isCut)).toBe(false);
  await button("Retry").click();
  await untilState("succeeded");
  await log.getByText("try 3").waitFor();
  await panel("Outputs").getByText(`labq get ${job.id}`, { exact: true }).waitFor();
});

test("retrying a job that was held warns first, and its wait counts from the retry", async (context) => {
  const job = await lab.submit({ command: "true", held: true, workers: ["absent"] });
  await lab.cancel(job);
  const { page, panel, questions, visit, button, untilState } = await openDashboard(browser, lab, context);
  await visit(`jobs/${job.id}`);
  await button("Retry").click();
  await untilState("queued");
  expect(questions).toEqual([expect.stringMatching(/was held.*may start at once/)]);
  await page.clock.setFixedTime(Date.parse((await lab.job(job)).queuedAt) + 7000);
  await panel("Timeline").getByText("Waiting 7s").waitFor();
  await page.clock.setFixedTime(Date.parse((await lab.job(job)).queuedAt) + 6999);
  await panel("Timeline").getByText("Waiting 6s").waitFor();
});

test("a failed gang opens on the rank that failed", async (context) => {
  const command = "echo rank $LABQ_NODE_RANK; [ $LABQ_NODE_RANK = 0 ] && sleep 600";
  const job = await lab.until(await lab.submit({ command, nodes: 2 }), "failed");
  const { page, log, visit } = await openDashboard(browser, lab, context);
  await visit(`jobs/${job.id}`);
  await log.getByText("rank 1").waitFor();
  expect(await page.getByLabel("Rank").inputValue()).toBe("1");
});

test("a job's page has its metrics, inputs, commit and parents, and Data says which worker has the input", async (context) => {
  for (const text of ["first", "second"]) {
    lab.write("images/a.txt", text);
    await lab.run(["data", "push", "images", lab.path("images")], ana);
  }
  const parent = await ana.client.submit({ command: "true", jobSet: "prepare" });
  const job = await ana.client.submit({
    command: `printf '{"step": 1, "loss": 0.5}\\nbad\\n{"step": 2, "loss": 0.125}\\n' > $LABQ_METRICS`,
    inputs: { data: "data:images" },
    after: [parent.id],
    afterAnySets: ["prepare"],
    git: { commit: "0123456789abcdef".repeat(3).slice(0, 40), isDirty: true },
    workers: ["two"],
  });
  const { page, panel, visit } = await openDashboard(browser, lab, context, { client: ana.client });
  await visit(`jobs/${job.id}`);
  for (const text of ["0.125", "1 bad line skipped"]) await panel("Metrics").getByText(text).waitFor();
  await page.getByRole("figure", { name: "loss against step" }).locator("canvas").waitFor();
  await panel("Details").getByText("0123456789ab, with uncommitted changes").waitFor();
  const hrefOf = (name) => panel("Details").getByRole("link", { name }).getAttribute("href");
  expect([await hrefOf(`job ${parent.id}`), await hrefOf("set prepare")]).toEqual([
    `#/jobs/${parent.id}`,
    "#/sets/ana/prepare",
  ]);

  await panel("Details").getByRole("link", { name: "dataset images@2" }).click();
  await expect
    .poll(() => panel("images").locator(".version").allTextContents())
    .toEqual([
      expect.stringMatching(/^Version 26 B in 1 filePrivate.*On two$/),
      expect.stringMatching(/^Version 15 B.*On no worker$/),
    ]);
  await panel("Storage").getByText("of 25 GB").waitFor();
  const other = await openDashboard(browser, lab, context, { client: ben.client });
  await other.visit("data");
  await other.page.getByText("There is none that you may read").waitFor();
  await lab.run(["data", "push", "same-files", lab.path("images")], ben);
  await other.panel("same-files").getByText("On no worker").waitFor();
});

test("any number can be plotted, on either scale", async (context) => {
  const lines = [1, -1].map((sign) => ({
    zero: 0,
    vast: sign * 1e308,
    tiny: 1e-320,
    close: 1e17 + 16 * sign,
    near: 1e17 + 1e5 * sign,
    wide: 10 ** (19 * sign),
    small: 1e-19 + 1e-31 * sign,
    none: null,
  }));
  const text = lines.map((line) => JSON.stringify(line)).join("\n");
  const job = await lab.submit({ command: `echo '${text}' > $LABQ_METRICS` });
  const { page, visit } = await openDashboard(browser, lab, context);
  for (const scale of ["linear", "log"]) {
    for (const y of Object.keys(lines[0])) {
      await visit(`jobs/${job.id}?y=${y}&x=${scale === "log" ? y : ""}&scale=${scale}`);
      await page
        .getByRole("figure", { name: `${y} against` })
        .locator("canvas")
        .waitFor();
    }
  }
});

test("a queue's members read the logs that it shares", async (context) => {
  await lab.call("putQueue", { params: { queue: "team" }, body: { members: ["ana", "ben"], shareLogs: true } });
  const job = await ana.client.submit({ command: "echo for the team", queue: "team" });
  const { page, log, visit } = await openDashboard(browser, lab, context, { client: ben.client });
  await visit(`jobs/${job.id}`);
  await log.getByText("for the team").waitFor();
  await lab.call("putQueue", { params: { queue: "team" }, body: { members: ["ana"] } });
  await page.getByText("Only ana, the members of team and admins may read it.").waitFor();
});

test("a preparation's progress shows as its worker reports it", async (context) => {
  const worker = await lab.addProtocolWorker("slow", { mode: "manual" });
  const job = await lab.submit({ command: "true", workers: ["slow"] });
  worker.send({ type: "accept", nonce: (await worker.take("offer")).nonce, masterPort: 20_000 });
  const { ref } = (await worker.take("start")).order;
  const { page, visit } = await openDashboard(browser, lab, context);
  await visit(`jobs/${job.id}`);
  for (const message of ["fetching images@1: 1 GB of 9 GB", "fetching images@1: 8 GB of 9 GB"]) {
    worker.send({ type: "preparing", ref, message });
    await page.getByText(`Preparing: slow is ${message}`).waitFor();
  }
});

const captures = process.env.LABQ_TEST_DEVICES;

test.skipIf(!captures)("a job's GPU plots show a recorded card's readings (set LABQ_TEST_DEVICES)", async (context) => {
  const smi = fakeNvidiaSmi(lab, []);
  const recording = `${captures}/nvidia-xml/tesla-t4.xml`;
  smi.behave(`sed '/<process_info>/,/<\\/process_info>/d' ${recording}`);
  await lab.addAgent("t4", smi.agentOptions);
  const job = await lab.until(
    await lab.submit({ command: `echo $$ > ${lab.path("pid")}; ${lab.gate()}`, vramGb: 4 }),
    "running",
  );
  const { panel, visit } = await openDashboard(browser, lab, context);
  await visit(`jobs/${job.id}`);
  smi.behave(`sed "s/<pid>5762/<pid>$(cat ${lab.path("pid")})/" ${recording}`);
  await panel("GPU memory").getByText("peak 1005 MB of 4 GB").waitFor();
  await panel("GPU memory").locator("canvas").waitFor();
  lab.open();
});
