/** A curve is cut into this many stretches, of which the lowest and highest points are drawn. */
const STRETCHES = 500;
const MAGNITUDE_MAX = 1e20;
/** Enough for a time in milliseconds. */
const DIGITS_MAX = 13;

export type Curve = [xs: number[], ys: (number | null)[]];

/** The numbers in a job's series of metrics, by name. Null is a number that is too large to plot, or was not finite. */
export class Series {
  readonly #columns = new Map<string, { lines: number[]; values: (number | null)[] }>();

  constructor(jsonLines: string) {
    for (const [line, text] of jsonLines.split("\n").entries()) {
      for (const [name, value] of Object.entries(parseLine(text))) {
        if (typeof value !== "number" && value !== null) continue;
        const column = this.#columns.get(name) ?? { lines: [], values: [] };
        this.#columns.set(name, column);
        column.lines.push(line);
        column.values.push(value === null ? null : plottable(value));
      }
    }
  }

  get names(): string[] {
    return [...this.#columns.keys()];
  }

  /**
   * Without `x`, the values are counted from 1. A line without `x` has that of the last line which had one.
   * Of the values at one `x`, as after a return to a checkpoint, the latest counts.
   */
  curve(x: string | undefined, y: string): Curve {
    const along = x === undefined ? undefined : this.#columns.get(x);
    const { lines = [], values = [] } = this.#columns.get(y) ?? {};
    const points = new Map<number, number | null>();
    let reached = -1;
    for (const [index, line] of lines.entries()) {
      while ((along?.lines[reached + 1] ?? Number.POSITIVE_INFINITY) <= line) reached++;
      const at = x === undefined ? index + 1 : along?.values[reached];
      if (typeof at === "number") points.set(at, values[index] ?? null);
    }
    const drawn = thin([...points].sort(([a], [b]) => a - b));
    return [drawn.map(([at]) => at), drawn.map(([, value]) => value)];
  }
}

/** uPlot never finishes an axis whose ends are extreme, or differ only in their last bits. */
function plottable(value: number): number | null {
  const size = Math.abs(value);
  if (size > MAGNITUDE_MAX) return null;
  if (size < 1 / MAGNITUDE_MAX) return 0;
  return Number(value.toPrecision(DIGITS_MAX));
}

type Point = [x: number, y: number | null];

/** Keeps the ends and every spike. */
function thin(points: Point[]): Point[] {
  if (points.length <= 2 * STRETCHES) return points;
  const size = Math.ceil(points.length / STRETCHES);
  const kept = new Set([points[0], points.at(-1)]);
  for (let start = 0; start < points.length; start += size) {
    const stretch = points.slice(start, start + size);
    const ranked = stretch.filter(([, y]) => y !== null).sort(([, a], [, b]) => (a ?? 0) - (b ?? 0));
    kept.add(ranked[0] ?? stretch[0]).add(ranked.at(-1));
  }
  return points.filter((point) => kept.has(point));
}

/** A series that a lost worker left can end inside a line. */
function parseLine(text: string): Record<string, unknown> {
  try {
    return JSON.parse(text) ?? {};
  } catch {
    return {};
  }
}
