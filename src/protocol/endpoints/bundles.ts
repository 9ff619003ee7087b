import type { Endpoint } from "./common.ts";

export const bundleEndpoints = {} as const satisfies Record<string, Endpoint>;
