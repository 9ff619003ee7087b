import type { Boostable, QueueSettings } from "../../protocol/queue.ts";

export interface Boost {
  untilMs: number;
  /** The settings that go back, with the values that they had. */
  before: Boostable;
}

/** While there is a boost, `settings` has its values. */
export interface Boosted {
  settings: QueueSettings;
  boost?: Boost;
}

export function withoutBoost({ settings, boost }: Boosted): Boosted {
  return { settings: { ...settings, ...boost?.before }, boost: undefined };
}

/** It replaces an earlier boost, so that the queue always goes back to its lasting settings. */
export function withBoost(queue: Boosted, values: Boostable, untilMs: number): Boosted {
  const { settings } = withoutBoost(queue);
  const before = pick(settings, (field) => values[field] !== undefined);
  return { settings: { ...settings, ...values }, boost: { untilMs, before } };
}

/** A setting that is changed during its boost keeps the new value. */
export function withChange({ settings, boost }: Boosted, change: Partial<QueueSettings>): Boosted {
  const before = pick(boost?.before ?? {}, (field) => change[field] === undefined);
  return {
    settings: { ...settings, ...change },
    boost: boost && Object.keys(before).length > 0 ? { ...boost, before } : undefined,
  };
}

function pick(values: Boostable, isWanted: (field: keyof Boostable) => boolean): Boostable {
  const fields = (["weight", "maxGpus"] as const).filter((field) => values[field] !== undefined && isWanted(field));
  return Object.fromEntries(fields.map((field) => [field, values[field]]));
}
