// The Worker's routes at their largest inputs, against the free plan's 10 ms of CPU a request.

import { createHash, randomBytes } from "node:crypto";
import { SimulatedWorker } from "../../../cli/loadtest/simulated-worker.ts";
import { sleep } from "../../../src/client/backoff.ts";
import { type Client, pathOf } from "../../../src/client/client.ts";
import { createClient } from "../../../src/node/network.ts";
import { OBJECT_BYTES_MAX, PAGE_EXTENTS_MAX, TREE_PATHS } from "../../../src/protocol/data/tree.ts";
import { TICKET_PATHS } from "../../../src/protocol/endpoints.ts";
import * as limits from "../../../src/protocol/limits.ts";
import type { Figure, Scale } from "../figure.ts";
import { cardsOf, inventoryOf, SECRETS } from "../labq.ts";
import { inLanes, median } from "../sampling.ts";
import { Workbench } from "../workbench.ts";
import { startGang } from "./gang.ts";
import { CpuMeter } from "./meter.ts";

const ROUNDS = 5;
const LIMIT_MS = 10;

type Work = () => Promise<unknown>;

interface Run {
  admin: Client;
  scale: Scale;
  bench: Workbench;
  /** `prepare` runs before each round, and is not measured. */
  measure(what: string, request: Work, prepare?: Work): Promise<void>;
}

export async function measureWorkerCpu(scale: Scale): Promise<Figure[]> {
  await using bench = new Workbench();
  const meter = new CpuMeter(bench.newFolder());
  bench.closeWith(() => meter.stop());
  await meter.restart();
  const root = createClient(meter.url, SECRETS.LABQ_ADMIN_TOKEN);
  await root.call("changeSettings", { body: { maxRequestsPerSecond: null } });
  const admin = root.with(await root.call("createToken", { body: { name: "bench", role: "admin" } }));

  const figures: Figure[] = [];
  const measure: Run["measure"] = async (what, request, prepare) => {
    const rounds = await inLanes(scale(ROUNDS), 1, async () => {
      await prepare?.();
      return meter.cpuMs(request);
    });
    figures.push({ what: `Worker CPU: ${what}`, unit: "ms", value: median(rounds), target: ["at most", LIMIT_MS] });
  };
  const submit = () => admin.submit({ command: "python train.py", gpus: 1, env: { SEED: 1 }, held: true });
  await measure("an isolate's first request, a submit", submit, () => meter.restart());
  await measure("a submit", submit);
  for (const measureSome of [measureFiles, measureTrees, measureJobs, measureLab])
    await measureSome({ admin, scale, bench, measure });
  return figures;
}

