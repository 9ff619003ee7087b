import type { Context } from "hono";
import type { Relay } from "../durable/objects/relay.ts";
import type { Scheduler } from "../durable/objects/scheduler.ts";
import type { SignInCode } from "../durable/operations/people/browsers.ts";
import type { Caller } from "../protocol/access.ts";

/** The Offloader imports the routes, so they know it by this interface and not by its class. */
export interface OffloaderMethods extends Rpc.DurableObjectBranded {
  deleteFolder(prefix: string): Promise<void>;
}

export interface Bindings {
  SCHEDULER: DurableObjectNamespace<Scheduler>;
  RELAY: DurableObjectNamespace<Relay>;
  DIRECTORY: DurableObjectNamespace;
  OFFLOADER: DurableObjectNamespace<OffloaderMethods>;
  FILES: R2Bucket;
  LABQ_ADMIN_TOKEN?: string;
  LABQ_SIGNING_KEY?: string;
  /** Set while the routes run in the Offloader. */
  isOffloader?: true;
}

export interface AppEnv {
  Bindings: Bindings;
  Variables: { cluster: string; caller: Caller; signInCode?: SignInCode };
}

export type AppContext = Context<AppEnv>;
