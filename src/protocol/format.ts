// How quantities read in reasons and in the terminal.
import { KIB, MIB, MIB_PER_GB } from "./limits.ts";

export function formatNumber(value: number, decimals = 2): string {
  return `${Number(value.toFixed(decimals))}`;
}

export function plural(count: number, noun: string): string {
  return `${formatNumber(count, 3)} ${noun}${count === 1 ? "" : "s"}`;
}

export function formatMemory(mebibytes: number): string {
  return mebibytes < MIB_PER_GB ? `${Math.round(mebibytes)} MB` : `${formatNumber(mebibytes / MIB_PER_GB)} GB`;
}

export function formatBytes(bytes: number): string {
  if (bytes < KIB) return `${bytes} B`;
  return bytes < MIB ? `${formatNumber(bytes / KIB, 1)} KB` : formatMemory(bytes / MIB);
}

/** The two largest units, as in `3d4h` or `5m30s`. */
export function formatDuration(seconds: number): string {
  if (seconds < 60) return `${formatNumber(seconds, seconds < 10 ? 1 : 0)}s`;
  const whole = Math.round(seconds);
  const parts = [
    [Math.floor(whole / 86_400), "d"],
    [Math.floor(whole / 3600) % 24, "h"],
    [Math.floor(whole / 60) % 60, "m"],
    [whole % 60, "s"],
  ] as const;
  const first = parts.findIndex(([count]) => count > 0);
  return parts
    .slice(first, first + 2)
    .filter(([count]) => count > 0)
    .map((part) => part.join(""))
    .join("");
}

export function formatList(items: string[], shownMax = 3): string {
  const shown = items.slice(0, shownMax).join(", ");
  return items.length > shownMax ? `${shown} and ${items.length - shownMax} more` : shown;
}

/** As it would be typed in a shell. */
export function formatCommand(command: string | string[]): string {
  if (typeof command === "string") return command;
  return command.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
}

export function isoTime(timeMs: number): string {
  return new Date(timeMs).toISOString();
}

/** To the second, in UTC. */
export function formatTime(timeMs: number): string {
  return `${isoTime(timeMs).slice(0, 19)}Z`;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function formatCommit({ commit, isDirty }: { commit: string; isDirty: boolean }): string {
  return `${commit.slice(0, 12)}${isDirty ? ", with uncommitted changes" : ""}`;
}
