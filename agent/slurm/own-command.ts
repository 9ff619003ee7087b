import fs from "node:fs";

/** The words that run this agent's own labq. */
export function labqCommand(): string[] {
  return [process.execPath, fs.realpathSync(process.argv[1] ?? "")];
}
