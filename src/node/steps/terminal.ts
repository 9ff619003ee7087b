// Gives a task a terminal, through `script`.

import type { Terminal } from "../../protocol/visit.ts";
import { runSystemTool } from "../system-tool.ts";
import type { Variables } from "./variables.ts";

const quote = (text: string) => `'${text.replaceAll("'", `'\\''`)}'`;

/** The command writes its terminal's name to descriptor 3. */
export function onTerminal(argv: string[], env: Variables, { type, rows, columns }: Terminal) {
  // `script` runs its command with $SHELL, and Debian's sh would drop exported bash functions.
  const restored = Object.entries(env).filter(([name]) => name === "SHELL" || /\W/.test(name));
  const words = ["/usr/bin/env", ...restored.map((pair) => pair.join("=")), ...argv].map(quote).join(" ");
  const script = `tty >&3; stty rows ${rows} columns ${columns}; exec ${words} 3>&-`;
  const command = process.platform === "linux" ? ["-qec", script, "/dev/null"] : ["-q", "/dev/null", "/bin/sh", "-c", script];
  return { argv: ["/usr/bin/script", ...command], env: { ...env, SHELL: "/bin/sh", TERM: type } };
}

export async function resizeTerminal(tty: string, { rows, columns }: Omit<Terminal, "type">): Promise<void> {
  const flag = process.platform === "linux" ? "-F" : "-f";
  await runSystemTool(["stty", flag, tty, "rows", `${rows}`, "columns", `${columns}`]).catch(() => {});
}
