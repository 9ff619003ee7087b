import type net from "node:net";

/** A process left in the background can hold the output open for ever, so after the exit this much silence ends it. */
const QUIET_MS = 1000;

/** Resolves when the output of a process that has exited has been read. */
export function drain(output: net.Socket): Promise<void> {
  return new Promise((resolve) => {
    let seenBytes = output.bytesRead;
    const watch = setInterval(() => {
      if (!output.isPaused() && output.bytesRead === seenBytes) output.destroy();
      seenBytes = output.isPaused() ? -1 : output.bytesRead;
    }, QUIET_MS);
    const finish = () => resolve(clearInterval(watch));
    if (output.closed) finish();
    else output.on("close", finish);
  });
}
