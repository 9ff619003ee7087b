#!/usr/bin/env node
import { isNewEnough } from "./node-version.js";

if (isNewEnough()) {
  // When an older Node started us (see below), its IPC channel closes if it is killed. We must not outlive it.
  process.on("disconnect", () => process.kill(process.pid, "SIGKILL"));
  process.channel?.unref();
  import("./run-bundle.js").then(({ runBundle }) => runBundle(process.argv.slice(2)));
} else {
  Promise.all([import("./find-node.js"), import("node:url")]).then(([{ findNode, handOver }, { fileURLToPath }]) =>
    handOver(findNode(), [fileURLToPath(import.meta.url), ...process.argv.slice(2)], { stdio: [0, 1, 2, "ipc"] }),
  );
}
