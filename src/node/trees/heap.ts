import { setFlagsFromString } from "node:v8";

/**
 * Left to itself, V8 lets garbage grow to several times what is in use, which for a million files is hundreds of MB.
 * This holds for the rest of the process.
 */
export function limitHeapGrowth(): void {
  setFlagsFromString("--heap-growing-percent=40");
  setFlagsFromString("--semi-space-growth-factor=1");
}
