// Prepares the attempts of jobs that Slurm's commands submitted.

import fs from "node:fs";
import path from "node:path";
import { unlessAborted } from "../../src/client/backoff.ts";
import type { Client } from "../../src/client/client.ts";
import { type AttemptRef, keyOf, type Order } from "../../src/protocol/frames.ts";
import { specOf } from "../../src/protocol/order-spec.ts";
import type { Bundle } from "../../src/protocol/slurm/bundle.ts";
import { JOB_TOKEN_VARIABLE } from "../../src/protocol/slurm/commands.ts";
import type { SlurmJob } from "../../src/protocol/slurm/job.ts";
import type { Account } from "../machine/account.ts";
import type { StateDir } from "../machine/state-dir.ts";
import { lookUp } from "../paths/lookup.ts";
import type { Variables } from "../prepare/environment.ts";
import { type CommandFolders, Commands } from "./commands.ts";
import { removeScript, type Script, saveScript } from "./script.ts";
import { submittedVariables } from "./variables.ts";

/** An array's tasks share a bundle, so the last few are kept. */
const BUNDLES_KEPT_MAX = 4;
const KEEP_MS = 60_000;

/** It is journalled, so it is plain data. */
export interface Unbundled {
  submitted: Variables;
  /** What the job's commands sign in with. */
  login: Record<"LABQ_URL" | typeof JOB_TOKEN_VARIABLE, string>;
  script?: Script;
  /** Absent in a container, which cannot run them. */
  commands?: CommandFolders;
  /** The submitter's, in octal. */
  umask?: string;
}

export class BatchJobs {
  readonly #client: Client;
  readonly #scriptsDir: string;
  readonly #commands: Commands;
  readonly #bundles = new Map<string, Bundle>();

  constructor(state: StateDir, client: Client, hasOtherUsers: boolean) {
    this.#client = client;
    this.#scriptsDir = path.join(state.slurm, "scripts");
    this.#commands = new Commands(state.slurm, hasOtherUsers);
  }

  /** Deletes the scripts of ended attempts, and points the commands of running ones at this agent's labq. */
  recover(isRunning: (key: string) => boolean): void {
    if (!fs.existsSync(path.dirname(this.#scriptsDir))) return;
    // The next job tries again, and reports the failure.
    this.#commands.provide().catch(() => {});
    for (const key of fs.existsSync(this.#scriptsDir) ? fs.readdirSync(this.#scriptsDir) : [])
      if (!isRunning(key)) removeScript(path.join(this.#scriptsDir, key));
  }

  async unbundle(order: Order, slurm: SlurmJob, account: Account | undefined, signal: AbortSignal): Promise<Unbundled> {
    const { bundle, credential } = await this.#fetch(order, slurm, signal);
    const isInContainer = specOf(order).image !== undefined;
    // Slurm gives these under any --export. A job inherits them, unless the agent was started without.
    const names: Variables =
      account || isInContainer || process.env.USER ? {} : { USER: slurm.user, LOGNAME: slurm.user };
    const { TMPDIR, ...submitted } = submittedVariables({ ...names, ...bundle.env }, isInContainer);
    const tmpDir = TMPDIR && path.isAbsolute(TMPDIR) ? lookUp(TMPDIR, account).catch(() => undefined) : undefined;
    const hasTmpDir = tmpDir && (await unlessAborted(tmpDir, signal))?.kind === "folder";
    return {
      submitted: TMPDIR && hasTmpDir ? { ...submitted, TMPDIR } : submitted,
      login: { LABQ_URL: this.#client.url, [JOB_TOKEN_VARIABLE]: credential },
      script: slurm.kind === "script" ? this.#saveScript(order.ref, bundle, account) : undefined,
      commands: isInContainer ? undefined : await this.#commands.provide(),
      umask: /^[0-7]{1,4}$/.exec(submitted.SLURM_UMASK ?? "")?.[0],
    };
  }

  tidyAfter(order: Order): void {
    if (specOf(order).slurm?.kind === "script") removeScript(path.join(this.#scriptsDir, keyOf(order.ref)));
  }

  async #fetch(
    { ref, owner }: Order,
    slurm: SlurmJob,
    signal: AbortSignal,
  ): Promise<{ bundle: Bundle; credential: string }> {
    const key = `${owner} ${slurm.bundle}`;
    const kept = this.#bundles.get(key);
    const patient = this.#client.with({ patienceMs: Number.POSITIVE_INFINITY, signal });
    const body = { ref, hasBundle: kept !== undefined };
    const { credential, bundle = kept } = await patient.call("revealBundle", { body });
    if (!bundle) throw new Error("the scheduler sent no environment for it");
    if (!this.#bundles.has(key)) {
      this.#bundles.set(key, bundle);
      setTimeout(() => this.#bundles.delete(key), KEEP_MS).unref();
      for (const old of [...this.#bundles.keys()].slice(0, -BUNDLES_KEPT_MAX)) this.#bundles.delete(old);
    }
    return { bundle, credential };
  }

  #saveScript(ref: AttemptRef, { script }: Bundle, account: Account | undefined): Script {
    if (script === undefined) throw new Error("its bundle has no script");
    return saveScript(path.join(this.#scriptsDir, keyOf(ref)), Buffer.from(script, "base64"), account);
  }
}
