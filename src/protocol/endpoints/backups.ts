import type { Endpoint } from "./common.ts";

export const backupEndpoints = {} as const satisfies Record<string, Endpoint>;
