import { PassThrough, Writable } from "node:stream";
import * as fc from "fast-check";
import { afterEach, expect, test, vi } from "vitest";
import { VisitStreams } from "../../../src/client/visit-streams.ts";
import { CHUNK_BYTES, WINDOW_BYTES } from "../../../src/protocol/visit.ts";

afterEach(() => vi.useRealTimers());

/** One end, whose sink takes a write only when it is told to, and whose messages wait on a wire. */
function makeEnd() {
  const end = { source: new PassThrough(), given: [], taken: [], waiting: [], wire: [] };
  const sink = new Writable({ write: (bytes, _, done) => end.waiting.push(() => done(void end.taken.push(bytes))) });
  end.streams = new VisitStreams({ 0: sink });
  end.streams.carry(0, end.source);
  end.channel = { send: (message) => end.wire.push(message) };
  return end;
}

const bytesIn = (chunks) => chunks.reduce((sum, { length }) => sum + length, 0);

test("whatever is dropped or delayed, each byte arrives once and in order, and no more than a window waits", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] });
  const action = fc.record({
    kind: fc.constantFrom("write", "write", "write", "deliver", "deliver", "take", "drop", "connect", "wait"),
    side: fc.constantFrom(0, 1),
    size: fc.oneof(fc.integer({ min: 1, max: 100 }), fc.integer({ min: 1, max: 2 * CHUNK_BYTES })),
  });
  const property = fc.asyncProperty(fc.array(action, { minLength: 40, maxLength: 150 }), async (actions) => {
    const ends = [makeEnd(), makeEnd()];
    const drop = () => {
      for (const end of ends) end.streams.detach(end.wire.splice(0));
    };
    const steps = {
      write: (end, _, size) =>
        end.source.write(end.given[end.given.push(Buffer.alloc(size, `${end.given.length} `)) - 1]),
      deliver: (end, other) => end.wire.length > 0 && other.streams.receive(end.wire.shift()),
      take: (end) => end.waiting.shift()?.(),
      wait: () => vi.advanceTimersByTime(1000),
      drop,
      connect() {
        drop();
        for (const side of [0, 1]) ends[side].streams.attach(ends[side].channel, ends[1 - side].streams.received);
      },
    };
    for (const { kind, side, size } of actions) {
      steps[kind](ends[side], ends[1 - side], size);
      await new Promise(setImmediate);
      for (const { streams, taken } of ends) expect(streams.received - bytesIn(taken)).toBeLessThan(2 * WINDOW_BYTES);
    }
    steps.connect();
    for (let rounds = 0; ends.some((end, side) => bytesIn(end.given) > bytesIn(ends[1 - side].taken)); rounds++) {
      expect(rounds).toBeLessThan(1000);
      for (const kind of ["deliver", "take", "wait"])
        for (const side of [0, 1]) steps[kind](ends[side], ends[1 - side]);
      await new Promise(setImmediate);
    }
    for (const side of [0, 1])
      expect(Buffer.concat(ends[1 - side].taken).equals(Buffer.concat(ends[side].given))).toBe(true);
  });
  await fc.assert(property, { seed: 18, numRuns: 40 });
});

test("a program that prints all the time is sent as twenty messages a second", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] });
  const { streams, source, channel, wire } = makeEnd();
  streams.attach(channel, 0);
  await new Promise(setImmediate);
  for (let ms = 0; ms < 30_000; ms++) {
    source.emit("data", Buffer.from("a line\n"));
    vi.advanceTimersByTime(1);
  }
  expect(wire.length).toBeLessThan(200 + 20 * 30 + 5);
  expect(wire.length).toBeGreaterThan(20 * 30);
});
