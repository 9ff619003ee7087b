// The agent's folder: whose it is, and that only one agent uses it.
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { readRecord, withoutDisk, writeRecord } from "../../src/node/files.ts";
import { lockFolder } from "../../src/node/lock.ts";
import { machineId } from "../../src/node/processes.ts";
import { SetupError } from "../../src/node/setup-error.ts";

const FORMAT = 1;
const SPARE_FILES = 256;
const SET_ASIDE_PREFIX = "before-joining-";

export interface Identity {
  format: number;
  name: string;
  journalId: string;
  /** Where the folder was made. A copy elsewhere would report attempts that it is not running. */
  home: { machineId: string; path: string };
  /** Both are set once the agent has joined. */
  url?: string;
  credential?: string;
}

export class StateDir {
  readonly path: string;
  readonly attempts: string;
  readonly work: string;
  readonly checkpoints: string;
  readonly metrics: string;
  readonly code: string;
  readonly environments: string;
  readonly trees: string;
  readonly slurm: string;

  constructor(dir: string) {
    // Jobs that run as other users pass through the parents.
    fs.mkdirSync(path.dirname(dir), { recursive: true });
    fs.mkdirSync(dir, { recursive: true, mode: 0o700 });
    this.path = fs.realpathSync(dir);
    this.attempts = path.join(this.path, "attempts");
    this.work = path.join(this.path, "work");
    this.checkpoints = path.join(this.path, "checkpoints");
    this.metrics = path.join(this.path, "metrics");
    this.code = path.join(this.path, "code");
    this.environments = path.join(this.path, "environments");
    this.trees = path.join(this.path, "trees");
    this.slurm = path.join(this.path, "slurm");
  }

  /** Takes the folder for this process, or says why it cannot be had. `name` is needed only the first time. */
  open(name: string | undefined, defaultName: string): Identity {
    const home = { machineId: machineId(), path: this.path };
    const known = this.readIdentity();
    if (known) this.#checkOwnership(known, home, name);
    // Frees an inode for the lock, so that an agent can start on a full disk and clear it.
    fs.rmSync(path.join(this.path, "spare", "lock"), { force: true });
    lockFolder(this.path);
    for (const dir of [this.attempts, this.code]) fs.mkdirSync(dir, { recursive: true, mode: 0o700 });
    // A job that runs as another user passes through these, and cannot list them.
    for (const dir of [this.work, this.checkpoints, this.metrics, this.environments]) {
      fs.mkdirSync(dir, { recursive: true });
      fs.chmodSync(dir, 0o711);
    }
    // The name is fixed only once the agent has joined, so that one which the scheduler refused can be changed.
    if (known && (known.credential !== undefined || (name ?? known.name) === known.name)) return known;
    return this.save({ format: FORMAT, name: name ?? defaultName, journalId: randomBytes(12).toString("hex"), home });
  }

  /** Empty files that a supervisor renames to record a job's end, when the disk has no inode for a new file. */
  replenishSpares(): void {
    const dir = path.join(this.path, "spare");
    withoutDisk(() => {
      fs.mkdirSync(dir, { recursive: true, mode: 0o700 });
      const present = new Set(fs.readdirSync(dir));
      for (const name of ["lock", ...Array.from({ length: SPARE_FILES }, (_, index) => `${index}`)])
        if (!present.has(name)) fs.writeFileSync(path.join(dir, name), "");
    });
  }

  readIdentity(): Identity | undefined {
    return readRecord<Identity>(path.join(this.path, "identity.json"));
  }

  save(identity: Identity): Identity {
    if (workerIdOf(identity) !== workerIdOf(this.readIdentity())) this.#setCheckpointsAside();
    writeRecord(path.join(this.path, "identity.json"), identity, { flush: true });
    return identity;
  }

  /** They are named by job id, and a cluster that this worker is new to may have other jobs with those ids. */
  #setCheckpointsAside(): void {
    const prefix = `${SET_ASIDE_PREFIX}${Date.now()}-`;
    for (const name of fs.readdirSync(this.checkpoints).filter((each) => !each.startsWith(SET_ASIDE_PREFIX)))
      fs.renameSync(path.join(this.checkpoints, name), path.join(this.checkpoints, prefix + name));
  }

  #checkOwnership(known: Identity, home: Identity["home"], name: string | undefined): void {
    if (known.format > FORMAT) throw new SetupError(`${this.path} was written by a newer labq; upgrade this one`);
    if (known.home.machineId !== home.machineId || known.home.path !== home.path) {
      const origin = known.home.path === home.path ? "on another machine" : `at ${known.home.path}`;
      throw new SetupError(
        `${this.path} is a copy of worker ${known.name}'s state folder, made ${origin}; give this agent an empty --state`,
      );
    }
    if (known.credential !== undefined && name !== undefined && name !== known.name) {
      throw new SetupError(`${this.path} belongs to worker ${known.name}; give ${name} its own --state`);
    }
  }
}

/** The subject of its credential, which is a JWT. It stays the same in a restored cluster, under any signing key. */
function workerIdOf(identity: Identity | undefined): string | undefined {
  const claims = identity?.credential?.split(".")[1];
  return claims && (JSON.parse(Buffer.from(claims, "base64url").toString()) as { sub: string }).sub;
}
