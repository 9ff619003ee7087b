import fs from "node:fs";
import path from "node:path";
import { chromium } from "playwright-core";
import { createDashboardLink } from "../../cli/commands/lab/dashboard.ts";

export function findProgram(name, debianPackage) {
  const found = process.env.PATH.split(":")
    .map((folder) => path.join(folder, name))
    .find((file) => fs.existsSync(file));
  if (!found) throw new Error(`this test needs ${name} on PATH; on Debian, install the package ${debianPackage}`);
  return found;
}

export function launchBrowser() {
  return chromium.launch({
    executablePath: findProgram("chromium", "chromium"),
    args: ["--disable-gpu", "--disable-quic"],
  });
}

/**
 * A page in a profile of its own. `faults` gathers what no page may do. `questions` gathers the confirmations that it
 * asks for, which are accepted unless `answerNext` has been given a function that decides.
 */
export async function openPage(browser, lab, options = {}) {
  const context = await browser.newContext(options);
  lab.closeWith(() => context.close());
  context.setDefaultTimeout(60_000);
  return openTab(context, lab);
}

export async function openTab(context, lab) {
  const page = await context.newPage();
  const [faults, questions, answers] = [[], [], []];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", async (dialog) => {
    if (dialog.type() !== "confirm") faults.push(`a dialog said ${dialog.message()}`);
    questions.push(dialog.message());
    const isAccepted = answers.length === 0 || (await answers.shift()());
    return isAccepted ? dialog.accept() : dialog.dismiss();
  });
  page.on("request", (request) => {
    const { hostname } = new URL(request.url());
    if (hostname !== "127.0.0.1") faults.push(`a request went to ${hostname}`);
  });
  await page.exposeFunction("reportViolation", (directive) => faults.push(`it broke ${directive}`));
  await page.addInitScript(() =>
    addEventListener("securitypolicyviolation", (event) => reportViolation(event.violatedDirective)),
  );
  const signIn = async (client = lab.client) => {
    await page.goto((await createDashboardLink(client)).url);
    await page.getByText("Live", { exact: true }).waitFor();
  };
  const visit = (fragment) => page.goto(`${new URL(page.url()).origin}/#/${fragment}`);
  return { page, faults, questions, answerNext: (decide) => answers.push(decide), signIn, visit };
}

export const panelsOf = (page) => (name) => page.getByRole("region", { name, exact: true });

export const press = (within, name) => within.getByRole("button", { name, exact: true }).click();

/** The texts of the buttons, links and fields that reach past the side of the window or of a box that scrolls. */
export function controlsOutOfView(page) {
  return page.locator("main :is(button, a, input), dialog :is(button, input)").evaluateAll((controls) =>
    controls
      .filter((control) => {
        const edge = Math.min(innerWidth, control.closest(".scrolls")?.getBoundingClientRect().right ?? innerWidth);
        return control.getBoundingClientRect().right > edge + 1;
      })
      .map((control) => control.textContent || control.name),
  );
}
