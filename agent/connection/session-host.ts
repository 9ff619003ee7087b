import type { AttemptRef, FrameOf, Order } from "../../src/protocol/frames.ts";
import type { MetricsSummary } from "../../src/protocol/metrics.ts";
import type { CardReading, Condition } from "../../src/protocol/worker.ts";

/** What an offered job needs and the machine does not have. */
export interface Lack {
  need: string;
  /** False if the condition's list of lacks has no room for it. */
  isListed: boolean;
}

/** What a session needs of the machine. The agent and the simulation each provide it. */
export interface SessionHost {
  /** A clock that never steps, and that runs on through suspend. */
  nowMs(): number;
  /** Runs the work after the events that are already queued, as setImmediate does. */
  defer(work: () => void): void;
  identity(): Pick<FrameOf<"hello">, "journalId" | "bootId" | "version" | "features" | "inventory">;
  condition(): Condition;
  readings(): CardReading[];
  /** Every attempt in the journal. */
  attempts(): { ref: AttemptRef; hasExited: boolean; leaseSeconds: number | null }[];
  has(ref: AttemptRef): boolean;
  findMasterPort(then: (port: number | undefined) => void): void;
  /** Journals the attempt before it returns. Its lease counts from `contactMs`. */
  start(order: Order, contactMs: number): void;
  stop(ref: AttemptRef): void;
  renewLeases(contactMs: number): void;
  serveLog(ref: AttemptRef, ticket: string): void;
  /** Simulated workers leave these out. */
  checkNeeds?(needs: string[], then: (lack: Lack | undefined) => void): void;
  /** As `checkNeeds`, but a lack is not remembered. */
  findLack?(needs: string[], then: (lack: string | undefined) => void): void;
  signal?(frame: FrameOf<"signal">): void;
  extend?(ref: AttemptRef, timeLimitSeconds: number): void;
  findMetrics?(ref: AttemptRef, then: (metrics: MetricsSummary | undefined) => void): void;
  serveMetrics?(ref: AttemptRef, ticket: string): void;
  serveTunnel?(frame: FrameOf<"serveTunnel">): void;
  serveVisit?(frame: FrameOf<"serveVisit">): void;
  serveCheckpoints?(frame: FrameOf<"serveCheckpoints">): void;
  onWelcome(): void;
}
