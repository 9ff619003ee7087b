import { expect, test } from "vitest";
import { startLab } from "../support/lab.ts";

test("a machine that was lost and removed comes back with a join token, and not without", async (context) => {
  const lab = await startLab(context);
  const [params, { env }] = [{ name: "gpu" }, await lab.person("rack 2", "agent")];
  const first = await lab.addAgent("gpu", { env });
  const job = await lab.until(await lab.submit({ command: lab.gate() }), "running");
  await first.kill();
  await expect.poll(async () => (await lab.worker("gpu")).state).toBe("offline");
  await lab.request("POST", "/v1/workers/gpu/lost");
  await lab.call("removeWorker", { params });

  const refused = await lab.startAgent("gpu", { env: { LABQ_TOKEN: "" } }).done;
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining("start it again with a join token") });
  await lab.addAgent("gpu", { env });
  expect(await lab.log(await lab.submit({ command: "echo back", cpus: 8 }))).toBe("back\n");
  expect((await lab.job(job)).reason.code).toBe("worker_lost");
});