async function measureFiles({ admin, scale, bench, measure }: Run): Promise<void> {
  const snapshot = randomBytes(scale(limits.SNAPSHOT_UPLOAD_BYTES_MAX));
  const code = hashOf(snapshot);
  await measure("storing a 100 MB snapshot", () => admin.upload("PUT", `/v1/snapshots/${code}`, snapshot));
  const secrets = Array.from({ length: limits.SECRETS_PER_JOB_MAX }, (_, index) => `SECRET_${index}`);
  const putSecret = (name: string) =>
    admin.call("putSecret", { params: { name }, body: { value: "s".repeat(limits.SECRET_BYTES_MAX) } });
  for (const name of secrets) await putSecret(name);
  await measure("storing a 16 KB secret", () => putSecret("ANOTHER"));

  const gang = await startGang(bench, admin, { command: "true", nodes: 8, code, secrets, outputs: ["**"] });
  const [leader] = gang.ranks;
  if (!leader) throw new Error("the gang has no ranks");
  const { ref, client: first } = leader;
  const job = `/v1/jobs/${ref.jobId}`;
  const ticketFor = async (use: "log" | "outputs", worker = first) =>
    worker.with({ token: (await worker.call("createTicket", { body: { ref, use } })).ticket });
  const [log, outputs] = [await ticketFor("log"), await ticketFor("outputs")];
  await measure("reading a 100 MB snapshot", reader(admin, `${job}/code`));
  await measure("revealing 32 secrets of 16 KB", () => first.call("revealSecrets", { body: { ref } }));

  const part = snapshot.subarray(0, limits.OUTPUT_PART_BYTES);
  const sha256 = hashOf(part);
  await measure("storing a 16 MB output", () =>
    outputs.upload("PUT", `${TICKET_PATHS.outputFile}?index=0&sha256=${sha256}`, part),
  );
  const { uploadId } = (await outputs.upload("POST", `${TICKET_PATHS.outputUpload}?index=1`, "")) as {
    uploadId: string;
  };
  const query = new URLSearchParams({ index: "1", partNumber: "1", uploadId, sha256 });
  await measure("storing a 16 MB part", () => outputs.upload("PUT", `${TICKET_PATHS.outputPart}?${query}`, part));
  // File 0 is stored already, so the list is validated and R2 is not asked to join parts that it does not have.
  const parts = Array.from({ length: scale(10_000) }, (_, index) => ({ partNumber: index + 1, etag: uploadId }));
  await measure("completing 10,000 parts", () =>
    outputs.upload(
      "PUT",
      `${TICKET_PATHS.outputUpload}?index=0`,
      JSON.stringify({ uploadId, parts, sizeBytes: part.length }),
    ),
  );
  const putManifest = (client: Client, rank: number) => {
    const files = Array.from({ length: scale(limits.OUTPUT_FILES_MAX) }, (_, index) => ({
      path: `results/of-rank-${rank}/sample-${index}.png`,
      ...{ index, sha256, sizeBytes: part.length, isExecutable: false },
    }));
    return client.upload("PUT", TICKET_PATHS.outputManifest, JSON.stringify({ files, notes: [] }));
  };
  await measure("storing a manifest of 10,000 files", () => putManifest(outputs, 0));
  for (const [rank, { client }] of gang.ranks.entries()) await putManifest(await ticketFor("outputs", client), rank);
  await measure("reading a 1 MB page of a live log", reader(admin, `${job}/logs`));
  await gang.finish();
  await measure("listing 10,000 files of each of 8 ranks", reader(admin, `${job}/outputs`));
  await measure("reading a 16 MB output", reader(admin, `${job}/outputs/0/0`));

  await measureStoredLog({ admin, scale, measure }, log, `${job}/logs`);
}

async function measureStoredLog(
  { admin, scale, measure }: Omit<Run, "bench">,
  log: Client,
  path: string,
): Promise<void> {
  const whole = randomBytes(scale(limits.LOG_UPLOAD_BYTES_MAX));
  const segment = whole.subarray(0, scale(limits.LOG_PAGE_BYTES_MAX / 10));
  const putSegments = () =>
    inLanes(scale(200), 4, (index) =>
      log.upload("PUT", `${TICKET_PATHS.logSegment}?offset=${index * segment.length}`, segment),
    );
  await putSegments();
  await measure("reading a 1 MB page of a log in segments", reader(admin, path));
  // The segments are deleted after the answer, so the measurement goes on for a while.
  const putWhole = () =>
    log.upload("PUT", `${TICKET_PATHS.log}?hasSegments=true`, whole).then(() => sleep(scale(1000)));
  await measure("storing an 84 MB log, and deleting its segments", putWhole, putSegments);
  await measure("reading a 1 MB page of a stored log", reader(admin, path));
}

