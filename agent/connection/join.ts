import type { Client } from "../../src/client/client.ts";
import { hasStatus } from "../../src/client/errors.ts";
import type { Identity } from "../machine/state-dir.ts";

/** Short, since the jobs that an earlier agent left running wait to be picked up. */
const CHECK_TIMEOUT_MS = 3000;

/** Whether labq itself refuses the client's credential, as it does once the worker has been removed. */
export function isRevoked(client: Client): Promise<boolean> {
  return client
    .with({ patienceMs: 0, signal: AbortSignal.timeout(CHECK_TIMEOUT_MS) })
    .call("getCaller")
    .then(
      () => false,
      (error: unknown) => hasStatus(error, 401) && error.code === "unauthorized",
    );
}

/** Trades the client's token for this worker's own credential, which is all that the agent keeps. */
export async function join(client: Client, { name, journalId }: Identity): Promise<string> {
  const joinWith = async (joiner: Client) =>
    (await joiner.call("joinWorker", { body: { name, journalId } })).credential;
  try {
    return await joinWith(client);
  } catch (error) {
    if (!hasStatus(error, 403) || error.code !== "forbidden" || (await client.call("getCaller")).role !== "admin")
      throw error;
  }
  // An admin's token cannot join a worker, but it can create a join token.
  const { id, token } = await client.call("createToken", { body: { name: `joining ${name}`, role: "agent" } });
  try {
    return await joinWith(client.with({ token }));
  } finally {
    await client.call("revokeToken", { params: { id } });
  }
}
