import { expect, test } from "vitest";
import { Series } from "../../web/parts/curves/series.ts";

const seriesOf = (lines) => new Series(lines.map((line) => `${JSON.stringify(line)}\n`).join(""));

test("a value belongs to the last step given, and of a repeated step the later value counts", () => {
  const series = seriesOf([
    { loss: 9, note: "text" },
    { step: 1, loss: 3 },
    { step: 2, loss: 2 },
    { accuracy: 0.5 },
    { step: 2, loss: null },
    { step: 0, loss: 4 },
  ]);
  expect(series.names).toEqual(["loss", "step", "accuracy"]);
  expect(series.curve("step", "loss")).toEqual([
    [0, 1, 2],
    [4, 3, null],
  ]);
  expect(series.curve("step", "accuracy")).toEqual([[2], [0.5]]);
  expect(series.curve(undefined, "loss")).toEqual([
    [1, 2, 3, 4, 5],
    [9, 3, 2, null, 4],
  ]);
  expect(series.curve("epoch", "loss")).toEqual([[], []]);
});

test("a long curve is thinned, and keeps its ends and its spikes", () => {
  const lines = Array.from({ length: 50_000 }, (_, step) => ({ step, loss: step === 31_337 ? 99 : Math.sin(step) }));
  const [xs, ys] = seriesOf(lines).curve("step", "loss");
  expect(xs.length).toBeLessThan(1100);
  expect([xs[0], xs.at(-1), ys[xs.indexOf(31_337)]]).toEqual([0, 49_999, 99]);
});
