// Pushes a folder as a dataset's next version.

import { hash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { type Client, pathOf } from "../../src/client/client.ts";
import { hasStatus } from "../../src/client/errors.ts";
import { withoutDisk } from "../../src/node/files.ts";
import { SetupError } from "../../src/node/setup-error.ts";
import type { Store } from "../../src/node/trees/packer.ts";
import { type PushOptions, pushTree, type Survey, surveyFolder } from "../../src/node/trees/push.ts";
import { saveManifestPart } from "../../src/node/trees/reader.ts";
import { Stamps } from "../../src/node/trees/stamps.ts";
import { type DatasetView, datasetName } from "../../src/protocol/data/dataset.ts";
import { TREE_BYTES_MAX, TREE_FILES_MAX } from "../../src/protocol/data/tree.ts";
import { formatBytes, plural } from "../../src/protocol/format.ts";
import { validate } from "../../src/protocol/validate.ts";
import { readerOf, TRANSFER_PATIENCE_MS } from "./reading.ts";

/** Objects that a push counted on can be deleted under it, if their version is removed meanwhile. */
const TRIES_MAX = 3;

export interface PushRequest {
  name: string;
  dir: string;
  isShared: boolean;
  /** Where each pushed folder's stamps and manifest are kept. */
  stateDir: string;
  note(message: string): void;
  onProgress?(doneBytes: number, totalBytes: number): void;
}

export interface Pushed {
  dataset: DatasetView;
  /** The newest version before the push. */
  earlier: DatasetView | undefined;
  /** Of the files' content. */
  uploadedBytes: number;
}

export class DatasetPush {
  readonly #client: Client;
  readonly #request: PushRequest;
  readonly #params: { name: string };
  readonly #stampsFile: string;
  readonly #manifestDir: string;
  #uploadedBytes = 0;

  constructor(client: Client, request: PushRequest) {
    const { name, dir, stateDir } = request;
    if (!fs.statSync(dir, { throwIfNoEntry: false })?.isDirectory()) throw new SetupError(`${dir} is not a folder`);
    const own = path.join(stateDir, hash("sha256", JSON.stringify([client.url, name, fs.realpathSync(dir)])));
    this.#client = client;
    this.#request = request;
    this.#params = { name: validate(datasetName, name, "the name") };
    this.#stampsFile = path.join(own, "stamps");
    this.#manifestDir = path.join(own, "manifest");
  }

  async run(): Promise<Pushed> {
    for (let tries = 1; ; tries++) {
      try {
        return await this.#try();
      } catch (error) {
        if (tries === TRIES_MAX || !(hasStatus(error, 409) || hasStatus(error, 404))) throw error;
      }
    }
  }

  async #try(): Promise<Pushed> {
    const [params, { dir, isShared }] = [this.#params, this.#request];
    // Another person's name is refused by the push itself, which says what to do.
    const earlier = await this.#client
      .call("getDataset", { params, query: {} })
      .catch((error: unknown) => (hasStatus(error, 404) || hasStatus(error, 403) ? undefined : Promise.reject(error)));
    const survey = this.#survey(dir);
    let stamps = Stamps.load(this.#stampsFile);
    const isUnchanged = stamps?.digest === survey.digest && stamps.tree === earlier?.tree;
    if (!stamps || !isUnchanged) stamps = await this.#send(survey, earlier, stamps);
    const dataset = await this.#client
      .with({ patienceMs: TRANSFER_PATIENCE_MS })
      .call("finishPush", { params, body: { tree: stamps.tree, isShared } });
    return { dataset, earlier, uploadedBytes: this.#uploadedBytes };
  }

  #survey(dir: string): Survey {
    const survey = surveyFolder(dir);
    const { files, bytes, leftOut } = survey;
    if (files > TREE_FILES_MAX || bytes > TREE_BYTES_MAX) {
      const limits = `${TREE_FILES_MAX} files and ${formatBytes(TREE_BYTES_MAX)}`;
      throw new SetupError(`${dir} has ${plural(files, "file")} and ${formatBytes(bytes)}; the limits are ${limits}`);
    }
    if (leftOut.length > 0) this.#request.note(`left out sockets, pipes and devices, such as ${leftOut.join(", ")}`);
    return survey;
  }

  async #send(survey: Survey, earlier: DatasetView | undefined, oldStamps: Stamps | undefined): Promise<Stamps> {
    const { dir, onProgress } = this.#request;
    const options = {
      base: earlier && readerOf(this.#client, earlier, [this.#manifestDir]),
      stamps: oldStamps,
      onProgress: (doneBytes: number) => onProgress?.(doneBytes, survey.bytes),
    };
    const bytes = await this.#estimate(survey, earlier, options);
    const manifest = new Set<string>();
    let begun: Promise<unknown> | undefined;
    const store: Store = async (object) => {
      if (!object.isPack) {
        saveManifestPart(this.#manifestDir, object.sha256, object.bytes);
        manifest.add(object.sha256);
      }
      if (await this.#isStored(object)) return;
      const client = this.#client.with({ patienceMs: TRANSFER_PATIENCE_MS, signal: object.signal });
      begun ??= client.call("beginPush", { params: this.#params, body: { bytes } });
      await begun;
      const route = pathOf("putDatasetObject", { params: { ...this.#params, sha256: object.sha256 } });
      await client.retrying(() => client.upload("PUT", route, object.bytes));
      if (object.isPack) this.#uploadedBytes += object.bytes.length;
    };
    const stamps = await pushTree(dir, { ...options, store });
    withoutDisk(() => {
      stamps.save(this.#stampsFile);
      for (const name of fs.readdirSync(this.#manifestDir))
        if (!manifest.has(name)) fs.rmSync(path.join(this.#manifestDir, name));
    });
    return stamps;
  }

  /** What the push will add. Only near the owner's limit is that worth a rehearsal, which reads the new files twice. */
  async #estimate(
    survey: Survey,
    earlier: DatasetView | undefined,
    options: Omit<PushOptions, "store">,
  ): Promise<number> {
    const { users } = await this.#client.call("getDataUsage");
    const { storedBytes = 0, limitBytes = null } = users.find(({ name }) => name === earlier?.owner) ?? users[0] ?? {};
    const most = survey.bytes + survey.manifestBytes;
    if (limitBytes === null || storedBytes + most <= limitBytes || survey.bytes > limitBytes) return most;
    let bytes = 0;
    const count: Store = async (object) => {
      if (!(await this.#isStored(object))) bytes += object.bytes.length;
    };
    await pushTree(this.#request.dir, { ...options, store: count });
    return bytes;
  }

  async #isStored({ sha256, signal }: Parameters<Store>[0]): Promise<boolean> {
    const client = this.#client.with({ patienceMs: TRANSFER_PATIENCE_MS, signal });
    return (await client.call("getDatasetObject", { params: { ...this.#params, sha256 } })).isStored;
  }
}
