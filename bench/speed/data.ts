// Datasets, beside `rsync -a` over ssh. Both ends are on this machine, so this measures work and not a network.

import { execFile } from "node:child_process";
import { hash, randomFillSync } from "node:crypto";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { promisify } from "node:util";
import { waitForEnd } from "../../cli/jobs/follow.ts";
import { startLocalCluster } from "../../cli/machine/local-cluster.ts";
import { createClient } from "../../src/node/network.ts";
import { OBJECT_BYTES_MAX } from "../../src/protocol/data/tree.ts";
import { formatBytes } from "../../src/protocol/format.ts";
import { KIB, MIB } from "../../src/protocol/limits.ts";
import type { Figure, Scale } from "./figure.ts";
import { Labq, SECRETS } from "./labq.ts";
import { startOpenSsh } from "./openssh.ts";
import { peakMiBOf, runForPeakMiB } from "./peak-memory.ts";
import { alternate, median, timeMs } from "./sampling.ts";
import { startTimer } from "./start-signal.ts";
import { Workbench } from "./workbench.ts";

const run = promisify(execFile);
const MEMORY_TARGET: Figure["target"] = ["at most", 400];
/** A Worker that does nothing but store a request's body under its hash. */
const BARE_STORE = `class Unused {}
export { Unused as Scheduler, Unused as Relay, Unused as Directory, Unused as Offloader };
export default {
  async fetch({ url, body }, { FILES }) {
    await FILES.put("object", body, { sha256: url.slice(-64) });
    return Response.json({});
  },
};`;

interface Folder {
  files: number;
  fileBytes: number;
}

export async function measureData(scale: Scale): Promise<Figure[]> {
  return [
    ...(await measureBesideRsync({ files: scale(100_000), fileBytes: 10 * KIB })),
    ...(await measureBesideRsync({ files: 1, fileBytes: scale(2048) * MIB })),
    ...(await measureCachedEnvironment()),
  ];
}

async function measureBesideRsync(folder: Folder): Promise<Figure[]> {
  await using bench = new Workbench();
  const rig = await DataRig.start(bench, folder);
  const { host, options } = await startOpenSsh(bench);
  const rsync = (from: string, to: string) => run("rsync", ["-a", "-e", ["ssh", ...options].join(" "), `${from}/`, to]);
  const remote = `${host}:${bench.newFolder()}`;
  const [push, send] = [() => rig.push(), () => rsync(rig.source, remote)];
  const beside = (what: string, ours: number, theirs: number, most: number): Figure => ({
    what: `${rig.name}: ${what}`,
    unit: "s",
    value: ours / 1000,
    peer: { name: "rsync", value: theirs / 1000 },
    target: ["at most", most],
  });

  const firstPush = beside("first push", await timeAlone(push), await timeAlone(send), 2);
  const floorMs = await timeLocalR2(bench, folder.files * folder.fileBytes);
  const [pushes, sends] = await alternate(
    { warmUp: 0, rounds: 5 },
    () => timeAlone(push),
    () => timeAlone(send),
  );
  const fetchMs = await timeAlone(() => rig.timeStart(true));
  const receiveMs = await timeAlone(() => rsync(remote, bench.newFolder()));
  const [cached, plain] = await alternate(
    { warmUp: 1, rounds: 7 },
    () => rig.timeStart(true),
    () => rig.timeStart(false),
  );
  return [
    firstPush,
    { ...firstPush, peer: { name: "local R2 alone", value: floorMs / 1000 }, target: undefined },
    beside("push with nothing changed", median(pushes), median(sends), 1),
    beside("first fetch, from the submit to the job's start", fetchMs, receiveMs, 2),
    {
      what: `${rig.name}: added to a job's start once cached`,
      unit: "s",
      value: (median(cached) - median(plain)) / 1000,
      target: ["at most", 0.5],
    },
    ...rig.memoryFigures(),
  ];
}

/** Gives no figure without uv. The environment is empty, so that no package index is needed. */
async function measureCachedEnvironment(): Promise<Figure[]> {
  if (!(await run("uv", ["--version"]).catch(() => undefined))) return [];
  await using bench = new Workbench();
  const labq = await Labq.start(bench);
  await labq.addAgent(1);
  const [timer, workdir] = [startTimer(bench), bench.newFolder()];
  fs.writeFileSync(path.join(workdir, "requirements.txt"), "");
  const timeStart = (deps?: string) => timer((command) => labq.submit({ command, workdir, deps }));
  // A build that fails would leave the timer waiting for ever.
  const id = await labq.submit({ command: "true", workdir, deps: "requirements.txt" });
  const { state, reason } = await waitForEnd(labq.admin, id);
  if (state !== "succeeded") throw new Error(`the environment was not built: ${reason?.message}`);
  const [cached, plain] = await alternate(
    { warmUp: 1, rounds: 7 },
    () => timeStart("requirements.txt"),
    () => timeStart(),
  );
  const value = (median(cached) - median(plain)) / 1000;
  return [
    { what: "A job whose environment is cached: added to its start", unit: "s", value, target: ["at most", 0.5] },
  ];
}

