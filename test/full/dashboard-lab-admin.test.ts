import { afterAll, expect, test } from "vitest";
import { controlsOutOfView, launchBrowser, openPage, panelsOf, press } from "../support/browser.ts";
import { startLab } from "../support/lab.ts";

const browser = await launchBrowser();
afterAll(() => browser.close());

async function openAdmin(lab, options) {
  const opened = await openPage(browser, lab, options);
  await opened.signIn();
  await opened.visit("admin");
  const panel = panelsOf(opened.page);
  const row = (title, text) => panel(title).getByRole("listitem").filter({ hasText: text });
  return { ...opened, panel, row, dialog: opened.page.getByRole("dialog") };
}

const queueOf = (lab, queue) => lab.call("getQueue", { params: { queue } });
const putQueue = (lab, queue, body) => lab.call("putQueue", { params: { queue }, body });
const GONE = { state: "detached" };

test("on a phone, with long names, an admin adds a person and a queue, and removes the person", async (context) => {
  const lab = await startLab(context);
  const long = "W".repeat(64);
  await lab.person(long);
  await lab.person(`<img src=x> ${long}`, "agent");
  await lab.addProtocolWorker(long);
  await putQueue(lab, long, { members: [long] });
  const { page, faults, panel, row, dialog } = await openAdmin(lab, { viewport: { width: 360, height: 740 } });
  await panel("People").getByLabel("Name").fill("ana");
  await page.keyboard.press("Enter");
  const token = (await page.getByText("labq login").innerText()).split(" ").at(-1);
  expect(await lab.client.with({ token }).call("getCaller")).toEqual({ name: "ana", role: "user" });

  await press(page, "Add a queue");
  await dialog.getByLabel("Name").fill("vision");
  await dialog.getByLabel("Members").fill("ana, bne");
  await press(dialog, "Add");
  await dialog.getByText("nobody is called bne").waitFor();
  await dialog.getByLabel("Members").fill("ana");
  await dialog.getByLabel("Weight").fill("0");
  await press(dialog, "Add");
  await dialog.getByText("weight: must be at least 0.000001").waitFor();
  await dialog.getByLabel("Weight").fill("3");
  await press(dialog, "Add");
  await row("Queues", "vision").getByText("Members: ana").waitFor();

  await press(row("Queues", long), "Edit");
  const { y, height } = await dialog.boundingBox();
  expect([y >= 0, y + height <= 740, await controlsOutOfView(page)]).toEqual([true, true, []]);
  await page.keyboard.press("Escape");
  await press(row("People", "ana"), "Remove");
  await expect.poll(() => queueOf(lab, "vision")).toMatchObject({ weight: 3, members: [], maxGpus: null });
  expect([await page.evaluate(() => document.documentElement.scrollWidth), faults]).toEqual([360, []]);
});

test("a queue's form changes only what was changed in it, and brings back no queue", async (context) => {
  const lab = await startLab(context);
  for (const name of ["ana", "ben", "eli"]) await lab.person(name);
  await putQueue(lab, "vision", { maxGpus: 2, members: ["ana", "not-here-yet"], idleLimitSeconds: 100 });
  const { faults, row, dialog } = await openAdmin(lab);
  const edit = async (meanwhile, fill) => {
    await press(row("Queues", "vision"), "Edit");
    await meanwhile();
    await fill();
    await press(dialog, "Save");
  };
  const elsewhere = { maxGpus: 8, members: ["ben", "not-here-yet"], idleLimitSeconds: 7200, shareLogs: true };
  await edit(
    () => putQueue(lab, "vision", elsewhere),
    () => dialog.getByLabel("Weight").fill("3"),
  );
  await row("Queues", "vision").getByText("weight 3 · cap of 8 GPUs · idle limit of 2h · shared logs").waitFor();
  expect(await queueOf(lab, "vision")).toMatchObject(elsewhere);

  await edit(
    () => putQueue(lab, "vision", { members: ["ben", "not-here-yet", "ana"] }),
    async () => {
      await dialog.getByLabel("Members").fill("not-here-yet eli");
      await dialog.getByRole("spinbutton", { name: "Idle limit" }).fill("1.5");
      await dialog.getByLabel("Share logs").uncheck();
    },
  );
  await dialog.waitFor(GONE);
  const members = ["not-here-yet", "ana", "eli"];
  expect(await queueOf(lab, "vision")).toMatchObject({ members, idleLimitSeconds: 5400, shareLogs: false, weight: 3 });

  await edit(
    () => lab.call("removeQueue", { params: { queue: "vision" } }).then(() => row("Queues", "vision").waitFor(GONE)),
    () => dialog.getByLabel("Weight").fill("4"),
  );
  await dialog.getByText("there is no queue vision").waitFor();
  expect([(await lab.call("listQueues")).queues, faults]).toEqual([[], []]);
});

