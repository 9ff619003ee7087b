// Gives a job the environment that its `deps` describe: a build that jobs share, under a layer of the job's own.

import { createHash } from "node:crypto";
import os from "node:os";
import path from "node:path";
import { unlessAborted } from "../../../src/client/backoff.ts";
import { removeTree } from "../../../src/node/files.ts";
import { type DepsTool, describeDepsTool, kindOfDeps } from "../../../src/protocol/deps.ts";
import type { Account } from "../../machine/account.ts";
import { findDepsTool } from "../../machine/deps-tools.ts";
import { assignments, quote } from "../../process/shell-text.ts";
import { activate } from "../conda.ts";
import type { Variables } from "../environment.ts";
import { makeOwnFolder } from "../folders.ts";
import type { Waiter } from "../single-flight.ts";
import { runTool, ToolFailure } from "../tool.ts";
import type { Build, Builds } from "./builds.ts";
import { Contents, within } from "./contents.ts";
import { KINDS, type Kind } from "./kinds.ts";
import { EMPTY_COPY, fillCopy, PRINT_FINGERPRINT, printChecksums, runLayerScript } from "./scripts.ts";

/** The job's variables that change what the tools install. A new password does not. */
const STEERING_VARIABLE =
  /^(?!.*_(USERNAME|PASSWORD|TOKEN)$)((UV|PIP|CONDA|MAMBA|PIXI|CMAKE|SETUPTOOLS)_|TORCH_CUDA_ARCH_LIST$)/;
/** How many builds to try, when other jobs keep changing the shared one before this job can start. */
const DISCARDS_MAX = 3;

export interface DepsRequest {
  file: string;
  workDir: string;
  attemptDir: string;
  /** For what this job alone installs. */
  layerDir: string;
  account: Account | undefined;
  /** Set where people's builds are kept apart. */
  owner: string | undefined;
  /** What the scheduler looks for when it places such a job. */
  cacheKey: string;
  /** The agent's own variables, which are safe to set before privileges are dropped. */
  inherited: Variables;
  /** All of the job's variables so far. */
  env: Variables;
  /** The part of them that the job's spec gives. */
  given: Variables;
  secrets: Variables;
  /** Absent for a job without a snapshot. */
  unpackCode?(dir: string, waiter: Waiter): Promise<void>;
}

/** Resolves with the job's whole environment. */
export async function provideDeps(builds: Builds, request: DepsRequest, waiter: Waiter): Promise<Variables> {
  const { file, account, attemptDir } = request;
  const known = kindOfDeps(file);
  if (!known) throw new Error(`its agent is too old to build an environment from ${file}`);
  const user = { account, home: account?.home ?? os.homedir() };
  const program = await unlessAborted(findDepsTool(known.tool, user), waiter.signal);
  if (!program) throw new Error(`it has no ${describeDepsTool(known.tool)} that the job's user can run`);
  const deps = new Deps(request, KINDS[known.kind], known.tool, program);
  const key = await deps.readKey(waiter);
  for (let discards = 0; discards < DISCARDS_MAX; discards++) {
    const build = await builds.pin(key, attemptDir, waiter, (dir, leader) => deps.make(dir, leader));
    if (await deps.isIntact(build, waiter)) {
      builds.advertise(key, request.cacheKey);
      return deps.enter(build, waiter);
    }
    builds.discard(key, build);
  }
  throw new Error(`other jobs keep changing the environment from ${file}`);
}

class Deps {
  readonly #request: DepsRequest;
  readonly #kind: Kind;
  readonly #tool: DepsTool;
  readonly #program: string;
  readonly #file: string;
  readonly #contents: Contents;

  constructor(request: DepsRequest, kind: Kind, tool: DepsTool, program: string) {
    this.#request = request;
    this.#kind = kind;
    this.#tool = tool;
    this.#program = program;
    this.#file = within(".", request.file);
    this.#contents = new Contents(request.workDir, request.account);
  }

