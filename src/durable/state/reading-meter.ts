import type { Sql, SqlValue } from "../host.ts";

/** Reading this much takes about as long as a small request does. */
const READS_PER_REQUEST = 100;
const CHARACTERS_PER_READ = 2000;

/** Counts what a request reads, so that the rate limit can charge a large page as many requests. */
export class ReadingMeter {
  #reads = 0;

  watching(sql: Sql): Sql {
    return {
      run: (query, ...values) => sql.run(query, ...values),
      all: <Row extends Record<string, SqlValue>>(query: string, ...values: SqlValue[]) => {
        const rows = sql.all<Row>(query, ...values);
        this.#reads += Math.max(1, rows.length);
        for (const row of rows) {
          for (const column in row)
            if (typeof row[column] === "string") this.#reads += row[column].length / CHARACTERS_PER_READ;
        }
        return rows;
      },
    };
  }

  reset(): void {
    this.#reads = 0;
  }

  /** How many small requests the reads since the reset are worth. The items of an answer count too, since some come from memory. */
  requestsFor(answer: unknown): number {
    const items = Object.values(typeof answer === "object" ? (answer ?? {}) : {}).reduce(
      (sum: number, list) => sum + (Array.isArray(list) ? list.length : 0),
      0,
    );
    return Math.floor((this.#reads + items) / READS_PER_REQUEST);
  }
}
