// What OpenSSH's client reads to reach a job: a configuration, a key made for the purpose, and a file for each job.

import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { SetupError } from "../../src/node/setup-error.ts";
import { formatCommand } from "../../src/protocol/format.ts";
import { configHome } from "../login.ts";

/** Each connection writes its job's files anew, so old ones are of no use. */
const HOST_FILES_KEPT_MS = 24 * 3600_000;
/** ssh puts the host's name between single quotes in a command, so a name with one must not match. */
const HOSTS = `"labq-*,!*'*"`;

export function defaultSshDir(): string {
  return path.resolve(configHome(), "labq", "ssh");
}

/** `labq` is the command that runs labq from any folder and with any PATH. */
export function configOf(dir: string, labq: string[]): string {
  const proxy = (...flags: string[]) =>
    `${escaped(formatCommand([...labq, "ssh-proxy", "--dir", dir, ...flags]))} '%n'`;
  return `# "ssh labq-12" enters job 12, and "ssh labq-12.1" its rank 1.
Match originalhost ${HOSTS} exec "${proxy("--prepare")}"
  Include "${path.join(dir, "hosts", "*.conf")}"
Match originalhost ${HOSTS}
  ProxyCommand ${proxy()}
  IdentityFile "${escaped(keyFileOf(dir))}"
  IdentitiesOnly yes
  StrictHostKeyChecking yes
  UpdateHostKeys no
  CheckHostIP no
Match all`;
}

/** Makes the key unless it exists. */
export function publicKeyIn(dir: string): string {
  const key = keyFileOf(dir);
  if (!fs.existsSync(key)) {
    fs.mkdirSync(dir, { recursive: true, mode: 0o700 });
    execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-C", "labq", "-f", key], { stdio: "ignore" });
  }
  return fs.readFileSync(`${key}.pub`, "utf8").trim().split(" ", 2).join(" ");
}

/** `answer` is the worker's: the name to log in with and its host key, a line each. */
export function saveHost(dir: string, host: string, answer: string): void {
  const [, user, hostKey] = /^([\w.@$\\ -]{1,256})\n([\w-]{1,64} [\w+/=]{1,4096})\n$/.exec(answer) ?? [];
  if (!user) throw new SetupError("the worker did not give a user's name and a host key");
  const hosts = path.join(dir, "hosts");
  fs.mkdirSync(hosts, { recursive: true, mode: 0o700 });
  for (const file of fs.readdirSync(hosts).map((name) => path.join(hosts, name))) {
    const changedAtMs = fs.statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;
    if (Date.now() - changedAtMs > HOST_FILES_KEPT_MS) fs.rmSync(file, { force: true });
  }
  const known = path.join(hosts, `${host}.key`);
  const settings = [
    `User "${user.replaceAll("\\", "\\\\")}"`,
    "HostKeyAlias labq",
    `UserKnownHostsFile "${escaped(known)}"`,
  ];
  replace(known, `labq ${hostKey}\n`);
  replace(path.join(hosts, `${host}.conf`), `Host ${host}\n${settings.map((line) => `  ${line}\n`).join("")}`);
}

/** An editor starts several connections at once, and each writes these files while the others read them. */
function replace(file: string, text: string): void {
  fs.writeFileSync(`${file}.${process.pid}`, text, { mode: 0o600 });
  fs.renameSync(`${file}.${process.pid}`, file);
}

function keyFileOf(dir: string): string {
  return path.join(dir, "key");
}

function escaped(text: string): string {
  if (/["\n]/.test(text))
    throw new SetupError(`ssh's configuration cannot hold ${text}, which has a double quote or a line break`);
  return text.replaceAll("%", "%%");
}
