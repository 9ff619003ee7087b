import { EventEmitter } from "node:events";
import { expect, test, vi } from "vitest";
import { BatchPace, LivePace } from "../../src/client/visit-pace.ts";
import { VisitStreams } from "../../src/client/visit-streams.ts";
import { STREAM } from "../../src/protocol/visit.ts";

test("32 tasks at a line a second are prompt at first, and then cost about two messages a minute", ({
  onTestFinished,
}) => {
  vi.useFakeTimers({ now: 1e12 });
  onTestFinished(() => vi.useRealTimers());
  let receivedBytes = 0;
  const sink = {
    write(bytes, done) {
      receivedBytes += bytes.length;
      done();
    },
  };
  const node = new VisitStreams({}, new BatchPace());
  const caller = new VisitStreams({ [STREAM.stdout]: sink }, new LivePace({ acknowledgesSoon: false }));
  const sentAtMs = [];
  const wireTo = (end) => ({
    send(message) {
      sentAtMs.push(Date.now());
      end.receive(message);
    },
  });
  node.attach(wireTo(caller), 0);
  caller.attach(wireTo(node), 0);
  const output = Object.assign(new EventEmitter(), { pause() {}, resume() {} });
  node.carry(STREAM.stdout, output);

  const line = Buffer.alloc(80);
  const printFor = (seconds) => {
    for (let second = 0; second < seconds; second++) {
      for (let task = 0; task < 32; task++) output.emit("data", line);
      vi.advanceTimersByTime(1000);
    }
  };
  printFor(5);
  expect(receivedBytes).toBe(5 * 32 * 80);
  printFor(595);
  expect(sentAtMs.splice(0).length).toBeLessThan(80);
  printFor(3600);
  // Both ways. Between batches there is silence, in which the Relay hibernates.
  expect(sentAtMs.length).toBeLessThan(145);
  expect(sentAtMs.every((atMs) => atMs % 30_000 === 0)).toBe(true);
  node.hurry();
  expect(receivedBytes).toBe(4200 * 32 * 80);
});
