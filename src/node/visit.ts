import type { Client } from "../client/client.ts";
import { Visit as PortableVisit, type VisitPlan } from "../client/visit.ts";
import { countGarbage } from "./garbage.ts";

export type { VisitPlan };

/** A visit that keeps V8's garbage small, however much it copies. */
export class Visit extends PortableVisit {
  constructor(client: Client, plan: VisitPlan) {
    super(client, { ...plan, onBytes: countGarbage });
  }
}
