import type { Endpoint } from "./common.ts";

export const notificationEndpoints = {} as const satisfies Record<string, Endpoint>;
