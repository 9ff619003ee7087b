import { crc32 } from "node:zlib";
import { isDepsTool } from "../../src/protocol/deps.ts";
import { LACKS_MAX } from "../../src/protocol/limits.ts";
import { splitNeed } from "../../src/protocol/worker.ts";
import type { Lack } from "../connection/session-host.ts";
import { exists } from "../paths/lookup.ts";
import type { CommonUser } from "./account.ts";
import { findCondaEnvironment } from "./conda.ts";
import { findRuntime } from "./container-runtime.ts";
import { findDepsTool } from "./deps-tools.ts";

const RECHECK_MS = 5000;
/** A check that takes longer, as on a hung mount, counts as a lack. An offer lasts longer than this. */
const PATIENCE_MS = 2500;
/** How long a lack that the scheduler has asked about twice is taken to be one that a job still waits for. */
const WANTED_MS = 3_600_000;
const DROPPED_REMEMBERED_MAX = 100_000;

/** What jobs have asked of this machine and it lacks. The agent looks again by itself, so the scheduler asks only once. */
export class Needs {
  /** Each lack, with the time until which it counts as wanted. Oldest first. */
  readonly #lacking = new Map<string, number>();
  /** Checksums of the lacks that were dropped for room. */
  readonly #dropped = new Set<number>();
  readonly #checks = new Map<string, Promise<boolean>>();
  readonly #user: CommonUser;

  constructor(user: CommonUser, onChange: () => void) {
    this.#user = user;
    const recheck = async () => {
      for (const need of this.lacks()) if ((await this.#has(need)) && this.#lacking.delete(need)) onChange();
      setTimeout(recheck, RECHECK_MS).unref();
    };
    void recheck();
  }

  lacks(): string[] {
    return [...this.#lacking.keys()];
  }

  async check(needs: string[]): Promise<Lack | undefined> {
    const need = await this.findLack(needs);
    return need === undefined ? undefined : { need, isListed: this.#list(need) };
  }

  async findLack(needs: string[]): Promise<string | undefined> {
    const found = await Promise.all(needs.map((need) => this.#has(need)));
    return needs[found.indexOf(false)];
  }

  /**
   * The agent is not told when a job is cancelled, so it finds out by dropping a lack: if a job still waits, the
   * scheduler asks again. Such a lack never displaces another that is wanted, so the asking comes to an end.
   */
  #list(need: string): boolean {
    if (this.#lacking.has(need)) return true;
    const nowMs = performance.now();
    let isWanted = this.#dropped.has(crc32(need));
    if (this.#lacking.size >= LACKS_MAX) {
      const unwanted = [...this.#lacking].find(([, wantedUntilMs]) => wantedUntilMs <= nowMs)?.[0];
      if (unwanted === undefined && isWanted) return false;
      // A new lack in a full list counts as wanted, so that the jobs which filled the list fail before a later one.
      isWanted ||= unwanted === undefined;
      this.#drop(unwanted ?? this.#lacking.keys().next().value ?? "");
    }
    this.#lacking.set(need, isWanted ? nowMs + WANTED_MS : 0);
    return true;
  }

  #drop(need: string): void {
    this.#lacking.delete(need);
    this.#dropped.add(crc32(need));
    if (this.#dropped.size > DROPPED_REMEMBERED_MAX) this.#dropped.delete(this.#dropped.values().next().value ?? 0);
  }

  async #has(need: string): Promise<boolean> {
    const check =
      this.#checks.get(need) ??
      isPresent(need, this.#user)
        .catch(() => false)
        .finally(() => this.#checks.delete(need));
    this.#checks.set(need, check);
    const { promise, resolve } = Promise.withResolvers<boolean>();
    const timer = setTimeout(resolve, PATIENCE_MS, false);
    return Promise.race([check, promise]).finally(() => clearTimeout(timer));
  }
}

/** A kind that this agent does not know is one that it cannot provide. */
async function isPresent(need: string, user: CommonUser): Promise<boolean> {
  const [kind, which] = splitNeed(need);
  if (kind === "conda") return (await findCondaEnvironment(which, user)) !== undefined;
  if (kind === "runtime") return (await findRuntime(which === "apptainer", user.account)) !== undefined;
  if (kind === "tool") return isDepsTool(which) && (await findDepsTool(which, user)) !== undefined;
  if (kind !== "path" && kind !== "folder") return false;
  return exists(which, user.account, kind === "folder" ? kind : undefined);
}
