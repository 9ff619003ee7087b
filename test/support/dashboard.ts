import { expect } from "vitest";
import { openPage, panelsOf } from "./browser.ts";

export const PHONE = { viewport: { width: 390, height: 844 } };

/** A signed-in page. It is closed after the test, which fails if the page did what none may. */
export async function openDashboard(browser, lab, { onTestFinished }, { client, ...options } = {}) {
  const opened = await openPage(browser, lab, options);
  const { page, faults } = opened;
  onTestFinished(async () => {
    await page.context().close();
    expect(faults).toEqual([]);
  });
  await opened.signIn(client);
  return {
    ...opened,
    panel: panelsOf(page),
    log: page.getByRole("log"),
    button: (name) => page.getByRole("button", { name, exact: true }),
    untilState: (state) => page.locator(".heading .state").getByText(state).waitFor(),
    overflowPx: () => page.evaluate(() => document.documentElement.scrollWidth - innerWidth),
  };
}
