import { spawn } from "node:child_process";
import { once } from "node:events";
import net from "node:net";

/** Starts a program in a process group of its own, with none of the surroundings that would hide a bug. */
export function startProgram(file, args, { env = {}, cwd, input, uid } = {}) {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^(PYTHONUNBUFFERED|LABQ_.*|.*_proxy|NODE_OPTIONS)$/i.test(name),
  );
  const child = spawn(file, args, {
    cwd,
    uid,
    gid: uid,
    detached: true,
    env: { ...Object.fromEntries(inherited), ...env },
  });
  child.stdin.on("error", () => {}).end(input);
  const chunks = [];
  const program = {
    pid: child.pid,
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
