// Puts an agent together, and runs it.

import os from "node:os";
import { sleep } from "../src/client/backoff.ts";
import { createClient } from "../src/node/network.ts";
import { BOOT_ID, sinceBootMs } from "../src/node/processes.ts";
import { SetupError } from "../src/node/setup-error.ts";
import { contentIdOf } from "../src/protocol/data/inputs.ts";
import { AGENT_FEATURES } from "../src/protocol/features.ts";
import { messageOf, plural } from "../src/protocol/format.ts";
import { MIB } from "../src/protocol/limits.ts";
import { validate } from "../src/protocol/validate.ts";
import { VERSION } from "../src/protocol/version.ts";
import { type Card, inventory as inventorySchema } from "../src/protocol/worker.ts";
import { Runner, type RunnerOptions } from "./attempts/runner.ts";
import { CheckpointHolder } from "./checkpoints/holder.ts";
import { isRevoked, join } from "./connection/join.ts";
import { Link } from "./connection/link.ts";
import { Session } from "./connection/session.ts";
import { serveSocket, serveVisit } from "./enter/server.ts";
import { serveTunnel } from "./enter/tunnel.ts";
import { GpuMonitor } from "./gpus/monitor.ts";
import { TreeCache } from "./inputs/tree-cache.ts";
import { serveLog } from "./logs/server.ts";
import { commonUser, prepareForAccounts } from "./machine/account.ts";
import { DiskGauge } from "./machine/disk.ts";
import { findHostname } from "./machine/hostname.ts";
import { type Declared, describeMachine } from "./machine/inventory.ts";
import { Needs } from "./machine/needs.ts";
import { requireSharedDir, sharedDirComplaint } from "./machine/shared-dir.ts";
import { type Identity, StateDir } from "./machine/state-dir.ts";
import { Cache } from "./prepare/cache.ts";
import { Builds } from "./prepare/deps/builds.ts";

const CONDITION_INTERVAL_MS = 5000;
const HOSTNAME_WAIT_MS = 200;

export interface AgentOptions extends Declared, Omit<RunnerOptions, "lanAddress" | "machineCpus"> {
  url?: string;
  /** Needed only to join, or to join again after being removed. */
  token?: string;
  name?: string;
  stateDir: string;
  /** Declared cards. Without these they are detected. */
  cards?: Card[];
  minFreeDiskMiB: number;
  dataCacheMiB: number;
  note(message: string): void;
}

export interface Agent {
  /** Resolves when the scheduler has first welcomed it. */
  ready: Promise<void>;
  /** Rejects if it is turned away for good. */
  finished: Promise<void>;
  /** Takes no more jobs, and stops those that run. Each ends as `worker_lost`. */
  stopForShutdown(): Promise<void>;
  /** Disconnects. Jobs run on, and the next agent with this state folder picks them up. */
  close(): void;
}

export function defaultWorkerName(): string {
  return (
    (os.hostname().split(".")[0] ?? "")
      .replace(/[^\w-]/g, "-")
      .replace(/^[-_]+/, "")
      .slice(0, 64) || "worker"
  );
}

/** Takes the state folder, and joins the cluster unless it has already. */
export async function enrol(options: AgentOptions): Promise<{ state: StateDir; identity: Required<Identity> }> {
  const state = new StateDir(options.stateDir);
  await prepareForAccounts(state, options.runAs, options.note);
  return { state, identity: await joined(state, state.open(options.name, defaultWorkerName()), options) };
}

