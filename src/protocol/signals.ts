import * as z from "zod";

/** Those that Linux and macOS both have. Their numbers differ, so signals travel by name. */
export const SIGNALS = [
  ...(["HUP", "INT", "QUIT", "ABRT", "KILL", "USR1", "USR2", "PIPE", "ALRM", "TERM", "CHLD"] as const),
  ...(["CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ", "WINCH"] as const),
];
export const signalName = z.enum(SIGNALS);
export type SignalName = z.infer<typeof signalName>;

/** `command` is the job's own first process. `steps` are the tasks of its steps, without their children. */
export const signalTarget = z.enum(["command", "steps", "all"]);
export type SignalTarget = z.infer<typeof signalTarget>;

/** In the hello of an agent that obeys the `signal` frame. */
export const SIGNALS_FEATURE = "signals";

/** People write `usr1` and `SIGUSR1` for USR1. */
export function plainSignalOf(text: string): string {
  return text.trim().toUpperCase().replace(/^SIG/, "");
}
