// Hands this terminal over to a program in a job, and takes it back.

import { spawnSync } from "node:child_process";
import { Transform } from "node:stream";
import type { Terminal } from "../../src/protocol/visit.ts";

/** Undoes what a full-screen program leaves on if it is cut off: its screen, colours, keys, mouse and hidden cursor. */
const RESET_MODES = "\x1b[?1047l\x1b[m\x1b[?1l\x1b>\x1b[?1000;1002;1003;1004;1006;2004l\x1b[?25h";

export function hasTerminal(): boolean {
  return Boolean(process.stdin.isTTY && process.stdout.isTTY);
}

export function sizeOfTerminal(): Omit<Terminal, "type"> {
  return { rows: process.stdout.rows || 24, columns: process.stdout.columns || 80 };
}

export function describeTerminal(): Terminal {
  return { type: /^[\w.+-]{1,64}$/.exec(process.env.TERM ?? "")?.[0] ?? "xterm", ...sizeOfTerminal() };
}

/** What has been typed so far stays to be read. */
export function enterRawMode(): void {
  process.stdin.setRawMode(true);
  // Node's raw mode still turns a line feed into a new line, and full-screen programs use it to move down.
  spawnSync("stty", ["-opost"], { stdio: [0, "ignore", "ignore"] });
}

export function leaveRawMode(wasCutOff: boolean): void {
  if (!process.stdin.isRaw) return;
  process.stdin.on("error", () => {}).setRawMode(false);
  if (wasCutOff) process.stdout.write(`${RESET_MODES}\n`);
}

/** Passes keys on, except for `~.` at the start of a line, which leaves as in ssh. There, `~~` is one tilde. */
export function watchForEscape(onEscape: () => void): Transform {
  let state: "lineStart" | "tilde" | "inLine" = "lineStart";
  return new Transform({
    transform(keys: Buffer, _, done) {
      let passed = "";
      for (const key of keys.toString("latin1")) {
        if (state === "tilde" && key === ".") return done(void onEscape());
        if (state === "lineStart" && key === "~") {
          state = "tilde";
          continue;
        }
        passed += state === "tilde" && key !== "~" ? `~${key}` : key;
        state = key === "\r" || key === "\n" ? "lineStart" : "inLine";
      }
      done(null, Buffer.from(passed, "latin1"));
    },
  });
}