/** The second version costs more memory than the first, since both sides then index the first's chunks. */
export async function measureManyFiles(scale: Scale): Promise<Figure[]> {
  await using bench = new Workbench();
  const rig = await DataRig.start(bench, { files: scale(1_000_000), fileBytes: 100 });
  for (const added of ["first", "second"]) {
    fs.writeFileSync(path.join(rig.source, added), added);
    await rig.push();
    await rig.timeStart(true);
  }
  return rig.memoryFigures();
}

/** The floor under a push: Miniflare's R2 hashes what it stores in JavaScript, 4 KB at a time. */
async function timeLocalR2(bench: Workbench, bytes: number): Promise<number> {
  const { miniflare, url } = await startLocalCluster({
    script: BARE_STORE,
    dir: bench.newFolder(),
    port: 0,
    secrets: {},
  });
  const client = createClient(url, "none");
  const pack = randomFillSync(Buffer.alloc(Math.min(bytes, OBJECT_BYTES_MAX)));
  const route = `/${hash("sha256", pack)}`;
  return timeAlone(async () => {
    for (let left = bytes; left > pack.length / 2; left -= pack.length) await client.upload("PUT", route, pack);
  }).finally(() => miniflare.dispose());
}

/** After what earlier work wrote has reached the disk. */
async function timeAlone(work: () => Promise<unknown>): Promise<number> {
  await run("sync", ["--file-system", os.tmpdir()]);
  return timeMs(work);
}

/** A folder, a cluster to push it to, and a worker to fetch it. */
class DataRig {
  readonly name: string;
  readonly source: string;
  readonly #labq: Labq;
  readonly #agentPid: number;
  readonly #stateHome: string;
  readonly #timer: ReturnType<typeof startTimer>;
  #cliPeakMiB = 0;

  constructor(bench: Workbench, labq: Labq, agentPid: number, folder: Folder) {
    const { files, fileBytes } = folder;
    this.name = `${files === 1 ? "One file" : `${files.toLocaleString("en")} files`} of ${formatBytes(fileBytes)}`;
    this.source = fill(bench.newFolder(), folder);
    this.#labq = labq;
    this.#agentPid = agentPid;
    this.#stateHome = bench.newFolder();
    this.#timer = startTimer(bench);
  }

  static async start(bench: Workbench, folder: Folder): Promise<DataRig> {
    const labq = await Labq.start(bench);
    return new DataRig(bench, labq, (await labq.addAgent(1)).pid ?? 0, folder);
  }

  async push(): Promise<void> {
    const login = { LABQ_URL: this.#labq.admin.url, LABQ_TOKEN: SECRETS.LABQ_ADMIN_TOKEN };
    const env = { ...process.env, ...login, XDG_STATE_HOME: this.#stateHome };
    this.#cliPeakMiB = Math.max(this.#cliPeakMiB, await runForPeakMiB(["data", "push", "bench", this.source], env));
  }

  timeStart(hasInput: boolean): Promise<number> {
    return this.#timer((command) => this.#labq.submit({ command, inputs: hasInput ? { data: "data:bench" } : {} }));
  }

  memoryFigures(): Figure[] {
    const agentPeakMiB = peakMiBOf(this.#agentPid);
    return [
      { what: `${this.name}: the CLI's peak memory`, unit: "MB", value: this.#cliPeakMiB, target: MEMORY_TARGET },
      { what: `${this.name}: the agent's peak memory`, unit: "MB", value: agentPeakMiB, target: MEMORY_TARGET },
    ];
  }
}

/** With random bytes, a thousand files to a folder. */
function fill(dir: string, { files, fileBytes }: Folder): string {
  const piece = Buffer.alloc(Math.min(fileBytes, MIB));
  for (let index = 0; index < files; index++) {
    const folder = path.join(dir, `part-${Math.floor(index / 1000)}`);
    if (index % 1000 === 0) fs.mkdirSync(folder);
    const file = fs.openSync(path.join(folder, `sample-${index}.bin`), "w");
    for (let written = 0; written < fileBytes; ) written += fs.writeSync(file, randomFillSync(piece));
    fs.closeSync(file);
  }
  return dir;
}
