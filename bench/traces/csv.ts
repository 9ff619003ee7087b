import { readFileSync } from "node:fs";
import { CsvError, parse } from "csv-parse/sync";

/** Input that cannot be simulated. The message is for the person who gave it. */
export class TraceError extends Error {}

interface Bounds {
  min?: number;
  max?: number;
  isWhole?: boolean;
  /** Stands in for an empty cell or a missing column. Without it they are errors. */
  fallback?: number;
}

const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;

export class Row {
  readonly #place: string;
  readonly #columns: string[];
  readonly #cells: string[];

  constructor(place: string, columns: string[], cells: string[]) {
    this.#place = place;
    this.#columns = columns;
    this.#cells = cells;
  }

  /** Empty if the file has no such column. */
  text(column: string): string {
    return this.#cells[this.#columns.indexOf(column)] ?? "";
  }

  number(column: string, { min = 0, max = Number.MAX_SAFE_INTEGER, isWhole = true, fallback }: Bounds = {}): number {
    const text = this.text(column);
    if (text === "" && fallback !== undefined) return fallback;
    const value = DECIMAL.test(text) ? Number(text) : Number.NaN;
    if (value >= min && value <= max && (!isWhole || Number.isInteger(value))) return value;
    const range = max === Number.MAX_SAFE_INTEGER ? `of ${min} or more` : `from ${min} to ${max}`;
    throw this.error(column, `${isWhole ? "a whole number" : "a number"} ${range}`);
  }

  error(column: string, expected: string): TraceError {
    const found = JSON.stringify(this.text(column));
    return new TraceError(`${this.#place}, column ${column}: expected ${expected}, found ${found}`);
  }
}

/** The rows under the header, of which there is at least one. Column names are in lower case. */
export function readRows(file: string, requiredColumns: string[]): Row[] {
  const [header, ...records] = readRecords(file);
  if (!header) throw new TraceError(`${file}: is empty`);
  const columns = header.cells.map((cell) => cell.toLowerCase());
  const missing = requiredColumns.find((column) => !columns.includes(column));
  if (missing) throw new TraceError(`${file}, line ${header.line}, column ${missing}: is missing from the header`);
  const repeated = columns.find((column, index) => column !== "" && columns.indexOf(column) < index);
  if (repeated) throw new TraceError(`${file}, line ${header.line}, column ${repeated}: is in the header twice`);
  if (records.length === 0) throw new TraceError(`${file}: has no rows under its header`);

  return records.map(({ line, cells }) => {
    const place = `${file}, line ${line}`;
    if (cells.length === columns.length) return new Row(place, columns, cells);
    const column = columns[cells.length] ?? columns.length + 1;
    throw new TraceError(`${place}, column ${column}: expected ${columns.length} cells, found ${cells.length}`);
  });
}

function readRecords(file: string): { line: number; cells: string[] }[] {
  const records: { line: number; cells: string[] }[] = [];
  try {
    parse(readFileSync(file), {
      bom: true,
      trim: true,
      // Left to itself, the parser expects the first line's ending on every line.
      record_delimiter: ["\r\n", "\n", "\r"],
      relax_column_count: true,
      on_record: (cells, { lines }) => {
        if (cells.some((cell) => cell !== "")) records.push({ line: lines, cells });
        return null;
      },
    });
  } catch (error) {
    if (error instanceof CsvError) {
      throw new TraceError(`${file}, line ${error.lines}, column ${Number(error.column) + 1}: ${error.message}`);
    }
    if (error instanceof Error && "syscall" in error) throw new TraceError(`${file}: cannot be read: ${error.message}`);
    throw error;
  }
  return records;
}