test("a queue is boosted, and removing a person's own warns that it lifts their cap", async (context) => {
  const lab = await startLab(context);
  await lab.person("ana");
  await putQueue(lab, "ana", { maxGpus: 2 });
  await lab.submit({ command: "true", queue: "busy" });
  const { faults, questions, answerNext, row, dialog } = await openAdmin(lab);
  const own = row("Queues", "ana");
  await press(own, "Boost");
  await dialog.getByLabel("GPU cap").fill("");
  await press(dialog, "Boost");
  await own.getByText("then back to a cap of 2 GPUs").waitFor();
  expect(await queueOf(lab, "ana")).toMatchObject({ maxGpus: null, weight: 1 });

  answerNext(() => false);
  await press(own, "Remove");
  await press(own, "End boost");
  await own.getByText("Boosted").waitFor(GONE);
  expect((await queueOf(lab, "ana")).maxGpus).toBe(2);
  await press(own, "Remove");
  await own.waitFor(GONE);
  await press(row("Queues", "busy"), "Remove");
  await row("Queues", "busy").getByText("still has 1 unfinished job").waitFor();
  const warning = expect.stringContaining("This lifts their cap of 2 GPUs");
  expect([questions, faults]).toEqual([[warning, warning, "Remove queue busy?"], []]);
});

test("only a live, new token is on offer; an expired one is marked; the last admin's has a warning", async (context) => {
  const lab = await startLab(context);
  for (const name of ["boss", "chief"]) await lab.person(name, "admin");
  const { page, faults, questions, answerNext, panel, row } = await openAdmin(lab);
  await lab.call("createToken", { body: { name: "guest", role: "admin", expiresInSeconds: 2 } });
  const add = async (name) => {
    await panel("People").getByLabel("Name").fill(name);
    await press(panel("People"), "Make a token");
  };
  const offer = page.getByText("labq login");
  await add("ana");
  await offer.waitFor();
  await add("Ana");
  await panel("People").getByText("Ana would be mistaken for ana").waitFor();
  expect(await offer.count()).toBe(0);
  await add("ben");
  const token = (await offer.innerText()).split(" ").at(-1);
  await press(row("People", "ben"), "Revoke");
  await offer.waitFor(GONE);
  expect((await lab.request("GET", "/v1/me", { token })).status).toBe(401);

  await panel("Join tokens").getByLabel("Note").fill("rack 2");
  await press(page, "Make a join token");
  await page.getByText("LABQ_TOKEN=labq_").waitFor();
  const { id } = (await lab.call("listTokens")).tokens.find(({ role }) => role === "agent");
  await lab.call("revokeToken", { params: { id } });
  await page.getByText("LABQ_TOKEN=labq_").waitFor(GONE);

  await row("People", "guest").getByText("expired").waitFor();
  await press(row("People", "chief"), "Revoke");
  await row("People", "chief").getByText("no token").waitFor();
  for (const button of ["Revoke", "Remove"]) {
    const asked = Promise.withResolvers();
    answerNext(asked.resolve);
    await press(row("People", "boss"), button);
    await asked.promise;
  }
  const warned = questions.map((question) => question.includes("the last admin token"));
  expect([warned, faults]).toEqual([[false, false, true, true], []]);
});

test("Declare lost names the jobs, and is refused if the machine comes back meanwhile", async (context) => {
  const lab = await startLab(context);
  const worker = await lab.addProtocolWorker("one");
  const job = await lab.until(
    await (await lab.person("ana")).client.submit({ command: "true", name: "bert" }),
    "running",
  );
  const { page, faults, questions, answerNext, row, dialog } = await openAdmin(lab);
  const machine = row("Machines", "one");
  await press(machine, "Owners");
  await dialog.getByRole("textbox").fill("anna");
  await press(dialog, "Save");
  await dialog.getByText("there is no person anna").waitFor();
  await dialog.getByRole("textbox").fill("ana");
  await page.keyboard.press("Enter");
  await machine.getByText("Owned by ana").waitFor();

  await worker.close();
  answerNext(async () => {
    await worker.connect({ attempts: [{ ref: worker.orders[0].ref, hasExited: false }] });
    return true;
  });
  await press(machine, "Declare lost");
  await machine.getByRole("alert").waitFor();
  expect(questions).toEqual([expect.stringContaining(`Job ${job.id} of ana: bert`)]);
  await lab.until(job, "running");

  await press(machine, "Drain");
  await machine.getByText("draining").waitFor();
  await worker.close();
  await machine.getByText("It is drained, and takes no new jobs when it comes back").waitFor();
  await press(machine, "Resume");
  await machine.getByText("It is drained").waitFor(GONE);
  await press(machine, "Declare lost");
  expect((await lab.until(job, "failed")).reason.code).toBe("worker_lost");
  await press(machine, "Remove");
  await machine.waitFor(GONE);
  expect([await lab.worker("one"), faults]).toEqual([undefined, []]);
});
