// OpenSSH on loopback, with its default ciphers, as the peer for entering a job and for moving files.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import type { Workbench } from "./workbench.ts";

export interface OpenSsh {
  host: string;
  /** For ssh and scp, and after `ssh` in rsync's `-e`. */
  options: string[];
}

export async function startOpenSsh(bench: Workbench): Promise<OpenSsh> {
  const dir = bench.newFolder();
  const [key, config] = [path.join(dir, "key"), path.join(dir, "config")];
  execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", key]);
  const port = await findFreePort();
  const server = [`ListenAddress 127.0.0.1:${port}`, `HostKey ${key}`, `AuthorizedKeysFile ${key}.pub`];
  server.push("StrictModes no", "UsePAM no", "PidFile none", "Subsystem sftp internal-sftp");
  if (process.getuid?.() === 0) fs.mkdirSync("/run/sshd", { recursive: true });
  const args = ["-De", "-f", "/dev/null", ...server.flatMap((line) => ["-o", line])];
  await bench.start("/usr/sbin/sshd", args, "Server listening");

  const client = ["HostName 127.0.0.1", `Port ${port}`, `IdentityFile ${key}`, "BatchMode yes", "LogLevel ERROR"];
  client.push(`UserKnownHostsFile ${path.join(dir, "known_hosts")}`, "StrictHostKeyChecking accept-new");
  fs.writeFileSync(config, client.join("\n"));
  return { host: "peer", options: ["-F", config] };
}

async function findFreePort(): Promise<number> {
  const server = net.createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as net.AddressInfo;
  await once(server.close(), "close");
  return port;
}
