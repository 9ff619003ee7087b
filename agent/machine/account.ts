// Running jobs as another Unix user than the agent's.
import { execFile } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { promisify } from "node:util";
import { SetupError } from "../../src/node/setup-error.ts";
import { messageOf } from "../../src/protocol/format.ts";
import type { Order } from "../../src/protocol/frames.ts";
import type { StateDir } from "./state-dir.ts";
import { WorkerFault } from "./worker-fault.ts";

export const AS_OWNER = "owner";
const SETPRIV = ["/usr/bin/setpriv", "/bin/setpriv"].find((file) => fs.existsSync(file));

export interface Account {
  name: string;
  uid: number;
  gid: number;
  home: string;
  /** Absent for an attempt that 0.1.0 started. */
  shell?: string;
}

export function isRoot(): boolean {
  return process.getuid?.() === 0;
}

/** Checks `--run-as` before any job depends on it, and lets other users reach their folders. */
export async function prepareForAccounts(
  state: StateDir,
  runAs: string | undefined,
  note: (message: string) => void,
): Promise<void> {
  if (runAs === undefined) {
    if (isRoot())
      note(
        "warning: every job will run as root; give --run-as USER or --run-as owner, or run the agent as another user",
      );
    return;
  }
  if (!isRoot()) throw new SetupError("--run-as needs the agent to run as root");
  if (!SETPRIV) throw new SetupError("--run-as needs setpriv, from Linux's util-linux");
  if (runAs !== AS_OWNER)
    await findAccount(runAs).catch((error) => Promise.reject(new SetupError(`--run-as: ${messageOf(error)}`)));
  for (let dir = path.dirname(state.path); dir !== "/"; dir = path.dirname(dir)) {
    if (!(fs.statSync(dir).mode & 0o001))
      throw new SetupError(`--run-as: other users cannot enter ${dir}; put --state elsewhere, such as under /var/lib`);
  }
  fs.chmodSync(state.path, 0o711);
}

/** Undefined without `--run-as`. An account that cannot be found is an error, so that no job runs as root by mistake. */
export async function accountFor(
  runAs: string | undefined,
  { owner, unixUser }: Pick<Order, "owner" | "unixUser">,
): Promise<Account | undefined> {
  if (runAs !== AS_OWNER) return runAs === undefined ? undefined : findAccount(runAs);
  if (unixUser === undefined) {
    throw new Error(
      `it runs jobs as their owners, and no Unix account is recorded for ${owner}; an admin can run "labq user set ${owner} --unix-user ACCOUNT"`,
    );
  }
  return findAccount(unixUser);
}

/** The user that all jobs run as. `account` is absent for the agent's own user, and both are with `--run-as owner`. */
export interface CommonUser {
  account?: Account;
  home?: string;
}

export async function commonUser(runAs: string | undefined): Promise<CommonUser> {
  if (runAs === undefined) return { home: os.homedir() };
  const account = runAs === AS_OWNER ? undefined : await findAccount(runAs);
  return { account, home: account?.home };
}

/** `getent` also knows the accounts that come from LDAP. */
export async function findAccount(wanted: string): Promise<Account> {
  // Through `env`, because Node waits while its child searches PATH, which may name a dead mount.
  const { stdout } = await promisify(execFile)("/usr/bin/env", ["getent", "passwd", "--", wanted], {
    timeout: 10_000,
  }).catch(({ killed }: { killed?: boolean }) => {
    if (killed) throw new WorkerFault(`looking up the Unix account ${wanted} got no answer`);
    return { stdout: "" };
  });
  const [name, , uid, gid, , home = "/", shell] = stdout.trim().split(":");
  if (!name || !uid || !gid) throw new Error(`there is no Unix account ${wanted}`);
  if (Number(uid) === 0) throw new Error(`the account ${wanted} is root`);
  return { name, uid: Number(uid), gid: Number(gid), home, shell };
}

export function dropPrivilegesTo({ uid, gid }: Account): string[] {
  return [SETPRIV ?? "setpriv", `--reuid=${uid}`, `--regid=${gid}`, "--init-groups", "--"];
}

export function allowsLogin(shell: string): boolean {
  return !/\/(nologin|false)$/.test(shell);
}

export function accountVariables({ name, home, uid, shell }: Account): Record<string, string> {
  // This exists only while the user is logged in or lingers. Rootless Podman fails if it is named and absent.
  const runtimeDir = `/run/user/${uid}`;
  return {
    USER: name,
    LOGNAME: name,
    HOME: home,
    ...(shell && allowsLogin(shell) && { SHELL: shell }),
    ...(fs.existsSync(runtimeDir) && { XDG_RUNTIME_DIR: runtimeDir }),
  };
}
