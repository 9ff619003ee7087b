import { Transform } from "node:stream";
import { KIB } from "../../protocol/limits.ts";

const LINE_BYTES_MAX = 64 * KIB;
const NEWLINE = 10;

/** Passes on whole lines, so that those of tasks which share a stream do not mix. With a label, each piece is a line. */
export function wholeLines({ label = "", isUnbuffered = false }): Transform {
  let held: Buffer = Buffer.alloc(0);
  const labelled = (bytes: Buffer) => {
    if (bytes.length === 0) return undefined;
    if (label === "") return bytes;
    const lines = bytes.toString("latin1").replace(/\n$/, "").split("\n");
    return Buffer.from(lines.map((line) => `${label}${line}\n`).join(""), "latin1");
  };
  return new Transform({
    transform(bytes: Buffer, _, done) {
      const all = held.length > 0 ? Buffer.concat([held, bytes]) : bytes;
      const whole = all.lastIndexOf(NEWLINE) + 1;
      const end = isUnbuffered || all.length - whole > LINE_BYTES_MAX ? all.length : whole;
      held = all.subarray(end);
      done(null, labelled(all.subarray(0, end)));
    },
    flush: (done) => done(null, labelled(held)),
  });
}
