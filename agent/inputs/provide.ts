// Puts a job's inputs in its folder, each as a link to a read-only folder outside it.

import type { Client } from "../../src/client/client.ts";
import { SYSTEM_PATH } from "../../src/node/system-tool.ts";
import { cacheKeysOf, contentIdOf, type FixedInput, type InputKind } from "../../src/protocol/data/inputs.ts";
import { messageOf } from "../../src/protocol/format.ts";
import type { Order } from "../../src/protocol/frames.ts";
import type { Account } from "../machine/account.ts";
import { isWorkerFault } from "../machine/worker-fault.ts";
import type { Waiter } from "../prepare/single-flight.ts";
import { runTool, ToolFailure } from "../prepare/tool.ts";
import type { Filling, TreeCache } from "./tree-cache.ts";

/** Takes the job's folder, then a path and a target for each input. What the code had at a path gives way. */
const LINK_SCRIPT = `set -e
folder=$1
shift
while [ $# -gt 0 ]; do
  cd "$folder"
  rest=$1
  while [ "\${rest#*/}" != "$rest" ]; do
    parent=./\${rest%%/*} rest=\${rest#*/}
    if [ -L "$parent" ] || { [ -e "$parent" ] && [ ! -d "$parent" ]; }; then
      printf '%s\\n' "the code has a link or a file where $1 needs a folder" >&2
      exit 1
    fi
    [ -d "$parent" ] || mkdir "$parent"
    cd "$parent"
  done
  if [ -e "./$rest" ] || [ -L "./$rest" ]; then rm -rf "./$rest"; fi
  ln -s "$2" "./$rest"
  shift 2
done`;

export interface Providing {
  order: Order;
  workDir: string;
  account: Account | undefined;
  client: Client;
  trees: TreeCache;
  waiter: Waiter;
}

/** Each resolves with a folder that holds the input. */
const PROVIDERS: { [Kind in InputKind]: (input: FixedInput<Kind>, providing: Providing) => Promise<string> } = {
  data(input, { order: { ref }, account, client, trees, waiter }) {
    const { tree, name, source, isShared } = input;
    const once = client.with({ patienceMs: 0, signal: waiter.signal });
    const newTicket = async () =>
      (await once.call("createTicket", { body: { ref, use: "tree", tree: tree.sha256 } })).ticket;
    const wanted = {
      ...{ tree, family: name, label: source, keys: cacheKeysOf(input) },
      onlyFor: isShared ? undefined : account,
      source: { client: client.with({ patienceMs: Number.POSITIVE_INFINITY }), newTicket },
    };
    return trees.provide(wanted, waiter);
  },
  job: provideOutputs,
  set: provideOutputs,
};

async function provideOutputs(input: FixedInput<"job" | "set">, providing: Providing): Promise<string> {
  const { order, account, client, trees, waiter } = providing;
  const id = contentIdOf(input);
  const source = async (filling: Filling) => {
    const { OutputsFetch } = await import("./job-outputs.ts");
    await new OutputsFetch(client, order.ref, input, order.inputs?.indexOf(input) ?? 0, filling).run();
  };
  // The scheduler names outputs only in the orders of jobs that may read them, so these copies need no owner.
  const wanted = { tree: { owner: "", sha256: id }, family: id, label: input.source, keys: cacheKeysOf(input) };
  try {
    return await trees.provide({ ...wanted, onlyFor: account, source }, waiter);
  } catch (error) {
    if (waiter.signal.aborted || isWorkerFault(error)) throw error;
    throw new Error(`the input ${input.path}=${input.source} cannot arrive: ${messageOf(error)}`, { cause: error });
  }
}

/** Resolves with the folders that the links point to, which a container must mount. */
export async function provideInputs(providing: Providing): Promise<string[]> {
  const { order, workDir, account, waiter } = providing;
  const links: [path: string, target: string][] = [];
  for (const input of order.inputs ?? []) links.push([input.path, await provide(input, providing)]);
  // As the job's user, who already owns the folder and could have left a link anywhere in it.
  const argv = ["/bin/sh", "-c", LINK_SCRIPT, "sh", workDir, ...links.flat()];
  const { isOk, output } = await runTool({ argv, account, env: { PATH: SYSTEM_PATH }, signal: waiter.signal });
  if (!isOk) throw new ToolFailure("placing the inputs", output);
  return [...new Set(links.map(([, target]) => target))];
}

function provide<Kind extends InputKind>(input: FixedInput<Kind> & { kind: Kind }, providing: Providing) {
  return PROVIDERS[input.kind as Kind](input, providing);
}

/** Globs that keep the inputs out of a job's outputs. */
export function globsExcludingInputs({ inputs = [] }: Order): string[] {
  return inputs.map(({ path }) => `!${path.replace(/[\\*?[\]{}]/g, "\\$&")}`);
}
