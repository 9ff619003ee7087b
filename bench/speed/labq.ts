// labq as it is measured: the built Worker on workerd, and the built agent.
import type { ChildProcess } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import type { Miniflare } from "miniflare";
import { type Simulated, SimulatedWorker } from "../../cli/loadtest/simulated-worker.ts";
import { startLocalCluster } from "../../cli/machine/local-cluster.ts";
import { LABQ_BIN, PUBLIC_DIR } from "../../scripts/build.ts";
import { type Client, keySeries } from "../../src/client/client.ts";
import { createClient } from "../../src/node/network.ts";
import type { JobSpecInput } from "../../src/protocol/job-spec.ts";
import type { Card, Inventory } from "../../src/protocol/worker.ts";
import type { Workbench } from "./workbench.ts";

export const SECRETS = { LABQ_ADMIN_TOKEN: "benchmark-admin-token", LABQ_SIGNING_KEY: "benchmark-signing-key" };
const BUILT_WORKER = path.join(PUBLIC_DIR, "..", "worker.js");

export class Labq {
  miniflare!: Miniflare;
  admin!: Client;
  /** Has a join token. */
  joiner!: Client;
  #post!: ReturnType<Workbench["poster"]>;
  #port = 0;
  readonly #bench: Workbench;
  readonly #dir: string;
  readonly #isInspected: boolean;
  readonly #bundle: string;

  constructor(bench: Workbench, isInspected: boolean, bundle: string) {
    this.#bench = bench;
    this.#dir = bench.newFolder();
    this.#isInspected = isInspected;
    this.#bundle = bundle;
  }

  static async start(bench: Workbench, { isInspected = false, bundle = BUILT_WORKER } = {}): Promise<Labq> {
    const labq = new Labq(bench, isInspected, bundle);
    await labq.#listen();
    bench.closeWith(() => labq.miniflare.dispose());
    const { admin } = labq;
    // The rate is raised and not lifted, so that checking it is part of what is measured.
    await admin.call("changeSettings", { body: { maxRequestsPerSecond: 1e6, storageLimitGb: 10 } });
    labq.joiner = admin.with(await admin.call("createToken", { body: { name: "machines", role: "agent" } }));
    const { token } = await admin.call("createToken", { body: { name: "bench", role: "admin" } });
    labq.#post = bench.poster(admin.url, token);
    return labq;
  }

  /** Drops every socket, as a deploy can. */
  async restart(): Promise<void> {
    await this.miniflare.dispose();
    await this.#listen();
  }

  /** With a key, as labq's own clients send. */
  async submit(spec: JobSpecInput): Promise<number> {
    return JSON.parse(await this.#post("/v1/jobs", { ...spec, key: crypto.randomUUID() })).id;
  }

  async submitMany(count: number, specOf: (index: number) => JobSpecInput): Promise<void> {
    const nextKey = keySeries();
    for (let first = 0; first < count; first += 1000) {
      const jobs = Array.from({ length: Math.min(1000, count - first) }, (_, index) => ({
        ...specOf(first + index),
        key: nextKey(),
      }));
      await this.#post("/v1/jobs/batch", { jobs });
    }
  }

  /** The quickest way to many ended jobs: a job that waits for a cancelled one is cancelled as it comes. */
  async addHistory(count: number, specOf: (index: number) => JobSpecInput): Promise<void> {
    const cancelled = await this.submit({ ...specOf(0), held: true });
    await this.admin.call("cancelJob", { params: { id: cancelled } });
    await this.submitMany(count, (index) => ({ ...specOf(index), after: [cancelled] }));
  }

  async count(state: "succeeded" | "running"): Promise<number> {
    return (await this.admin.call("getStats")).jobs[state];
  }

  addAgent(slots: number, name = "real", variables: NodeJS.ProcessEnv = {}): Promise<ChildProcess> {
    const flags = ["--state", this.#bench.newFolder(), "--name", name, "--cpus", `${slots}`, "--min-free-disk", "0"];
    const env = { ...variables, LABQ_URL: this.admin.url, LABQ_TOKEN: SECRETS.LABQ_ADMIN_TOKEN };
    return this.#bench.start(process.execPath, [LABQ_BIN, "agent", ...flags], "is connected", env);
  }

  async addSimulated(name: string, gpus: number, runTimeMs: Simulated["runTimeMs"]): Promise<SimulatedWorker> {
    const worker = new SimulatedWorker({ name, inventory: inventoryOf(64), cards: cardsOf(gpus), runTimeMs });
    this.#bench.closeWith(() => worker.close());
    await worker.connect(this.joiner);
    return worker;
  }

  /** With no static assets, which Cloudflare routes at its edge and Miniflare through one more Worker. */
  async #listen(): Promise<void> {
    const script = fs.readFileSync(this.#bundle, "utf8");
    const inspectorPort = this.#isInspected ? 0 : undefined;
    const { miniflare, url } = await startLocalCluster({
      script,
      dir: this.#dir,
      port: this.#port,
      secrets: SECRETS,
      inspectorPort,
    });
    this.miniflare = miniflare;
    this.#port = Number(new URL(url).port);
    this.admin = createClient(url, SECRETS.LABQ_ADMIN_TOKEN);
  }
}

export function inventoryOf(cpus: number): Inventory {
  return { cpus, memoryMiB: 2 ** 20, slots: { batch: cpus }, labels: {}, address: null, hasSharedDir: false };
}

export function cardsOf(count: number): Card[] {
  const card = {
    backend: "nvidia",
    model: "NVIDIA A100-SXM4-80GB",
    memoryMiB: 81_920,
    usableMiB: 81_050,
    sizeGb: 80,
  } as const;
  return Array.from({ length: count }, () => ({ id: `GPU-${crypto.randomUUID()}`, ...card }));
}
