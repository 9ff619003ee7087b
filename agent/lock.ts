import fs from "node:fs";
import path from "node:path";
import { hasCode } from "./files.ts";
import { BOOT_ID, isRunning, statOf } from "./process/identity.ts";
import { SetupError } from "./setup-error.ts";

/**
 * Takes a folder for as long as this process lives. Locks are numbered and never reused,
 * so two processes that both find a dead one's lock cannot both win.
 */
export function lockFolder(dir: string): void {
  const locks = fs.readdirSync(dir).filter((name) => /^lock\.\d+$/.test(name));
  const last = Math.max(0, ...locks.map((name) => Number(name.slice("lock.".length))));
  const fileOf = (number: number) => path.join(dir, `lock.${number}`);
  const [bootId, holder = ""] = last > 0 ? fs.readlinkSync(fileOf(last)).split(" ") : [];
  const refusal = (who: string) =>
    new SetupError(`another labq${who} is using ${dir}; stop it, or give this one its own --state`);
  if (bootId === BOOT_ID && isRunning(holder)) throw refusal(` (pid ${Number.parseInt(holder, 10)})`);
  try {
    // A link is made together with its text, so nobody reads a half-written lock.
    fs.symlinkSync(`${BOOT_ID} ${statOf(process.pid)?.identity}`, fileOf(last + 1));
  } catch (error) {
    throw hasCode(error, "EEXIST") ? refusal("") : error;
  }
  for (const name of locks) fs.rmSync(path.join(dir, name), { force: true });
}
