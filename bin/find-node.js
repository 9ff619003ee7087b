// Finds a Node that is new enough for labq. This file runs on any Node that has ES modules.
import { spawn, spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { isNewEnough, LEAST } from "./node-version.js";

const FETCHED_MAJOR = 24;

/** Returns this Node if it is new enough, else conda-forge's, which is fetched once for each user. */
export function findNode() {
  if (isNewEnough()) return process.execPath;
  const cache = path.join(process.env.XDG_CACHE_HOME || path.join(os.homedir(), ".cache"), "labq");
  const link = path.join(cache, `node-${FETCHED_MAJOR}`);
  const node = path.join(link, "bin", "node");
  if (!fs.existsSync(node)) fetchNode(link);
  return node;
}

/** A conda prefix cannot be moved, so Node is installed under a unique name, and linked once complete. */
function fetchNode(link) {
  const conda = ["micromamba", "mamba", "conda"].find((name) => !spawnSync(name, ["--version"]).error);
  const need = `labq needs Node ${LEAST.join(".")} or later, and this is ${process.versions.node}.`;
  if (!conda)
    fail(
      `${need}\nInstall one from https://nodejs.org, or put micromamba or conda on PATH and labq will fetch its own.`,
    );
  console.error(`${need} Fetching Node ${FETCHED_MAJOR} from conda-forge, once.`);
  const prefix = `${link}-${process.pid}-${Date.now()}`;
  const args = [
    "create",
    "-q",
    "-y",
    "-p",
    prefix,
    "--override-channels",
    "-c",
    "conda-forge",
    `nodejs=${FETCHED_MAJOR}`,
  ];
  if (spawnSync(conda, args, { stdio: ["ignore", 2, 2] }).status !== 0)
    fail(`${conda} could not install Node. ${need}`);
  fs.symlinkSync(prefix, `${prefix}.link`);
  fs.renameSync(`${prefix}.link`, link);
}

function fail(message) {
  console.error(message);
  process.exit(1);
}

/** Runs a program, passes this process's signals on to it, and exits with its status. */
export function handOver(program, args, options) {
  const child = spawn(program, args, { stdio: "inherit", ...options });
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => child.kill(signal));
  child.on("error", (error) => fail(`cannot run ${program}: ${error.message}`));
  child.on("exit", (code, signal) => process.exit(code ?? 128 + os.constants.signals[signal]));
}
