import { expect, test } from "vitest";
import { NO_FLAWS, runChaos } from "../chaos/chaos.ts";

test("under a short spell of kills and cuts, no job, input, exec or step is lost or doubled", async () => {
  const notes = [];
  const result = await runChaos({ jobs: 400, faults: 10, seed: 2, note: (line) => notes.push(line) });
  expect(result, notes.join("\n")).toMatchObject({ jobs: 400, execs: 10, tasks: 40, flaws: NO_FLAWS });
  expect(result.prepared).toBeGreaterThan(50);
});
