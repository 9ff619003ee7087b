import { hash } from "node:crypto";
import fs from "node:fs";
import { DatasetPush } from "../../cli/data/push.ts";
import { readerOf } from "../../cli/data/reading.ts";
import { pathOf } from "../../src/client/client.ts";
import { fetchTree } from "../../src/node/trees/fetch.ts";
import { onDisk, walk } from "../../src/node/trees/walk.ts";

/** As `labq data push`, in this process. */
export async function push(lab, name, folder, { client = lab.client, isShared = false, onProgress } = {}) {
  const request = { name, dir: lab.path(folder), isShared, stateDir: lab.path("pushes"), note() {}, onProgress };
  const { dataset, uploadedBytes } = await new DatasetPush(client, request).run();
  return { ...dataset, uploadedBytes };
}

export function pull(lab, dataset, folder, { client = lab.client, ...options } = {}) {
  return fetchTree(readerOf(client, dataset), lab.path(folder), options);
}

/** All that a tree keeps of a folder. */
export function contentsOf(dir) {
  return Array.from(walk(dir), ({ path, stat }) => {
    const file = onDisk(`${dir}/${path}`);
    if (stat.isDirectory()) return [path];
    if (stat.isSymbolicLink()) return [path, "->", fs.readlinkSync(file, "latin1")];
    return [path, stat.mode & 0o100, hash("sha256", fs.readFileSync(file))];
  });
}

export async function putObject(client, name, bytes, sha256 = hash("sha256", bytes)) {
  await client.upload("PUT", pathOf("putDatasetObject", { params: { name, sha256 } }), bytes);
  return sha256;
}

/** Stores a tree of one page as any client of the REST API could, whatever the page says. */
export async function pushByHand(client, name, { extents = [], entries, packs = [], files = 10, bytes = 100 }) {
  await client.call("beginPush", { params: { name }, body: { bytes: 0 } });
  const put = (...lines) => putObject(client, name, lines.map((line) => `${JSON.stringify(line)}\n`).join(""));
  const tree = await put({ format: 1, files, bytes, pages: [await put(extents, entries)] }, packs);
  return client.call("finishPush", { params: { name }, body: { tree } });
}

/** A client whose requests first pass through `spy`, which may hold them up or answer them. */
export function spiedOn(client, spy) {
  const send = async (url, { method, headers, body, signal }) =>
    (await spy(method, url.pathname)) ?? fetch(url, { method, headers, body, signal });
  return client.with({ transport: { send } });
}
