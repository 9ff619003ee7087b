// Node joins a child's streams by sockets. On Linux a socket cannot be opened as /dev/stderr or /dev/stdin, which many
// scripts do. Node cannot make a real pipe, so a shell makes them, and they are opened through /proc.

import { spawn } from "node:child_process";
import fs from "node:fs";
import net from "node:net";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";

const { O_NONBLOCK, O_RDONLY, O_WRONLY } = fs.constants;
const HOLD = "hold() { read -r pid _ </proc/self/stat; echo $pid >&3; read -r _ <&3; }";

export interface Pipe {
  ours: net.Socket;
  /** For the child. Close it once the child has it. */
  theirs: number;
}

/** Lends up to `count` pipes to `use`. Where there are none to be had, `take` gives undefined and a socket must do. */
export async function withPipes<T>(
  count: number,
  use: (take: (direction: "toChild" | "fromChild") => Pipe | undefined) => T,
): Promise<T> {
  if (process.platform !== "linux") return use(() => undefined);
  const script = `${HOLD}; : ${"| hold ".repeat(count)}`;
  const shell = spawn("/bin/sh", ["-c", script], { stdio: ["ignore", "ignore", "ignore", "pipe"], env: {}, detached: true });
  const line = shell.on("error", () => {}).stdio?.[3] as Readable | undefined;
  try {
    const pids: string[] = [];
    // A shell that cannot fork exits, and leaves those that it did fork waiting.
    shell.on("exit", () => line?.push(null));
    if (line) for await (const pid of createInterface(line)) if (pids.push(pid) === count) break;
    return use((direction) => {
      if (pids.length === 0) return undefined;
      const file = `/proc/${pids.pop()}/fd/0`;
      const writable = direction === "toChild";
      const fd = fs.openSync(file, (writable ? O_WRONLY : O_RDONLY) | O_NONBLOCK);
      const theirs = fs.openSync(file, writable ? O_RDONLY : O_WRONLY);
      return { ours: new net.Socket({ fd, writable, readable: !writable }), theirs };
    });
  } finally {
    shell.removeAllListeners("exit");
    line?.destroy();
  }
}
