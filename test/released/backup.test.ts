import path from "node:path";
import { expect, test } from "vitest";
import { startLab } from "../support/lab.ts";

// The file is a backup of the cluster in stored-0.1.0.tgz. It must never be made again.
test("a backup of the first format restores whole", async (context) => {
  const lab = await startLab(context);
  const { code, stderr } = await lab.run(["restore", path.join(import.meta.dirname, "format-1.backup")]);
  expect(code, stderr).toBe(0);
  expect(await lab.call("getQueue", { params: { queue: "vision" } })).toMatchObject({ weight: 2, members: ["ana"] });
  const { jobs } = await lab.call("listJobs", { query: { limit: 1000 } });
  expect(jobs.filter(({ spec }) => spec.jobSet === "sweep")).toHaveLength(60);
  expect((await lab.submit({ command: "true" })).id).toBeGreaterThan(jobs[0].id);
});
