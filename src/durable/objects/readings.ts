import type { FrameOf } from "../../protocol/frames.ts";
import type { CardReading, GpuView, WorkerView } from "../../protocol/worker.ts";

/** How long an answer is waited for, and shared by later listings. */
const PATIENCE_MS = 2000;
const NO_READING = { usedMiB: null, utilizationPercent: null, temperatureCelsius: null, powerWatts: null, byHand: [] };

/** Gathers the agents' answers to a `sample` frame. Readings are asked for when somebody looks, and never stored. */
export class ReadingCollector {
  /** By worker id. */
  readonly #recent = new Map<string, PromiseWithResolvers<CardReading[]>>();

  /** The workers that need not be asked again yet. */
  get askedIds(): string[] {
    return [...this.#recent.keys()];
  }

  receive(workerId: string, { cards }: FrameOf<"readings">): void {
    this.#recent.get(workerId)?.resolve(cards);
  }

  async collect(workers: WorkerView[], asked: [id: string, name: string][]): Promise<GpuView[]> {
    this.#expect(asked.map(([id]) => id).filter((id) => !this.#recent.has(id)));
    const answers = asked.map(async ([id, name]) => [name, await this.#recent.get(id)?.promise] as const);
    const readings = new Map(await Promise.all(answers));

    return workers.flatMap(({ name, state, reason, gpus }) =>
      gpus.map((card) => ({
        worker: name,
        ...NO_READING,
        ...readings.get(name)?.find(({ id }) => id === card.id),
        ...card,
        reason: state === "online" ? (reason ?? card.reason) : `its worker is ${state}`,
      })),
    );
  }

  #expect(workerIds: string[]): void {
    if (workerIds.length === 0) return;
    for (const id of workerIds) this.#recent.set(id, Promise.withResolvers());
    setTimeout(() => {
      for (const id of workerIds) {
        this.#recent.get(id)?.resolve([]);
        this.#recent.delete(id);
      }
    }, PATIENCE_MS);
  }
}
