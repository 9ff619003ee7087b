import path from "node:path";
import { readAt, readRecord, writeRecord } from "../../src/node/files.ts";

const SECRETS_FILE = "secrets.json";

/** The secrets stay in the attempt's folder as long as its output does, so that a restarted agent can mask them. */
export function saveSecrets(attemptDir: string, values: string[]): void {
  writeRecord(path.join(attemptDir, SECRETS_FILE), values);
}

/** Reads a job's output with its secrets starred out, byte for byte, so that offsets stay the same. */
export class Masker {
  readonly #output: string;
  readonly #attemptDir: string;
  #loaded: Buffer[] | undefined;

  constructor(output: string, attemptDir: string) {
    this.#output = output;
    this.#attemptDir = attemptDir;
  }

  /** Looks past both ends of the range, where the rest of a secret may lie. */
  async read(offset: number, length: number): Promise<Buffer> {
    const before = Math.min(offset, this.#longest());
    const bytes = await readAt(this.#output, offset - before, before + length + this.#longest());
    return this.mask(bytes).subarray(before, before + length);
  }

  /** How much can be shown while the job may write more: all but an end that could be the start of a secret. */
  async safeEnd(writtenBytes: number): Promise<number> {
    const length = Math.min(writtenBytes, this.#longest());
    const tail = length > 0 ? await readAt(this.#output, writtenBytes - length, length) : Buffer.alloc(0);
    for (let held = tail.length; held > 0; held--) {
      const isStart = (secret: Buffer) =>
        held < secret.length && secret.compare(tail, tail.length - held, tail.length, 0, held) === 0;
      if (this.#secrets().some(isStart)) return writtenBytes - held;
    }
    return writtenBytes;
  }

  mask(bytes: Buffer): Buffer {
    const masked = this.#secrets().length > 0 ? Buffer.from(bytes) : bytes;
    for (const secret of this.#secrets()) {
      for (let at = bytes.indexOf(secret); at >= 0; at = bytes.indexOf(secret, at + 1))
        masked.fill("*", at, at + secret.length);
    }
    return masked;
  }

  maskText(text: string): string {
    if (this.#secrets().length === 0) return text;
    const bytes = Buffer.from(text);
    return this.#secrets().some((secret) => bytes.includes(secret)) ? this.mask(bytes).toString() : text;
  }

  #longest(): number {
    return Math.max(0, ...this.#secrets().map(({ length }) => length));
  }

  /** Safe to cache, since secrets are saved before the job starts. Trimmed, since a shell's `echo $SECRET` trims too. */
  #secrets(): Buffer[] {
    this.#loaded ??= (readRecord<string[]>(path.join(this.#attemptDir, SECRETS_FILE)) ?? []).map((value) =>
      Buffer.from(value.trim() || value),
    );
    return this.#loaded;
  }
}
