// A shell inside a job, as `labq shell` opens one, on an xterm.js terminal.

import type { Terminal } from "@xterm/xterm";
import type { Client } from "../../../../src/client/client.ts";
import { hasStatus, RequestError } from "../../../../src/client/errors.ts";
import type { SocketListener } from "../../../../src/client/transport.ts";
import { Visit } from "../../../../src/client/visit.ts";
import { Keyboard } from "./keyboard.ts";

export interface ShellAddress {
  id: number;
  attempt: number;
  rank: number;
}

export function visitShell(
  client: Client,
  address: ShellAddress,
  terminal: Terminal,
  onStatus: (status: string) => void,
): Visit {
  const keyboard = new Keyboard();
  const visit = new Visit(client, {
    // `randomUUID` is missing from a page that is served over plain HTTP.
    id: crypto.getRandomValues(new Uint32Array(4)).join("-"),
    jobId: address.id,
    rank: address.rank,
    kind: "shell",
    request: { terminal: { type: "xterm-256color", rows: terminal.rows, columns: terminal.cols } },
    stdin: keyboard,
    // It acknowledges bytes once it has drawn them, so a flood waits in the job and not in the page.
    stdout: terminal,
    stderr: terminal,
    connect: (isResumed, listener) => connect(client, address, isResumed, listener),
    outlivesRestart: () => true,
    onConnected: () => onStatus("Connected"),
    onOutage: (message) => onStatus(`Reconnecting: ${message}`),
  });
  terminal.onData((text) => keyboard.type(new TextEncoder().encode(text)));
  terminal.onBinary((text) => keyboard.type(Uint8Array.from(text, (byte) => byte.charCodeAt(0))));
  terminal.onResize(({ rows, cols }) => visit.instruct({ type: "resize", rows, columns: cols }));
  return visit;
}

/** A browser hides why a socket was refused, so the job says whether to try again. */
async function connect(
  client: Client,
  { id, attempt, rank }: ShellAddress,
  isResumed: boolean,
  listener: SocketListener,
): Promise<void> {
  try {
    await client.connect(
      "enterJob",
      { params: { id }, query: { kind: "shell", rank, resume: `${isResumed}` } },
      listener,
    );
  } catch (error) {
    if (!hasStatus(error, 409)) throw error;
    const job = await client.call("getJob", { params: { id } });
    const placement = job.attempt === attempt ? job.placements[rank] : undefined;
    if (placement?.state !== "running" && placement?.state !== "unreachable")
      throw new RequestError(409, "conflict", `attempt ${attempt} of job ${id} has stopped`);
    const message =
      isResumed || placement.state === "unreachable"
        ? `${placement.worker} is out of contact`
        : `${placement.worker} did not let the page in; "labq shell ${id}" says why`;
    throw new RequestError(503, "unavailable", message);
  }
}