async function measureTrees({ admin, scale, measure }: Run): Promise<void> {
  const params = { name: "bench" };
  await admin.call("beginPush", { params, body: { bytes: 0 } });
  const put = async (bytes: Buffer) => {
    const sha256 = hashOf(bytes);
    await admin.upload("PUT", pathOf("putDatasetObject", { params: { ...params, sha256 } }), bytes);
    return sha256;
  };
  const putLines = (...lines: unknown[]) => put(Buffer.from(lines.map((line) => JSON.stringify(line)).join("\n")));
  const content = randomBytes(scale(OBJECT_BYTES_MAX));
  const pack = await put(content);
  const route = pathOf("putDatasetObject", { params: { ...params, sha256: pack } });
  await measure("storing a 32 MB pack", () => admin.upload("PUT", route, content));
  // Just under the sizes at which the Offloader takes over.
  const page = await putLines(Array(PAGE_EXTENTS_MAX).fill([pack, 0, content.length]), []);
  const tree = await putLines({ format: 1, files: 0, bytes: 0, pages: Array(240).fill(page) }, [pack]);
  await admin.call("finishPush", { params, body: { tree } });
  const ticketed = admin.with({ token: (await admin.call("getDataset", { params, query: {} })).ticket });
  const read = `${TREE_PATHS.content(0)}?ranges=0-${8 * content.length - 1}`;
  await measure("reading 256 MB of a dataset from 8 packs", async () => {
    for await (const _ of ticketed.download(read));
  });
}

async function measureJobs({ admin, scale, measure }: Run): Promise<void> {
  const specOf = (words: number, word: string) => ({ command: Array<string>(words).fill(word), held: true });
  await measure("a 4 KB spec, the largest that the Worker validates itself", () => admin.submit(specOf(1000, "a")));
  const faulty = { command: "true", after: Array<number>(1000).fill(0), outputs: Array<string>(600).fill("") };
  await measure("refusing a 4 KB spec with 1,600 faults", () => admin.submit(faulty).catch(() => {}));
  const largest = specOf(limits.ARGUMENTS_MAX, "abc");
  await measure("a 120 KB spec", () => admin.submit(largest));
  await measure("getting that job", reader(admin, `/v1/jobs/${(await admin.submit(largest)).id}`));
  const jobs = Array.from({ length: scale(limits.BATCH_JOBS_MAX) }, () => specOf(100, "w".repeat(80)));
  await measure("an 8 MB batch of 1,000 specs", () => admin.call("submitJobs", { body: { jobs } }));
  await measure("a 6 MB page of jobs", reader(admin, "/v1/jobs?limit=1000"));
  await admin.call("submitJobs", { body: { jobs: Array(scale(40)).fill(largest) } });
  await measure("a 4 MB page of history", reader(admin, "/v1/history"));
}

async function measureLab({ admin, scale, bench, measure }: Run): Promise<void> {
  const members = Array.from({ length: 1000 }, (_, index) => `member-${index}`.padEnd(limits.NAME_LENGTH_MAX, "x"));
  await measure("a queue with 1,000 members", () =>
    admin.call("putQueue", { params: { queue: "all" }, body: { members } }),
  );
  await inLanes(scale(limits.QUEUES_MAX - 2), 8, (index) =>
    admin.call("putQueue", { params: { queue: `q${index}` }, body: {} }),
  );
  const joiner = admin.with(await admin.call("createToken", { body: { name: "fleet", role: "agent" } }));
  await inLanes(scale(2000), 8, (index) => {
    const worker = new SimulatedWorker({
      name: `w${index}`,
      inventory: inventoryOf(64),
      cards: cardsOf(8),
      runTimeMs: () => 0,
    });
    bench.closeWith(() => worker.close());
    return worker.connect(joiner);
  });
  await measure("listing 1,000 queues", reader(admin, "/v1/queues"));
  await measure("1,000 entries of the audit log", reader(admin, "/v1/audit?limit=1000"));
  await measure("listing 2,000 workers", reader(admin, "/v1/workers"));
  await measure("listing 16,000 cards", reader(admin, "/v1/gpus"));
  await measure("the metrics of those queues and workers", reader(admin, "/metrics"));
}

function reader(client: Client, path: string): Work {
  return () => Array.fromAsync(client.download(path));
}

function hashOf(bytes: Buffer): string {
  return createHash("sha256").update(bytes).digest("hex");
}
