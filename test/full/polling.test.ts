import { expect, test } from "vitest";
import { measurePolling } from "../support/polling.ts";

test("polling 10,000 tasks or 5,000 single jobs reads few rows, whatever the history", async (context) => {
  const rows = await measurePolling(context, { tasks: 10_000, singles: 5000, history: 20_000 });
  console.table(rows);
  for (const { first, again } of Object.values(rows)) {
    expect(first).toBeLessThanOrEqual(100);
    expect(again).toBeLessThanOrEqual(50);
  }
});
