// Takes an attempt from its journal entry to a command that is ready to run. Safe to repeat until it has started.

import os from "node:os";
import { unlessAborted } from "../../src/client/backoff.ts";
import type { Client } from "../../src/client/client.ts";
import { messageOf } from "../../src/protocol/format.ts";
import type { Order } from "../../src/protocol/frames.ts";
import type { JobSpec } from "../../src/protocol/job-spec.ts";
import { specOf } from "../../src/protocol/order-spec.ts";
import type { Entry } from "../attempts/entry.ts";
import type { CheckpointHolder } from "../checkpoints/holder.ts";
import type { Session } from "../connection/session.ts";
import type { GpuMonitor } from "../gpus/monitor.ts";
import type { TreeCache } from "../inputs/tree-cache.ts";
import type { StateDir } from "../machine/state-dir.ts";
import { makeMetricsFile, metricsFileOf } from "../metrics/source.ts";
import { makeCgroup } from "../process/cgroup.ts";
import { IDLE_COMMAND, isFollower } from "../process/follower.ts";
import type { Launch } from "../process/job-script.ts";
import { requireProgram } from "../process/programs.ts";
import type { BatchJobs, Unbundled } from "../slurm/batch.ts";
import { commandOfScript } from "../slurm/script.ts";
import { writeStartFailure } from "../slurm/streams.ts";
import { placementVariables, withCommands } from "../slurm/variables.ts";
import type { Cache } from "./cache.ts";
import { withAssigned } from "./conda.ts";
import type { Builds } from "./deps/builds.ts";
import {
  assignedVariables,
  chosenVariables,
  defaultVariables,
  inheritedBy,
  type Setting,
  type Variables,
} from "./environment.ts";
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
  machineCpus: number;
}

