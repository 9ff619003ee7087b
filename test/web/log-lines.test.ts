import * as fc from "fast-check";
import { expect, test } from "vitest";
import { LogLines } from "../../web/views/job/log/lines.ts";

function linesOf(...chunks) {
  const lines = new LogLines();
  for (const [settled, unfinished = ""] of chunks)
    lines.append({ settled: Buffer.from(settled), unfinished: Buffer.from(unfinished) });
  return lines;
}

function rowsOf(...chunks) {
  const lines = linesOf(...chunks);
  const rows = Array.from({ length: lines.blockCount }, (_, index) => lines.block(index).split("\n")).flat();
  expect(rows.length).toBe(lines.length);
  return rows;
}

test("a progress bar redraws one row, and a colour lasts until it is reset", () => {
  expect(rowsOf(["a\r\n", "10%"], ["", "python\r: not found"])).toEqual(["a", "python: not found"]);
  expect(rowsOf(["a\nb", "\x1b[Anot final"], ["c"])).toEqual(["a", "bc"]);
  expect(rowsOf(["\x1b[31mone\ntwo\x1b[0m\nthree"])).toEqual(["\x1b[31mone", "\x1b[31mtwo\x1b[0m", "three"]);
});

test.for([
  ["out 0\nin 1\x1b[A\nin 2\x1b[A\rout 1\n", "out 1\nin 2\n"],
  ["a 1\nb 1\n\x1b[2K\x1b[1A\x1b[2K\x1b[1A\x1b[2Ka 2\n", "a 2\n"],
  ["a\nb\nc\n\x1b[3A\x1b[2Kx\x1b[3Bd", "x\nb\nc\nd\n"],
  ["a\nb\nc\x1b[F\x1b[Jx", "a\nx\n"],
  ["|\x1b[1G/\x1b[G-\b\\", "\\\n"],
  ["\x1b]8;;https://example.org\x1b\\link\x1b]8;;\x07", "link\n"],
  ["\x1b]0;a title\x07\x1b[1mbold\x1b(B\x1b[m\x0f\x1b[?25l\x1b7\x1b=\x07", "bold\n"],
  ["kept\n\x1b[H\x1b[2J\x1b[3Jnext", "kept\nnext\n"],
  ["\x1b]0;a title that never ends\nnext", "0;a title that never ends\nnext\n"],
])("%j reads as %j", ([log, text]) => {
  expect(linesOf([log]).toText()).toBe(text);
});

test("where a log is cut into chunks makes no difference", () => {
  const codes = ["\x1b[32m", "\x1b[m", "\x1b[A", "\x1b[99A", "\x1b[B", "\x1b[2K", "\x1b[J", "\x1b]0;t\x1b\\", "\x1b(B"];
  const pieces = fc.array(fc.constantFrom("a", "😀", "\r", "\b", "\n", "b\n".repeat(170), "x".repeat(1999), ...codes));
  const property = fc.property(pieces, fc.nat(), (parts, seed) => {
    const bytes = Buffer.from(parts.join(""));
    const cut = Buffer.from(parts.slice(0, seed % (parts.length + 1)).join("")).length + (seed % 3);
    expect(rowsOf([bytes.subarray(0, cut)], [bytes.subarray(cut)])).toEqual(rowsOf([bytes]));
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("no row is long, and a copy has the line whole", () => {
  const log = `x${"😀".repeat(300_000)}\n`;
  const rows = rowsOf([log]);
  expect(rows.filter((row) => row.length > 2002 || !row.isWellFormed())).toEqual([]);
  expect(linesOf([log]).toText()).toBe(log);
});

test("a search goes from match to match, in either direction and around the ends", () => {
  const property = fc.property(fc.uniqueArray(fc.nat(699), { maxLength: 4 }), fc.nat(699), (hits, from) => {
    const lines = linesOf([
      Array.from({ length: 700 }, (_, row) => (hits.includes(row) ? "h\x1b[1mit\n" : "-\n")).join(""),
    ]);
    const sorted = hits.toSorted((a, b) => a - b);
    expect(lines.find(/hit/, from, 1)).toBe(sorted.find((row) => row > from) ?? sorted[0]);
    expect(lines.find(/hit/, from, -1)).toBe(sorted.findLast((row) => row < from) ?? sorted.at(-1));
  });
  fc.assert(property, { seed: 1 });
});
