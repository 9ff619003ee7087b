// Frames that a sound agent could send.
import { BadMessage, decodeAgentFrames, encodeFrames } from "../../src/protocol/frames.ts";

export const USAGE = {
  peakVramMiB: 5,
  meanVramMiB: 5,
  peakUtilizationPercent: 5,
  meanUtilizationPercent: 5,
  series: [[1, 5, 5]],
  warnings: [{ code: "gpu_idle", message: "idle" }],
};

export const METRICS = { values: { loss: 0.5, note: "x" }, skippedLines: 1, warnings: ["full"] };

export function helloOf(name) {
  const card = {
    id: "0",
    backend: "nvidia",
    model: "test",
    memoryMiB: 8192,
    usableMiB: 8192,
    sizeGb: 8,
    foreignMiB: 0,
  };
  const machine = { cpus: 4, memoryMiB: 8192, slots: { batch: 4 }, address: "127.0.0.1", hasSharedDir: false };
  return {
    type: "hello",
    journalId: name,
    bootId: "boot",
    version: "test",
    inventory: { ...machine, labels: { name } },
    condition: { declining: null, gpuFault: null, lacks: ["path:/a"], cards: [card] },
    attempts: [],
  };
}

export const exitOf = (ref, exit) => ({ type: "exited", seq: 1, ref, exit: { exitCode: 1, failure: null, ...exit } });

/** One of each type, about an attempt and an offer. */
export function framesOf(name, ref, nonce) {
  const reading = { id: "0", usedMiB: 1, utilizationPercent: 1, temperatureCelsius: 1, powerWatts: 1, byHand: [] };
  return [
    { ...helloOf(name), attempts: [{ ref, hasExited: false }] },
    { type: "accept", nonce, masterPort: 1 },
    { type: "decline", seq: 1, nonce, message: "no" },
    { type: "readings", requestId: nonce, cards: [reading] },
    { type: "condition", seq: 2, condition: helloOf(name).condition },
    { type: "started", seq: 1, ref },
    { type: "usage", seq: 1, ref, usage: USAGE, metrics: METRICS },
    { type: "metrics", ref, metrics: METRICS },
    exitOf(ref, { failure: { code: "start_failed", message: "no" }, log: "eA==", usage: USAGE, metrics: METRICS }),
    { type: "logStored", seq: 1, ref },
    { type: "outputsStored", seq: 1, ref, isPartial: true },
  ];
}

export function isTaken(frame) {
  try {
    decodeAgentFrames(encodeFrames([frame]));
    return true;
  } catch (error) {
    if (error instanceof BadMessage) return false;
    throw error;
  }
}

/** The frame of the largest size, up to 1023, that the scheduler takes. */
export function largest(frameOfSize) {
  let size = 0;
  for (let step = 512; step >= 1; step /= 2) if (isTaken(frameOfSize(size + step))) size += step;
  return frameOfSize(size);
}
