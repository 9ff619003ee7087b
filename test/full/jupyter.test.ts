import { on, once } from "node:events";
import { expect, test } from "vitest";
import WebSocket from "ws";
import { condaEnvironment } from "../support/conda.ts";
import { startLab } from "../support/lab.ts";
import { eventually } from "../support/scratch.ts";

test("labq notebook prints a URL through which a cell runs on the worker", async (context) => {
  const conda = condaEnvironment("python=3.12", "jupyterlab", "nbconvert", "ipykernel", "ruff", "mypy", "pip");
  const lab = await startLab(context);
  await lab.addAgent("gpu", { gpus: "nvidia:1x24GB", env: { HOME: lab.path("home") } });
  const notebook = lab.labq(["notebook", "--no-code", "--vram", "4GB", "--conda", conda]);
  const url = new URL(
    await eventually(
      () => `a URL: ${notebook.stderr}`,
      () => notebook.stdout.trim(),
      300_000,
    ),
  );
  expect(await (await fetch(url)).text()).toContain("JupyterLab");
  expect((await fetch(new URL("/api/kernels", url))).status).toBe(403);

  const kernel = await (await fetch(new URL(`/api/kernels${url.search}`, url), { method: "POST" })).json();
  const socket = new WebSocket(new URL(`/api/kernels/${kernel.id}/channels${url.search}`, url));
  await once(socket, "open");
  const header = { msg_id: "1", msg_type: "execute_request", session: "test", version: "5.3" };
  const code = "import os; print(6 * 7, os.environ['LABQ_WORKER'], os.environ['LABQ_VRAM_MIB'])";
  socket.send(
    JSON.stringify({ header, parent_header: {}, metadata: {}, channel: "shell", content: { code, silent: false } }),
  );
  const messages = on(socket, "message");
  let printed = "";
  while (!printed.endsWith("\n")) printed += JSON.parse((await messages.next()).value[0]).content.text ?? "";
  expect(printed).toBe("42 gpu 4096\n");
  socket.terminate();

  const [job] = (await lab.call("listJobs", { query: {} })).jobs;
  expect(job.spec).toMatchObject({ tier: "interactive", timeLimitSeconds: 4 * 3600 });
  notebook.signal("SIGINT");
  expect([(await notebook.done).code, (await lab.job(job)).state]).toEqual([0, "cancelled"]);
});

test("without Jupyter it says so, and leaves no job behind", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("bare");
  const { code, stderr } = await lab.run(["notebook", "--no-code", "--env", "PATH=/bin"]);
  expect([code, stderr]).toEqual([1, expect.stringMatching(/JupyterLab did not start: .*jupyter: not found/)]);
  await lab.until((await lab.call("listJobs", { query: {} })).jobs[0], "cancelled");
});
