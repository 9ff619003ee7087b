// Apart from output.ts because string-width is slow to load, and Slurm's commands do without it.

import stringWidth from "string-width";
import { plain } from "./output.ts";

export type Cell = string | number | null | undefined;

/** The last column is never padded, so it is the place for long text. */
export function table(rows: Cell[][]): string {
  const cells = rows.map((row) => row.map((cell) => plain(`${cell ?? "-"}`)));
  const widths = (cells[0] ?? []).map((_, column) =>
    cells.reduce((widest, row) => Math.max(widest, stringWidth(row[column] ?? "")), 0),
  );
  const pad = (cell: string, column: number) => cell + " ".repeat((widths[column] ?? 0) - stringWidth(cell));
  return cells.map((row) => row.map(pad).join("  ").trimEnd()).join("\n");
}
