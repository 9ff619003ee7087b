#!/usr/bin/env node
import { fileURLToPath } from "node:url";
import { findNode, handOver, isNewEnough } from "./find-node.js";

if (isNewEnough()) {
  // The channel is the launcher's, below. If that is killed outright, so are we.
  process.on("disconnect", () => process.kill(process.pid, "SIGKILL"));
  process.channel?.unref();
  import("../dist/cli.js");
} else {
  handOver(findNode(), [fileURLToPath(import.meta.url), ...process.argv.slice(2)], { stdio: [0, 1, 2, "ipc"] });
}
