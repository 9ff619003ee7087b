import type { Client } from "../../src/client/client.ts";
import { TreeReader } from "../../src/node/trees/reader.ts";
import type { DatasetView } from "../../src/protocol/data/dataset.ts";

/** A long transfer should outlast a change of network. */
export const TRANSFER_PATIENCE_MS = 120_000;

export function readerOf(
  client: Client,
  { name, version, tree }: DatasetView,
  manifestDirs: string[] = [],
): TreeReader {
  return new TreeReader({
    sha256: tree,
    client: client.with({ patienceMs: TRANSFER_PATIENCE_MS }),
    newTicket: async () => (await client.call("getDataset", { params: { name }, query: { version } })).ticket,
    manifestDirs,
  });
}
