import { plain } from "./output.ts";
import { stringWidth } from "./width.ts";

export type Cell = string | number | null | undefined;

/** The last column is never padded, so it is the place for long text. */
export function table(rows: Cell[][]): string {
  const cells = rows.map((row) => row.map((cell) => plain(`${cell ?? "-"}`)));
  const widths = (cells[0] ?? []).map((_, column) =>
    cells.reduce((widest, row) => Math.max(widest, widthOf(row[column] ?? "")), 0),
  );
  const pad = (cell: string, column: number) => cell + " ".repeat((widths[column] ?? 0) - widthOf(cell));
  return cells.map((row) => row.map(pad).join("  ").trimEnd()).join("\n");
}

/** Most tables hold only ASCII and labq's own two signs, each of which takes one column. */
function widthOf(cell: string): number {
  return /^[ -~\u00d7\u2026]*$/.test(cell) ? cell.length : stringWidth(cell);
}
