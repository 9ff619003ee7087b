// Keeps V8's garbage small while a process moves much data.

import { MIB } from "../protocol/limits.ts";

const COLLECT_AFTER_BYTES = 4 * MIB;

let bytesSinceCollection = 0;
let collect: ((options: { type: "minor" }) => void) | undefined;

/**
 * Call with the size of each buffer that passes through. V8 lets about 64 MB of dead buffers pile up, and then collects
 * the whole heap, which takes half of a copy's CPU time. Collecting only the young objects, and sooner, costs far less.
 */
export function countGarbage(bytes: number): void {
  bytesSinceCollection += bytes;
  if (bytesSinceCollection < COLLECT_AFTER_BYTES) return;
  bytesSinceCollection = 0;
  if (!collect) {
    setFlag("--expose-gc");
    collect = process.getBuiltinModule("node:vm").runInNewContext("gc");
  }
  collect?.({ type: "minor" });
}

/**
 * Left to itself, V8 lets garbage grow to several times what is in use, which for a million files is hundreds of MB.
 * This holds for the rest of the process.
 */
export function limitHeapGrowth(): void {
  setFlag("--heap-growing-percent=40");
  setFlag("--semi-space-growth-factor=1");
}

function setFlag(flag: string): void {
  process.getBuiltinModule("node:v8").setFlagsFromString(flag);
}
