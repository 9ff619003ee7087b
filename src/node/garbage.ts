// V8 lets about 64 MB of dead buffers pile up, and then collects the whole heap. While gigabytes stream by, that takes
// half of the CPU time and doubles the memory. Collecting only the young objects, and sooner, costs far less.

import { MIB } from "../protocol/limits.ts";

const COLLECT_AFTER_BYTES = 4 * MIB;

let bytesSinceCollection = 0;
let collect: ((options: { type: "minor" }) => void) | undefined;

/** Call with the size of each buffer that passes through. */
export function countGarbage(bytes: number): void {
  bytesSinceCollection += bytes;
  if (bytesSinceCollection < COLLECT_AFTER_BYTES) return;
  bytesSinceCollection = 0;
  if (!collect) {
    process.getBuiltinModule("node:v8").setFlagsFromString("--expose-gc");
    collect = process.getBuiltinModule("node:vm").runInNewContext("gc");
  }
  collect?.({ type: "minor" });
}
