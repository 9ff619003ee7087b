import type { AnswerOf } from "../../protocol/endpoints.ts";
import { formatList, plural } from "../../protocol/format.ts";
import type { FrameOf } from "../../protocol/frames.ts";
import type { Check } from "../operations/checks.ts";

/** A worker that has not answered by then may have the folder. */
const PATIENCE_MS = 2000;

/** Gathers the agents' answers to a `look` frame. */
export class FolderSearch {
  /** By request id. */
  readonly #listeners = new Map<string, (workerId: string, hasFolder: boolean) => void>();

  receive(workerId: string, { requestId, lack }: FrameOf<"looked">): void {
    this.#listeners.get(requestId)?.(workerId, lack === undefined);
  }

  async finish(requestId: string, { asked, needed, ...answer }: Check): Promise<AnswerOf<"checkJob">> {
    if (asked.length === 0) return answer;
    const awaited = new Map(asked);
    const lacking: string[] = [];
    const { promise, resolve } = Promise.withResolvers<void>();
    const timer = setTimeout(resolve, PATIENCE_MS);
    this.#listeners.set(requestId, (workerId, hasFolder) => {
      const name = awaited.get(workerId);
      awaited.delete(workerId);
      if (name !== undefined && !hasFolder) lacking.push(name);
      if (awaited.size === 0 || asked.length - awaited.size - lacking.length >= needed) resolve();
    });
    await promise;
    clearTimeout(timer);
    this.#listeners.delete(requestId);
    if (asked.length - lacking.length >= needed) return answer;
    const many = needed > 1 ? `, and the job needs it on ${plural(needed, "worker")}` : "";
    return {
      ...answer,
      refusal: { code: "no_folder", message: `is missing on ${formatList(lacking.sort(), 5)}${many}` },
    };
  }
}
