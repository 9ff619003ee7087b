import { encodeFrames, FRAMES_PER_MESSAGE_MAX, type SchedulerFrame } from "../../protocol/frames.ts";
import type { WorkerRecord } from "../../scheduling/model/worker.ts";
import { type Host, tags } from "../host.ts";

type Frame = SchedulerFrame | (() => SchedulerFrame);

/**
 * The messages of one step. None is sent until the step's writes are committed. What may be large is given as a
 * function, which is called only when its message is sent, so that memory holds one such message at a time.
 */
export class Outbox {
  readonly #frames = new Map<string, Frame[]>();
  readonly #messages: [tag: string, message: object | (() => object)][] = [];
  readonly #closings: Parameters<Host["close"]>[] = [];

  /** A frame for an offline worker is dropped: reconciling brings it up to date. */
  tell({ connectionId }: WorkerRecord, frame: Frame): void {
    if (connectionId === null) return;
    const frames = this.#frames.get(connectionId) ?? [];
    this.#frames.set(connectionId, frames);
    frames.push(frame);
  }

  publish(tag: string, message: object | (() => object)): void {
    this.#messages.push([tag, message]);
  }

  close(...closing: Parameters<Host["close"]>): void {
    this.#closings.push(closing);
  }

  deliver(host: Host): void {
    for (const [connectionId, frames] of this.#frames) {
      const batch: SchedulerFrame[] = [];
      for (const [index, frame] of frames.entries()) {
        const isLarge = typeof frame === "function";
        batch.push(isLarge ? frame() : frame);
        if (isLarge || batch.length === FRAMES_PER_MESSAGE_MAX || index === frames.length - 1)
          host.send(tags.connection(connectionId), encodeFrames(batch.splice(0)));
      }
    }
    this.#frames.clear();
    for (const [tag, message] of this.#messages.splice(0))
      host.send(tag, JSON.stringify(typeof message === "function" ? message() : message));
    for (const closing of this.#closings.splice(0)) host.close(...closing);
  }
}
