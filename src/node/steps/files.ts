import fs from "node:fs";
import path from "node:path";
import { Writable } from "node:stream";
import { messageOf } from "../../protocol/format.ts";

const { O_APPEND, O_CREAT, O_TRUNC, O_WRONLY } = fs.constants;

/** The files that tasks write to. Each is opened once, with its folders, and a full disk stops no task. */
export class OutputFiles {
  readonly #streams = new Map<string, Writable>();
  readonly #isAppending: boolean;
  readonly #complain: (message: string) => void;

  constructor(isAppending: boolean, complain: (message: string) => void) {
    this.#isAppending = isAppending;
    this.#complain = complain;
  }

  open(file: string): Writable {
    const known = this.#streams.get(file);
    if (known) return known;
    fs.mkdirSync(path.dirname(file), { recursive: true });
    // Others may write to it too, such as the job's own command.
    const fd = fs.openSync(file, O_WRONLY | O_CREAT | O_APPEND | (this.#isAppending ? 0 : O_TRUNC));
    let isFailing = false;
    const stream = new Writable({
      write: (bytes: Buffer, _, done) =>
        fs.writeFile(fd, bytes, (error) => {
          if (error && !isFailing) this.#complain(`output for ${file} is being lost: ${messageOf(error)}`);
          isFailing = error !== null;
          done();
        }),
      final: (done) => fs.close(fd, () => done()),
    });
    this.#streams.set(file, stream.setMaxListeners(0));
    return stream;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#streams.values()].map((stream) => new Promise((resolve) => stream.end(resolve))));
  }
}
