// OpenSSH's server for one connection, on a visit's streams. It runs as the job's user and outside any container,
// since few images have it. Each of its sessions then enters the job as a visit does.

import { createHash, createPublicKey, generateKeyPairSync } from "node:crypto";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { LOGIN_SHELL } from "../../src/node/login-shell.ts";
import { allowsLogin, isRoot } from "../machine/account.ts";
import { launchIn } from "../prepare/launch.ts";
import type { LaunchContext } from "../prepare/launch-context.ts";
import { enterScriptOf, type Launch } from "../process/job-script.ts";
import { findProgram } from "../process/programs.ts";
import { quote, words } from "../process/shell-text.ts";

const SSHD_DIRS = "/usr/sbin:/usr/bin:/usr/local/sbin:/run/current-system/sw/bin";
const SFTP_DIRS = "/usr/lib/openssh:/usr/libexec/openssh:/usr/lib/ssh:/usr/libexec/ssh:/usr/libexec:/usr/local/libexec";
/** What sshd sets for a session. The job has at most the agent's own, which mean nothing here. */
const OF_THE_SESSION = /^(TERM|DISPLAY|SSH_.*)$/;
const SFTP = "labq-sftp";

/** Runs the command line $1 as a shell would, or else the arguments after it. */
const RUN_LINE = `line=$1; shift; [ -n "$line" ] || exec "$@"
if command -v bash >/dev/null; then exec bash --norc -c "$line"; else exec sh -c "$line"; fi`;

/** Prints the name to log in with and the public host key, a line each. */
export function launchKeyPrinter(context: LaunchContext, dir: string): Launch {
  const { hostKey } = setUp(context, dir);
  return onHost(context, ["printf", "%s\\n", userOf(context).name, publicKeyOf(fs.readFileSync(hostKey, "utf8"))]);
}

export function launchSshd(context: LaunchContext, dir: string, publicKey: string): Launch {
  const { sshd, hostKey, session } = setUp(context, dir);
  const authorized = path.join(dir, `${createHash("sha256").update(publicKey).digest("hex")}.pub`);
  writeOnce(authorized, context, () => `${publicKey}\n`);
  const settings = [
    `HostKey "${hostKey}"`,
    `AuthorizedKeysFile "${authorized.replaceAll("%", "%%")}"`,
    `ForceCommand exec /bin/sh ${quote(session)}`,
    `Subsystem sftp ${SFTP}`,
    ...["AuthenticationMethods publickey", "StrictModes no", "UsePAM no", "PermitUserRC no", "PrintMotd no"],
  ];
  // As root it refuses to start without this folder, which only the system's own sshd service makes.
  if (!context.account && isRoot() && process.platform === "linux") fs.mkdirSync("/run/sshd", { recursive: true });
  return onHost(context, [sshd, "-ie", "-f", "/dev/null", ...settings.flatMap((setting) => ["-o", setting])]);
}

/** The folder is the agent's, so the job's user can read the files in it and cannot replace them. */
function setUp(context: LaunchContext, dir: string): { sshd: string; hostKey: string; session: string } {
  const sshd = findProgram("sshd", SSHD_DIRS);
  if (!sshd)
    throw new Error("its worker has no sshd; an admin can install the package openssh-server, which need not run");
  const { name, shell } = userOf(context);
  if (shell && !allowsLogin(shell))
    throw new Error(
      `sshd admits no account whose shell is ${shell}; an admin can run "chsh -s /bin/sh ${name}" on the worker`,
    );
  const [hostKey, session] = [path.join(dir, "host-key"), path.join(dir, "session.sh")];
  fs.mkdirSync(dir, { recursive: true });
  fs.chmodSync(dir, 0o711);
  writeOnce(hostKey, context, () => {
    const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
    return `${privateKey.export({ type: "sec1", format: "pem" })}`;
  });
  writeOnce(session, context, () => sessionScriptOf(context));
  return { sshd, hostKey, session };
}

function writeOnce(file: string, { account }: LaunchContext, text: () => string): void {
  if (fs.existsSync(file)) return;
  fs.writeFileSync(`${file}.new`, text(), { mode: 0o600 });
  if (account) fs.chownSync(`${file}.new`, account.uid, account.gid);
  fs.renameSync(`${file}.new`, file);
}

/** sshd has made each session a leader already, with a terminal if the client asked for one. */
function sessionScriptOf(context: LaunchContext): string {
  const enter = (input: Launch["input"]) => {
    const launch = launchIn(context, ["/bin/sh", "-c", RUN_LINE, "sh"], { input, isVisit: true });
    const env = Object.fromEntries(Object.entries(launch.env).filter(([name]) => !OF_THE_SESSION.test(name)));
    return enterScriptOf({ ...launch, env, input: "terminal" });
  };
  const sftp = findProgram("sftp-server", SFTP_DIRS) ?? "sftp-server";
  return `case $SSH_ORIGINAL_COMMAND in ${SFTP}*) cd ${quote(context.workDir)} && exec ${quote(sftp)}; exit ;; esac
if [ -t 0 ]; then ${enter("terminal")} else ${enter("pipe")} fi || exit 126
exec "$@" "$SSH_ORIGINAL_COMMAND" ${words(LOGIN_SHELL)}
`;
}

/** Without the job's variables, since a conda environment's libraries could break sshd. */
function onHost({ account, env }: LaunchContext, argv: string[]): Launch {
  const context = { account, workDir: "/", env: { LABQ_RUN: env.LABQ_RUN ?? "" }, cgroup: null };
  return launchIn(context, argv, { input: "pipe" });
}

function userOf({ account }: LaunchContext): { name: string; shell?: string | null } {
  if (account) return account;
  const { username, shell } = os.userInfo();
  return { name: username, shell };
}

/** In OpenSSH's format, which Node does not write (RFC 5656). */
function publicKeyOf(privateKey: string): string {
  const type = "ecdsa-sha2-nistp256";
  const point = createPublicKey(privateKey).export({ type: "spki", format: "der" }).subarray(-65);
  const fields = [Buffer.from(type), Buffer.from("nistp256"), point];
  return `${type} ${Buffer.concat(fields.flatMap((field) => [Buffer.of(0, 0, 0, field.length), field])).toString("base64")}`;
}