interface Services {
  client: Client;
  cache: Cache;
  builds: Builds;
  trees: TreeCache;
  holder: CheckpointHolder;
  batchJobs: BatchJobs;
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
    const { client, cache, builds, trees, holder, batchJobs, session, welcomed, connectedForMs } = this.#services;
    // An attempt that an earlier agent left unstarted may have been cancelled since.
    await unlessAborted(welcomed, waiter.signal);
    const spec = specOf(entry.order);
    const stages = stagesFor({
      ...{ entry, attemptDir, spec, client, cache, builds, trees, holder, batchJobs, connectedForMs },
      host: this.#ranksOf(entry.order)[entry.order.gang?.rank ?? 0]?.host ?? this.#worker,
      state: this.#state,
      pulls: this.#pulls,
      runAs: this.#options.runAs,
      inherited: inheritedBy,
      hostEnv: (prepared) => this.#hostEnv(entry, prepared, {}),
    });
    const prepared = await runStages(stages, { ...waiter, attemptDir, isConnected: () => session.isConnected });
    const context = await this.#contextOf(entry, prepared);
    const { files } = prepared;
    const argv = isFollower(entry.order) ? IDLE_COMMAND : leadersCommandOf(spec, context, prepared.unbundled);
    if (!context.container) {
      const where = { searchPath: context.env.PATH, cwd: context.workDir, account: context.account };
      const found = requireProgram(argv[0] ?? "", where, this.#worker).catch(async (error: unknown) => {
        if (files) await writeStartFailure(files, context.account, messageOf(error));
        throw error;
      });
      await unlessAborted(found, waiter.signal);
    }
    if (entry.cgroup) makeCgroup(entry.cgroup, entry.order.memoryMiB);
    makeMetricsFile(metricsFileOf(this.#state, entry.order.ref), context.account);
    saveLaunchContext(attemptDir, context);
    return launchIn(context, argv, { files });
  }

  async #contextOf(entry: Entry, prepared: Partial<Prepared>): Promise<LaunchContext> {
    const { order, workDir, checkpointDir, cgroup, run } = entry;
    const { account, runtime, unbundled, usesCdi = false } = prepared;
    const { type, image, slurm } = specOf(order);
    const port = type === "service" ? await this.#findPort() : undefined;
    const rendezvousPort = order.gpus.length > 0 && !order.gang && !slurm ? await this.#services.findPort() : undefined;
    const ports = { port, rendezvousPort };
    const common = { account, workDir, cgroup, port, umask: unbundled?.umask };
    if (!runtime || image === undefined) {
      const env = this.#hostEnv(entry, prepared, ports);
      if (!unbundled?.commands) return { ...common, env };
      return { ...common, env: withCommands(env, unbundled.commands, this.#chosen(entry, prepared)) };
    }
    const { uid, gid } = account ?? os.userInfo();
    const container = {
      ...{ runtime, image, usesCdi, uid, gid },
      name: `labq-${run}`,
      mounts: [workDir, checkpointDir, metricsFileOf(this.#state, order.ref)],
      readOnlyMounts: [...(prepared.inputDirs ?? []), ...(unbundled?.script ? [unbundled.script.file] : [])],
      scratchDir: scratchDirOf(this.#state, order.ref),
      cards: this.#services.gpus.condition().cards.filter(({ id }) => order.gpus.includes(id)),
      memoryMiB: order.memoryMiB,
    };
    const defaults = defaultVariables(order, inheritedBy(undefined), this.#options.lanAddress);
    const assigned = this.#assigned(entry, prepared, { ...ports, tmpDir: this.#options.env.TMPDIR ?? "/tmp" });
    return { ...common, container, env: { ...defaults, ...unbundled?.submitted, ...assigned } };
  }

  #hostEnv(entry: Entry, prepared: Partial<Prepared>, ports: Partial<Setting>): Variables {
    const inherited = inheritedBy(prepared.account);
    const assigned = this.#assigned(entry, prepared, { ...ports, inherited, tmpDir: entry.tmpDir });
    if (prepared.activated) return withAssigned(prepared.activated, assigned);
    const defaults = defaultVariables(entry.order, inherited, this.#options.lanAddress, prepared.hasNcclConfig);
    return { ...inherited, ...defaults, ...prepared.unbundled?.submitted, ...assigned };
  }

  /** What this worker gives the job that its submitter did not. */
  #chosen(entry: Entry, prepared: Partial<Prepared>): Variables {
    const inherited = inheritedBy(prepared.account);
    const setting = this.#settingOf(entry, prepared, { inherited, tmpDir: entry.tmpDir });
    const defaults = defaultVariables(entry.order, inherited, this.#options.lanAddress, prepared.hasNcclConfig);
    const unasked = Object.entries(defaults).filter(([name]) => setting.submitted?.[name] === undefined);
    return { ...Object.fromEntries(unasked), ...chosenVariables(entry.order, setting) };
  }

  #assigned(entry: Entry, prepared: Partial<Prepared>, more: Partial<Setting>): Variables {
    const { order } = entry;
    const { account, unbundled } = prepared;
    const { slurm, exclusive = false } = specOf(order);
    const setting = this.#settingOf(entry, prepared, more);
    const assigned = assignedVariables(order, setting);
    if (!slurm || !unbundled) return assigned;
    const placement = placementVariables({
      ...{ order, slurm, isExclusive: exclusive, submitted: unbundled.submitted },
      ranks: this.#ranksOf(order),
      cardIndexes: order.gpus.map(
        (id) => this.#services.gpus.indexOf(id) ?? setting.cards.findIndex((card) => card.id === id),
      ),
      gid: account?.gid ?? process.getgid?.() ?? 0,
      nowMs: Date.now(),
    });
    return { ...assigned, ...placement, ...unbundled.login };
  }

  #settingOf(
    { order, run, checkpointDir }: Entry,
    { secrets = {}, unbundled }: Partial<Prepared>,
    more: Partial<Setting>,
  ): Setting {
    const { gpus } = this.#services;
    return {
      ...{ worker: this.#worker, run, checkpointDir, secrets },
      metricsFile: metricsFileOf(this.#state, order.ref),
      submitted: unbundled?.submitted,
      machineEnv: this.#options.env,
      machineCpus: this.#options.machineCpus,
      cards: gpus.condition().cards,
      cudaIndexOf: (id) => (this.#options.useGpuIds ? undefined : gpus.indexOf(id)),
      ...more,
    };
  }

  /** Without `leaderOnly` the order lists none. */
  #ranksOf(order: Order): NonNullable<Order["ranks"]> {
    return (
      order.ranks ?? [
        { host: this.#options.lanAddress ?? this.#worker, cpus: specOf(order).cpus, gpus: order.gpus.length },
      ]
    );
  }

  async #findPort(): Promise<number> {
    const port = await this.#services.findPort();
    if (port === undefined) throw new Error("it has no free port");
    return port;
  }
}

function leadersCommandOf(spec: JobSpec, context: LaunchContext, unbundled: Unbundled | undefined): string[] {
  if (!unbundled?.script) return commandOf(spec, context);
  return commandOfScript(unbundled.script, [spec.command].flat().slice(1), unbundled.commands?.restorer);
}
