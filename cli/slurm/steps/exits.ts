// srun's lines about tasks that failed.

import type { TaskExit } from "../../../src/protocol/step.ts";
import { complain } from "../messages.ts";

/** Tasks often fail together, and then share a line. */
const GATHER_MS = 100;
const WORDS_OF_SIGNAL: Record<string, string> = {
  SIGHUP: "Hangup",
  SIGINT: "Interrupt",
  SIGQUIT: "Quit",
  SIGILL: "Illegal instruction",
  SIGABRT: "Aborted",
  SIGBUS: "Bus error",
  SIGFPE: "Floating point exception",
  SIGKILL: "Killed",
  SIGUSR1: "User defined signal 1",
  SIGSEGV: "Segmentation fault",
  SIGUSR2: "User defined signal 2",
  SIGPIPE: "Broken pipe",
  SIGALRM: "Alarm clock",
  SIGTERM: "Terminated",
};

export class ExitReport {
  #failed: (TaskExit & { host: string })[] = [];
  #timer: NodeJS.Timeout | undefined;

  add(exit: TaskExit, host: string): void {
    if (exit.code === 0) return;
    this.#failed.push({ ...exit, host });
    this.#timer ??= setTimeout(() => this.flush(), GATHER_MS);
  }

  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const groups = Map.groupBy(this.#failed.splice(0), ({ host, code, signal }) => `${host} ${code} ${signal}`);
    for (const group of groups.values()) {
      const { host, code, signal } = group[0] as (typeof group)[number];
      const how = signal ? (WORDS_OF_SIGNAL[signal] ?? signal) : `Exited with exit code ${code}`;
      complain("srun", `error: ${host}: ${describeTasks(group.map(({ id }) => id))}: ${how}`);
    }
  }
}

/** Such as "tasks 0-2,5". */
function describeTasks(ids: number[]): string {
  const sorted = ids.toSorted((a, b) => a - b);
  const parts = sorted.map((id, index) => {
    const [follows, isFollowed] = [sorted[index - 1] === id - 1, sorted[index + 1] === id + 1];
    return follows ? (isFollowed ? "" : `-${id}`) : `,${id}`;
  });
  return `task${ids.length > 1 ? "s" : ""} ${parts.join("").slice(1)}`;
}