export async function startAgent(options: AgentOptions): Promise<Agent> {
  const inventory = validate(inventorySchema, describeMachine(options));
  // A name that is found later goes out with the next hello.
  const named = findHostname(inventory.address).then((hostname) => Object.assign(inventory, hostname && { hostname }));
  const naming = Promise.race([named, sleep(HOSTNAME_WAIT_MS)]);
  if (options.sharedDir !== undefined) await requireSharedDir(options.sharedDir);
  const note = withoutRepeats(options.note);
  const { state, identity } = await enrol(options);
  const client = createClient(options.url ?? identity.url, identity.credential);
  const disk = new DiskGauge(state.path, options.minFreeDiskMiB);
  const cache = new Cache(state.code, () => disk.complaint() !== null);
  const builds = new Builds(state, () => disk.complaint() !== null);
  builds.onKeysChange = () => session.reportCondition();
  const trees = new TreeCache(state.trees, {
    bytesMax: options.dataCacheMiB * MIB,
    disk,
    inUse: () => runner.running().flatMap(({ execution }) => execution.entry.order.inputs?.map(contentIdOf) ?? []),
    onKeysChange: () => session.reportCondition(),
  });
  const holder = new CheckpointHolder(state, options);
  const needs = new Needs(await commonUser(options.runAs), () => session.reportCondition());
  let shuttingDown: string | undefined;
  let welcomedAtMs = 0;
  const ready = Promise.withResolvers<void>();
  const gpus = new GpuMonitor(options.cards, () => session.reportCondition(), note);

  const session: Session = new Session({
    nowMs: sinceBootMs,
    defer: setImmediate,
    identity: () => ({
      journalId: identity.journalId,
      bootId: BOOT_ID,
      version: VERSION,
      features: AGENT_FEATURES,
      inventory,
    }),
    condition: () => ({
      declining: shuttingDown ?? disk.complaint() ?? sharedDirComplaint(),
      lacks: needs.lacks(),
      cached: trees.keys(builds.keys()),
      ...gpus.condition(),
    }),
    readings: () => gpus.readings(),
    attempts: () =>
      [...runner.attempts.values()].map(({ ref, hasExited, execution }) => ({
        ref,
        hasExited,
        leaseSeconds: execution.entry.order.leaseSeconds,
      })),
    has: (ref) => runner.find(ref) !== undefined,
    findMasterPort: (then) => void runner.findPort().then(then),
    checkNeeds: (asked, then) => void needs.check(asked).then(then),
    findLack: (asked, then) => void needs.findLack(asked).then(then),
    extend: (ref, seconds) => runner.find(ref)?.execution.extend(seconds),
    signal: ({ ref, signal, target }) => runner.find(ref)?.execution.signal(signal, target),
    serveTunnel: (frame) => void serveTunnel(client, frame, runner.find(frame.ref)).catch(() => {}),
    serveVisit: (frame) => void serveVisit(client, frame, runner.find(frame.ref)?.visits).catch(() => {}),
    serveCheckpoints: (frame) =>
      void serveSocket(client, frame.ticket, (open) => holder.find(frame, open)).catch(() => {}),
    start: (order, contactMs) => runner.start(order, contactMs),
    stop: (ref) => runner.find(ref)?.execution.stop(),
    renewLeases: (contactMs) => runner.renewLeases(contactMs),
    // The reader tries again, or turns to storage.
    serveLog: (ref, ticket) => void serveLog(client, ticket, runner.find(ref)?.log).catch(() => {}),
    serveMetrics: (ref, ticket) => void serveLog(client, ticket, runner.find(ref)?.metrics).catch(() => {}),
    findMetrics: (ref, then) => void Promise.resolve(runner.find(ref)?.freshMetrics()).then(then),
    onWelcome() {
      note(
        `${identity.name} is connected to ${client.url} with ${plural(inventory.cpus, "CPU")} and ${plural(gpus.condition().cards.length, "GPU")}`,
      );
      welcomedAtMs = sinceBootMs();
      ready.resolve();
    },
  });
  const runner: Runner = new Runner(
    state,
    identity,
    { ...options, lanAddress: inventory.address, machineCpus: inventory.cpus },
    {
      client,
      cache,
      builds,
      trees,
      holder,
      disk,
      session,
      gpus,
      note,
      welcomed: ready.promise,
      connectedForMs: () => (session.isConnected ? sinceBootMs() - welcomedAtMs : 0),
    },
  );

  // In this order, so that the first sample already knows which processes are our jobs'.
  runner.recover();
  await gpus.start();
  void builds.evict();
  await naming;
  const link = new Link(client, session, note);
  const watch = setInterval(() => {
    if (disk.complaint() !== null) {
      cache.evict();
      void builds.evict();
      runner.freeRoom();
    }
    void trees.evict();
    session.reportCondition();
  }, CONDITION_INTERVAL_MS);
  const finished = link.run().catch((error: unknown) => {
    const remedy = `If it was removed, start it again with a join token and LABQ_URL=${identity.url}. To join as a new machine, move ${state.path} aside`;
    throw new SetupError(`${identity.name} was turned away: ${messageOf(error)}. ${remedy}`);
  });
  return {
    ready: ready.promise,
    finished: finished.finally(() => clearInterval(watch)),
    stopForShutdown() {
      shuttingDown = "it is shutting down";
      session.reportCondition();
      return runner.stopForShutdown();
    },
    close: () => link.close(),
  };
}

async function joined(state: StateDir, identity: Identity, { url, token }: AgentOptions): Promise<Required<Identity>> {
  const { credential } = identity;
  if (credential !== undefined && identity.url !== undefined) {
    // A token for another address must not replace a credential that may still be good at its own.
    const mustRejoin = token !== undefined && url === identity.url && (await isRevoked(createClient(url, credential)));
    if (!mustRejoin) return { ...identity, url: identity.url, credential };
  }
  if (url === undefined || token === undefined) {
    throw new SetupError(
      'to join, set LABQ_URL and LABQ_TOKEN; an admin makes the token with "labq token create NOTE --role agent"',
    );
  }
  const saved = {
    ...identity,
    url,
    credential: await join(createClient(url, token).with({ patienceMs: 60_000 }), identity),
  };
  state.save(saved);
  return saved;
}

/** Logs a lasting fault once, and not at every retry. */
function withoutRepeats(note: (message: string) => void): (message: string) => void {
  let last: string | undefined;
  return (message) => {
    if (message !== last) note(message);
    last = message;
  };
}
