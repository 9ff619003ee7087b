// Numbers the steps that one machine starts in a job, and knows what the running ones hold.
//
// It is a folder with an entry for each number: a file while the step runs, and then a symlink. Only one process can
// make the next entry, and one that does has seen all the earlier ones. So there is no lock that a kill could leave.

import fs from "node:fs";
import path from "node:path";
import { hasCode, readRecord, withoutDisk } from "../files.ts";
import { isRunning, statOf } from "../processes.ts";
import { SetupError } from "../setup-error.ts";

/** What a step has of one node. Cards are positions among the job's. */
export interface Holding {
  rank: number;
  cpus: number;
  cards: number[];
}

interface Entry {
  /** The caller, as PID:START. */
  holder: string;
  holdings: Holding[];
}

export class Ledger {
  readonly #dir: string;
  readonly #firstNumber: number;

  constructor(dir: string, firstNumber = 0) {
    this.#dir = dir;
    this.#firstNumber = firstNumber;
    fs.mkdirSync(dir, { recursive: true, mode: 0o700 });
    if (fs.lstatSync(dir).uid !== process.getuid?.()) throw new SetupError(`${dir} belongs to another user`);
  }

  /** `choose` is given what other steps hold, and returns undefined if too little is left. */
  claim<Choice extends { holdings: Holding[] }>(
    choose: (held: Holding[]) => Choice | undefined,
  ): (Choice & { number: number }) | undefined {
    for (;;) {
      const entries = fs.readdirSync(this.#dir, { withFileTypes: true }).filter(({ name }) => /^\d+$/.test(name));
      const number = entries.reduce((next, { name }) => Math.max(next, Number(name) + 1), this.#firstNumber);
      const held = entries.flatMap((entry) => {
        const record = entry.isFile() ? readRecord<Entry>(this.#file(entry.name)) : undefined;
        return record && isRunning(record.holder) ? record.holdings : [];
      });
      const choice = choose(held);
      if (!choice) return undefined;
      const draft = this.#file(`draft-${process.pid}`);
      const entry: Entry = { holder: statOf(process.pid)?.identity ?? "", holdings: choice.holdings };
      try {
        fs.writeFileSync(draft, JSON.stringify(entry));
        fs.linkSync(draft, this.#file(number));
        return { ...choice, number };
      } catch (error) {
        if (!hasCode(error, "EEXIST")) throw error;
      } finally {
        fs.rmSync(draft, { force: true });
      }
    }
  }

  /** Only saves later claims some reading, since what a caller holds is free once it has gone. */
  release(number: number): void {
    const draft = this.#file(`released-${number}`);
    withoutDisk(() => {
      fs.symlinkSync("released", draft);
      fs.renameSync(draft, this.#file(number));
    });
  }

  #file(name: string | number): string {
    return path.join(this.#dir, `${name}`);
  }
}
