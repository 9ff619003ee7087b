// The processes that an attempt's visits have started. They are kept apart from the job's own, so that they neither
// keep the job alive nor take part in its orderly stop. supervisor.sh stops them as it would a small attempt.

import fs from "node:fs";
import path from "node:path";
import { removeIfEmpty, writeWhole } from "../../src/node/files.ts";
import { assignments } from "./shell-text.ts";
import type { ShellPool } from "./shells.ts";
import type { Terms } from "./supervisor.ts";

const MARKER_PREFIX = "visit.";
const GRACE_CENTISECONDS = 100;

/** The attempt's own LABQ_RUN, from that or from a visit's. */
export function runOf(marker: string): string {
  return marker.startsWith(MARKER_PREFIX) ? (marker.split(".")[1] ?? "") : marker;
}

export class Visitors {
  readonly dir: string;
  /** Inside the job's cgroup, so that its memory limit covers both. */
  readonly cgroup: string | null;
  readonly #run: string;
  readonly #shells: ShellPool;
  #whyStopped: string | undefined;

  constructor({ run, cgroup }: Terms, attemptDir: string, shells: ShellPool) {
    this.dir = path.join(attemptDir, "visits");
    this.cgroup = cgroup && path.join(cgroup, "visits");
    this.#run = run;
    this.#shells = shells;
  }

  get haveCome(): boolean {
    return fs.existsSync(path.join(this.dir, "launch.sh"));
  }

  /** Why they were last stopped, unless another has come since. */
  get whyStopped(): string | undefined {
    return fs.existsSync(path.join(this.dir, "cause.ended")) ? "the job has ended" : this.#whyStopped;
  }

  /** A visit's LABQ_RUN. */
  markerOf(id: string): string {
    return `${MARKER_PREFIX}${this.#run}.${id}`;
  }

  /** Call before each visit starts. */
  admit(): void {
    this.#whyStopped = undefined;
    if (this.haveCome) return;
    if (this.cgroup) fs.mkdirSync(this.cgroup, { recursive: true });
    fs.mkdirSync(this.dir, { recursive: true, mode: 0o700 });
    // The script looks for markers that begin with `run`.
    const terms = { run: this.markerOf(""), cgroup: this.cgroup ?? "", setsid: "", grace_cs: `${GRACE_CENTISECONDS}` };
    writeWhole(path.join(this.dir, "launch.sh"), `${assignments(terms)}\n`);
  }

  /** Leaves the job running. */
  stop(why: string): void {
    this.#whyStopped = why;
    this.#shells.stop(this.#shells.script, this.dir, "failure").catch(() => {});
  }

  /** Call once the attempt's processes have gone. */
  removeCgroup(): void {
    if (this.cgroup && this.haveCome) removeIfEmpty(this.cgroup);
  }
}
