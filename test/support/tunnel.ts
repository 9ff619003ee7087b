import { eventually } from "./scratch.ts";

/** Runs a TCP service, given as the source of its connection handler, and forwards it. */
export async function forwardTo(lab, handler) {
  const script = `const server = net.createServer({ allowHalfOpen: true }, ${handler}).on("connection", (socket) => socket.on("error", () => {}));
    server.listen(process.env.LABQ_PORT, "127.0.0.1", () => fs.writeFileSync("${lab.path("listening")}", ""))`;
  const job = await lab.submit({ command: [process.execPath, "-e", script], type: "service" });
  await eventually("the service", () => lab.exists("listening"));
  const forward = lab.labq(["forward", `${job.id}`]);
  return {
    job,
    forward,
    port: Number(
      await eventually(
        () => `labq forward: ${forward.stderr}`,
        () => /:(\d+)\//.exec(forward.stdout)?.[1],
      ),
    ),
  };
}