  /** A hash of all that decides what a build holds, and of whose it is. */
  async readKey(waiter: Waiter): Promise<string> {
    const { account, owner, given, secrets } = this.#request;
    const { texts, packages } = this.#contents;
    await unlessAborted(this.#kind.follow(this.#contents, this.#file), waiter.signal);
    const checksums = packages.size > 0 ? await this.#run(printChecksums(packages), "", waiter) : "";
    const isMentioned = (name: string) => [...texts.values()].some((text) => text.includes(`\${${name}}`));
    const variables = Object.entries({ ...given, ...secrets })
      .filter(([name]) => STEERING_VARIABLE.test(name) || (name in given && isMentioned(name)))
      .sort();
    const content = [account?.uid, owner, this.#file, [...texts], checksums, variables];
    return createHash("sha256").update(JSON.stringify(content)).digest("hex");
  }

  async make(dir: string, leader: Waiter): Promise<Build> {
    const { account, unpackCode } = this.#request;
    // The folder is the agent's own until the agent has finished writing in it.
    makeOwnFolder(dir, undefined);
    await unpackCode?.(path.join(dir, "copy"), leader);
    makeOwnFolder(dir, account);
    const run = (script: string) => this.#run(script, dir, leader);
    const { build, printActivation } = this.#kind;
    await this.#run(`${fillCopy(this.#contents, unpackCode !== undefined)}\n${build}`, dir, leader, "building");
    const activation = printActivation ? await run(`cd "$build/copy"; ${printActivation}`) : "";
    const fixed = (await run(runLayerScript('detach "$build"'))).split("\n");
    // A package's bytes are part of the key, so its copy is never stale.
    const perJob = fixed.filter((project) => project && !this.#contents.packages.has(project));
    const kibibytes = Number.parseInt(await run(`${EMPTY_COPY}; du -sk "$build" || :`), 10);
    return { dir, bytes: kibibytes * 1024, fingerprint: await run(PRINT_FINGERPRINT), activation, perJob };
  }

  /** False if a job has gone round its layer, as `conda install` does, or the environment's Python has been removed. */
  async isIntact({ dir, fingerprint }: Build, waiter: Waiter): Promise<boolean> {
    return (await this.#run(PRINT_FINGERPRINT, dir, waiter)) === fingerprint;
  }

  async enter(build: Build, waiter: Waiter): Promise<Variables> {
    const { layerDir, account, unpackCode } = this.#request;
    await removeTree(layerDir);
    makeOwnFolder(layerDir, account);
    await this.#run(runLayerScript(`layer "$build" ${quote(layerDir)} "$job"`), build.dir, waiter);
    const env = await this.#activate(build, waiter);
    const pip = this.#tool === "uv" ? `${quote(this.#program)} pip` : "python -m pip";
    // A `--workdir` is never written to, so it must hold its own compiled code.
    for (const project of unpackCode ? build.perJob : []) {
      const script = `cd "$job"; unset PYTHONNOUSERSITE; export ${assignments(env)}
        ${pip} install --no-deps --editable ./${quote(project)}`;
      await this.#run(script, build.dir, waiter, "installing the project into");
    }
    return env;
  }

  async #activate({ dir, activation }: Build, { signal }: Waiter): Promise<Variables> {
    const { layerDir, workDir } = this.#request;
    const { PYTHONHOME: _home, VIRTUAL_ENV: _agentsOwn, ...env } = this.#request.env;
    const bin = path.join(layerDir, "bin");
    if (this.#tool === "uv") {
      // UV_PROJECT_ENVIRONMENT and UV_NO_SYNC keep `uv run` from making another environment.
      const ofUv = { UV: this.#program, UV_PROJECT_ENVIRONMENT: layerDir, UV_NO_SYNC: "1" };
      return { ...env, PATH: `${bin}:${env.PATH}`, VIRTUAL_ENV: layerDir, ...ofUv };
    }
    const copy = path.join(dir, "copy");
    // The tool has quoted the copy's path only if it needs that.
    const script = activation.replaceAll(copy, () => (activation.includes(`'${copy}`) ? workDir : quote(workDir)));
    const prefix = this.#prefixIn(dir);
    const { PYTHONNOUSERSITE: _hidesLayer, ...active } = await activate({
      ...this.#request,
      env,
      prefix,
      script,
      signal,
    });
    return { ...active, PATH: `${bin}:${active.PATH}`, PYTHONUSERBASE: layerDir };
  }

  #prefixIn(buildDir: string): string {
    const { prefix } = this.#kind;
    // Mamba registers it under its folder's name, which must not be one that a job may give to `--conda`.
    return path.join(buildDir, prefix ? path.join("copy", path.dirname(this.#file), prefix) : "labq-env");
  }

  /** Runs a script as the job's user and with the job's variables. With `doing`, its output is shown as progress. */
  async #run(script: string, buildDir: string, { signal, progress }: Waiter, doing?: string): Promise<string> {
    const { account, inherited, env, workDir, secrets } = this.#request;
    const file = this.#file;
    const what = `${doing ?? "preparing"} the environment from ${file}`;
    const names = { tool: this.#program, file, dir: `./${path.dirname(file)}`, job: workDir, build: buildDir };
    const settings = { PATH: `${env.PATH}:/usr/bin:/bin`, NO_COLOR: "1", UV_NO_WRAP: "1", PYTHONNOUSERSITE: "1" };
    // The tools keep their downloads in the home, which a system account may lack.
    const input = `labq_main() {
      set -e; export ${assignments({ ...env, ...settings })}
      unset VIRTUAL_ENV PYTHONHOME PYTHONPATH UV_NO_EDITABLE PIXI_PROJECT_MANIFEST
      ${assignments({ ...names, prefix: this.#prefixIn(buildDir) })}
      ${doing ? '[ -w "$HOME" ] || { export HOME="$build/home"; mkdir -p "$HOME"; }' : ""}
      ${script}
    }`;
    const onLine = (line: string) => {
      const shown = withoutSecrets(line, Object.values(secrets));
      if (doing) progress(shown ? `${what}: ${shown}` : what);
    };
    onLine("");
    const run = { argv: ["/bin/sh"], account, env: inherited, signal, onLine };
    const { isOk, stdout, output } = await runTool({ ...run, input: `${input}\n${RUN_MAIN}\n`, keepsInputOpen: true });
    if (!isOk) throw new ToolFailure(what, output);
    return stdout;
  }
}

/** Standard input ends when the agent dies. The build then ends too, since the next agent begins another. */
const RUN_MAIN = "exec 3<&0; { cat <&3; kill -s KILL 0; } >/dev/null 2>&1 & labq_main </dev/null 3<&-; exit";

/** Everybody can read a job's progress. An address may hold a password, and a line may end halfway through a secret. */
function withoutSecrets(line: string, secrets: string[]): string {
  const starts = secrets.flatMap((secret) => secret.split("\n")).flatMap((part) => part.trim().slice(0, 4) || []);
  const cuts = [line.search(/\S+:\/\//), ...starts.map((start) => line.indexOf(start))].filter((at) => at >= 0);
  return line
    .slice(0, Math.min(line.length, ...cuts))
    .replace(/\s+/g, " ")
    .trim();
}
