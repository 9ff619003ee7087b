import type { Card } from "../../src/protocol/worker.ts";

export interface GpuProcess {
  pid: number;
  /** `mixed` both draws and computes, as browsers and remote desktops do. */
  kind: "compute" | "graphics" | "mixed";
  /** Null where the driver does not say, as under WSL2. */
  usedMiB: number | null;
}

/** One card at one moment, as its vendor's tool reports it. Null is what the tool does not know. */
export interface Device {
  card: Card;
  /** The physical card: its own id, or for a slice its parent's. */
  boardId: string;
  /** What a visible-devices variable may call it, besides its id. */
  index: number;
  usedMiB: number | null;
  utilizationPercent: number | null;
  temperatureCelsius: number | null;
  powerWatts: number | null;
  processes: GpuProcess[];
}

export const UNMEASURED = {
  usedMiB: null,
  utilizationPercent: null,
  temperatureCelsius: null,
  powerWatts: null,
  processes: [],
};

/** One vendor's cards. `read` throws, in plain words, when they cannot be read. */
export interface Source {
  read(): Promise<Device[]>;
  /** Its cards never change and it has nothing to measure. */
  isStatic?: boolean;
}

/** "1005 MiB" is 1005, and "N/A" is null. */
export function amountIn(text: unknown): number | null {
  const amount = Number.parseFloat(`${text}`);
  return Number.isFinite(amount) && amount >= 0 ? amount : null;
}
