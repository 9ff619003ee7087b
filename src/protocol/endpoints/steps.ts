import type { Endpoint } from "./common.ts";

export const stepEndpoints = {} as const satisfies Record<string, Endpoint>;
