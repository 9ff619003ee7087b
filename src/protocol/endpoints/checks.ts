import type { Endpoint } from "./common.ts";

export const checkEndpoints = {} as const satisfies Record<string, Endpoint>;
