import type { Endpoint } from "./common.ts";

export const ledgerEndpoints = {} as const satisfies Record<string, Endpoint>;
