import { useEffect, useState } from "preact/hooks";
import { Backoff, sleep } from "../../../../src/client/backoff.ts";
import { isTransient } from "../../../../src/client/errors.ts";
import { followLog, type LogAddress, readLogPages } from "../../../../src/client/logs.ts";
import { messageOf } from "../../../../src/protocol/format.ts";
import type { FileState } from "../../../../src/protocol/job.ts";
import { useSession } from "../../../session.ts";
import { browserTransport } from "../../../transport.ts";
import { LogLines } from "./lines.ts";

/** Each request for more of a live log is a billed message, and a progress bar would otherwise make dozens a second. */
const CHUNK_GAP_MS = 200;
const LARGE_CHUNK_BYTES = 64 * 1024;

interface Reading {
  lines: LogLines;
  /** All that can be had for now has been read. */
  isOver?: true;
  problem?: string;
  tryAgain(): void;
}

/** Reads on from where it stopped: after a failure, and whenever the log's state changes. */
export function useLog(address: LogAddress, state: FileState, isAway: boolean): Reading {
  const session = useSession();
  const [lines] = useState(() => new LogLines());
  const [progress, setProgress] = useState<Pick<Reading, "isOver" | "problem">>({});
  const [tries, setTries] = useState(0);
  useEffect(() => {
    const controller = new AbortController();
    const { signal } = controller;
    const client = session.client.with({ transport: browserTransport(signal) });
    const report = (next: typeof progress) => signal.aborted || setProgress(next);
    const read = async () => {
      // While its worker is away, following would only ask R2 again and again. The feed says when the worker is back.
      const chunks =
        state === "pending" && !isAway
          ? followLog(client, address, (problem) => report({ problem }), lines.bytes)
          : readLogPages(client, address, lines.bytes);
      for await (const chunk of chunks) {
        if (signal.aborted) return;
        lines.append(chunk);
        report({});
        if (chunk.settled.length < LARGE_CHUNK_BYTES) await sleep(CHUNK_GAP_MS);
      }
    };
    const persist = async () => {
      for (const backoff = new Backoff(); !signal.aborted; ) {
        try {
          await read();
          return report({ isOver: true });
        } catch (error) {
          report({ problem: messageOf(error) });
          if (!isTransient(error)) return;
          await sleep(error.retryAfterMs + backoff.nextMs());
        }
      }
    };
    report({});
    void persist();
    return () => controller.abort();
  }, [state, isAway, tries]);
  return { lines, ...progress, tryAgain: () => setTries(tries + 1) };
}
