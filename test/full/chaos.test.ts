import { expect, test } from "vitest";
import { runChaos } from "../chaos/chaos.ts";

test("under a short spell of kills and cuts, no job is lost or overlapped", async () => {
  expect(await runChaos({ jobs: 600, faults: 12, seed: 2 })).toMatchObject({
    jobs: 600,
    succeeded: 600,
    lost: 0,
    overlapped: 0,
    ranTwice: 0,
    wrongLogs: 0,
  });
});
