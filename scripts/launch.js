// Runs a command of the npm scripts with a new enough Node on PATH, and the dependencies installed.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { findNode, handOver } from "../bin/find-node.js";

const root = fileURLToPath(new URL("..", import.meta.url));
const env = {
  WRANGLER_SEND_METRICS: "false",
  WRANGLER_SEND_ERROR_REPORTS: "false",
  ...process.env,
  PATH: [path.dirname(findNode()), path.join(root, "node_modules", ".bin"), process.env.PATH].join(path.delimiter),
};

// An install by an older Node leaves out native packages that declare a newer one, so only our own counts.
const stamp = path.join(root, "node_modules", ".installed-from");
const lock = createHash("sha256")
  .update(fs.readFileSync(path.join(root, "package-lock.json")))
  .digest("hex");
if (!fs.existsSync(stamp) || fs.readFileSync(stamp, "utf8") !== lock) {
  console.error("Installing dependencies.");
  const args = ["ci", "--ignore-scripts", "--include=dev", "--no-audit", "--no-fund", "--loglevel=error"];
  if (spawnSync("npm", args, { cwd: root, env, stdio: ["ignore", 2, 2] }).status !== 0) process.exit(1);
  fs.writeFileSync(stamp, lock);
}

handOver(process.argv[2], process.argv.slice(3), { env });
