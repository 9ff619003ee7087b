import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import os from "node:os";
import path from "node:path";

/** Variables that would hide a bug, or lead a program to the user's own settings and environments. */
const WITHHELD_VARIABLE =
  /^(PYTHON(UNBUFFERED|PATH|HOME)|NODE_OPTIONS|VIRTUAL_ENV|IPYTHONDIR|(LABQ|XDG|_?CONDA|_CE|MAMBA|GIT|JUPYTER)_.*|.*_proxy)$/i;

/** Makes an empty home folder, and returns an environment that uses it in place of the user's. */
function environmentWithNewHome(uid) {
  const home = fs.mkdtempSync(path.join(os.tmpdir(), "labq-home-"));
  if (uid !== undefined) fs.chownSync(home, uid, uid);
  // The Node that the launcher fetched, and the full tests' conda environments, are too slow to fetch again.
  const cache = path.join(process.env.XDG_CACHE_HOME || path.join(os.homedir(), ".cache"), "labq");
  fs.mkdirSync(path.join(home, ".cache"));
  if (fs.existsSync(cache)) fs.symlinkSync(cache, path.join(home, ".cache", "labq"));
  // An agent finds environments beside the `conda` on PATH. That folder is swapped for one that holds only Node.
  const bin = path.join(home, "bin");
  fs.mkdirSync(bin);
  fs.symlinkSync(process.execPath, path.join(bin, "node"));
  const isCondaFolder = (dir) => fs.existsSync(path.join(dir, "conda")) && !fs.existsSync(path.join(dir, "sh"));
  const PATH = process.env.PATH.split(":")
    .map((dir) => (isCondaFolder(dir) ? bin : dir))
    .join(":");
  const inherited = Object.entries(process.env).filter(([name]) => !WITHHELD_VARIABLE.test(name));
  return { ...Object.fromEntries(inherited), HOME: home, PATH, GIT_CONFIG_NOSYSTEM: "1" };
}

/**
 * Starts a program in a process group of its own, with a home folder that is removed when the program exits.
 * With `typed`, its standard input stays open.
 */
export function startProgram(file, args, { env = {}, cwd, input, typed, uid } = {}) {
  const isolated = environmentWithNewHome(uid);
  const child = spawn(file, args, {
    cwd,
    uid,
    gid: uid,
    detached: true,
    env: { ...isolated, ...env },
  });
  child.once("exit", () => fs.rmSync(isolated.HOME, { recursive: true, force: true, maxRetries: 10 }));
  child.stdin.on("error", () => {});
  if (!typed) child.stdin.end(input);
  const chunks = [];
  const program = {
    pid: child.pid,
    child,
    type: (keys) => child.stdin.write(keys),
    stderr: "",
    code: undefined,
    get bytes() {
      return Buffer.concat(chunks);
    },
    get stdout() {
      return this.bytes.toString();
    },
    /** To the whole group, as a terminal does. */
    signal(signal) {
      if (child.exitCode === null && child.signalCode === null) process.kill(-child.pid, signal);
    },
    async kill() {
      program.signal("SIGKILL");
      await exited;
    },
  };
  child.stdout.on("data", (chunk) => chunks.push(chunk));
  child.stderr.setEncoding("utf8").on("data", (text) => (program.stderr += text));
  const exited = once(child, "exit");
  program.done = once(child, "close").then(([code]) => Object.assign(program, { code }));
  return program;
}

export async function freePort() {
  const server = net.createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** A way to a port that can go silent without closing anything, as a real outage does. */
export async function startCable(port) {
  const sockets = new Set();
  let isCut = false;
  const server = net.createServer((near) => {
    const far = net.connect(port, "127.0.0.1");
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from);
      from.setNoDelay().on("error", () => {});
      from.on("data", (bytes) => isCut || to.write(bytes));
      from.on("close", () => sockets.delete(from) && !isCut && to.end());
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const drop = () => {
    for (const socket of sockets) socket.destroy();
  };
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    drop,
    cut: () => (isCut = true),
    mend() {
      drop();
      isCut = false;
    },
    close() {
      server.close();
      drop();
    },
  };
}
