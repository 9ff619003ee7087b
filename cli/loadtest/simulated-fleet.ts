import { randomBytes } from "node:crypto";
import type { Client } from "../../src/client/client.ts";
import { hasStatus } from "../../src/client/errors.ts";
import { gpusOf, type JobSpec } from "../../src/protocol/job-spec.ts";
import { MIB_PER_GB } from "../../src/protocol/limits.ts";
import type { Card, Inventory } from "../../src/protocol/worker.ts";
import { SimulatedWorker } from "./simulated-worker.ts";

const LABEL = "loadtest";
const CARD_MIB = 80 * MIB_PER_GB;

/**
 * Workers for one load test. A label unique to the test keeps the test's jobs off real workers,
 * and these workers take no job that lacks the label.
 */
export class SimulatedFleet {
  readonly labels = { [LABEL]: randomBytes(4).toString("hex") };
  readonly #admin: Client;
  readonly #workers: SimulatedWorker[] = [];

  constructor(admin: Client) {
    this.#admin = admin;
  }

  /** Each worker has 8 CPUs, or what the largest of the specs needs. */
  async start(count: number, specs: JobSpec[], meanRunTimeMs: number): Promise<void> {
    const { id, token } = await this.#admin.call("createToken", { body: { name: "load test", role: "agent" } });
    const labelSets = [
      ...new Map(specs.map(({ workerLabels = {} }) => [JSON.stringify(workerLabels), workerLabels])).values(),
    ];
    const everyLabel = Object.assign({}, ...labelSets);
    try {
      for (let index = 0; index < count; index++) {
        // If specs want different values of one label, the values are dealt out among the workers.
        const inventory = inventoryFor(specs, { ...everyLabel, ...labelSets[index % labelSets.length] });
        const runTimeMs = () => meanRunTimeMs * (0.5 + Math.random());
        const worker = new SimulatedWorker({
          name: `loadtest-${this.labels[LABEL]}-${index}`,
          inventory,
          cards: cardsFor(specs),
          runTimeMs,
        });
        this.#workers.push(worker);
        await worker.connect(this.#admin.with({ token }));
      }
    } finally {
      await this.#admin.call("revokeToken", { params: { id } });
    }
  }

  async remove(): Promise<void> {
    for (const worker of this.#workers) worker.close();
    for (const { name } of this.#workers) {
      try {
        await this.#admin.call("loseWorker", { params: { name }, query: {} });
        await this.#admin.call("removeWorker", { params: { name } });
      } catch (error) {
        if (!hasStatus(error, 404)) throw error;
      }
    }
  }
}

function inventoryFor(specs: JobSpec[], labels: Record<string, string>): Inventory {
  return {
    cpus: Math.max(8, ...specs.map(({ cpus }) => cpus)),
    memoryMiB: Math.ceil(Math.max(64, ...specs.map(({ memoryGb }) => memoryGb)) * MIB_PER_GB),
    slots: { batch: 256 },
    labels,
    dedicatedTo: LABEL,
    address: null,
    site: LABEL,
    hasSharedDir: false,
  };
}

function cardsFor(specs: JobSpec[]): Card[] {
  return [...new Set(specs.flatMap(({ gpuBackend }) => gpuBackend ?? []))].flatMap((backend) =>
    Array.from({ length: Math.max(8, ...specs.map(gpusOf)) }, (_, index) => ({
      id: `${backend}-${index}`,
      backend,
      model: "simulated",
      memoryMiB: CARD_MIB,
      usableMiB: CARD_MIB,
      sizeGb: CARD_MIB / MIB_PER_GB,
    })),
  );
}
