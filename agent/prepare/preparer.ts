// Takes an attempt from its journal entry to a command that is ready to run. Safe to repeat until it has started.

import os from "node:os";
import { unlessAborted } from "../../src/client/backoff.ts";
import type { Client } from "../../src/client/client.ts";
import { specOf } from "../../src/protocol/order-spec.ts";
import type { Entry } from "../attempts/entry.ts";
import type { CheckpointHolder } from "../checkpoints/holder.ts";
import type { Session } from "../connection/session.ts";
import type { GpuMonitor } from "../gpus/monitor.ts";
import type { TreeCache } from "../inputs/tree-cache.ts";
import type { StateDir } from "../machine/state-dir.ts";
import { makeCgroup } from "../process/cgroup.ts";
import type { Launch } from "../process/job-script.ts";
import { requireProgram } from "../process/programs.ts";
import type { Cache } from "./cache.ts";
import { withAssigned } from "./conda.ts";
import type { Builds } from "./deps/builds.ts";
import { assignedVariables, defaultVariables, inheritedBy, type Setting, type Variables } from "./environment.ts";
import { scratchDirOf } from "./folders.ts";
import { commandOf, launchIn } from "./launch.ts";
import { type LaunchContext, saveLaunchContext } from "./launch-context.ts";
import { runStages } from "./preparation.ts";
import { SingleFlight, type Waiter } from "./single-flight.ts";
import { type Prepared, stagesFor } from "./stages.ts";

export interface PrepareOptions {
  /** From `labq agent --env`. */
  env: Variables;
  /** A Unix user, or `owner`. */
  runAs?: string;
  /** Name whole cards by their ids in CUDA_VISIBLE_DEVICES. */
  useGpuIds?: boolean;
  /** Where the other ranks of a gang reach this machine. */
  lanAddress: string | null;
}

interface Services {
  client: Client;
  cache: Cache;
  builds: Builds;
  trees: TreeCache;
  holder: CheckpointHolder;
  gpus: GpuMonitor;
  session: Pick<Session, "isConnected">;
  welcomed: Promise<void>;
  connectedForMs(): number;
  findPort(): Promise<number | undefined>;
}

export class Preparer {
  readonly #state: StateDir;
  readonly #worker: string;
  readonly #options: PrepareOptions;
  readonly #services: Services;
  readonly #pulls = new SingleFlight();

  constructor(state: StateDir, worker: string, options: PrepareOptions, services: Services) {
    this.#state = state;
    this.#worker = worker;
    this.#options = options;
    this.#services = services;
  }

  async prepare(entry: Entry, attemptDir: string, waiter: Waiter): Promise<Launch> {
    const { client, cache, builds, trees, holder, session, welcomed, connectedForMs } = this.#services;
    // An attempt that an earlier agent left unstarted may have been cancelled since.
    await unlessAborted(welcomed, waiter.signal);
    const spec = specOf(entry.order);
    const stages = stagesFor({
      ...{ entry, attemptDir, spec, client, cache, builds, trees, holder, connectedForMs },
      state: this.#state,
      pulls: this.#pulls,
      runAs: this.#options.runAs,
      inherited: inheritedBy,
      hostEnv: (prepared) => this.#hostEnv(entry, prepared, {}),
    });
    const prepared = await runStages(stages, { ...waiter, attemptDir, isConnected: () => session.isConnected });
    const context = await this.#contextOf(entry, prepared);
    const argv = commandOf(spec, context);
    if (!context.container) {
      const where = { searchPath: context.env.PATH, cwd: context.workDir, account: context.account };
      await unlessAborted(requireProgram(argv[0] ?? "", where, this.#worker), waiter.signal);
    }
    if (entry.cgroup) makeCgroup(entry.cgroup, entry.order.memoryMiB);
    saveLaunchContext(attemptDir, context);
    return launchIn(context, argv);
  }

  async #contextOf(entry: Entry, prepared: Partial<Prepared>): Promise<LaunchContext> {
    const { order, workDir, checkpointDir, cgroup, run } = entry;
    const { account, runtime, usesCdi = false } = prepared;
    const { type, image } = specOf(order);
    const port = type === "service" ? await this.#findPort() : undefined;
    const rendezvousPort = order.gpus.length > 0 && !order.gang ? await this.#services.findPort() : undefined;
    const ports = { port, rendezvousPort };
    const common = { account, workDir, cgroup, port };
    if (!runtime || image === undefined) return { ...common, env: this.#hostEnv(entry, prepared, ports) };
    const { uid, gid } = account ?? os.userInfo();
    const container = {
      ...{ runtime, image, usesCdi, uid, gid },
      name: `labq-${run}`,
      mounts: [workDir, checkpointDir],
      readOnlyMounts: prepared.inputDirs,
      scratchDir: scratchDirOf(this.#state, order.ref),
      cards: this.#services.gpus.condition().cards.filter(({ id }) => order.gpus.includes(id)),
      memoryMiB: order.memoryMiB,
    };
    const defaults = defaultVariables(order, inheritedBy(undefined), this.#options.lanAddress);
    const assigned = this.#assigned(entry, prepared, { ...ports, tmpDir: this.#options.env.TMPDIR ?? "/tmp" });
    return { ...common, container, env: { ...defaults, ...assigned } };
  }

  #hostEnv(entry: Entry, prepared: Partial<Prepared>, ports: Partial<Setting>): Variables {
    const inherited = inheritedBy(prepared.account);
    const assigned = this.#assigned(entry, prepared, { ...ports, inherited, tmpDir: entry.tmpDir });
    if (prepared.activated) return withAssigned(prepared.activated, assigned);
    const defaults = defaultVariables(entry.order, inherited, this.#options.lanAddress, prepared.hasNcclConfig);
    return { ...inherited, ...defaults, ...assigned };
  }

  #assigned(
    { order, run, checkpointDir }: Entry,
    { secrets = {} }: Partial<Prepared>,
    more: Partial<Setting>,
  ): Variables {
    const { gpus } = this.#services;
    return assignedVariables(order, {
      ...{ worker: this.#worker, run, checkpointDir, secrets },
      machineEnv: this.#options.env,
      cards: gpus.condition().cards,
      cudaIndexOf: (id) => (this.#options.useGpuIds ? undefined : gpus.indexOf(id)),
      ...more,
    });
  }

  async #findPort(): Promise<number> {
    const port = await this.#services.findPort();
    if (port === undefined) throw new Error("it has no free port");
    return port;
  }
}
