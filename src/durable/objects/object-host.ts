import { CLOSE } from "../../protocol/frames.ts";
import type { Connection, Files, Host, Sql, SqlValue } from "../host.ts";
import { closeSocket, hasExpired, openSockets, sendTo } from "./sockets.ts";

const POST_TIMEOUT_MS = 10_000;

export interface Bindings {
  FILES: R2Bucket;
}

export interface Attachment {
  openedAtMs: number;
  connection?: Connection;
  expiresAtMs?: number;
}

export function attachmentOf(socket: WebSocket): Attachment {
  return socket.deserializeAttachment() as Attachment;
}

/** The engine's host, on a Durable Object. */
export function hostOf(state: DurableObjectState, env: Bindings): Host {
  const { storage } = state;
  let rowsWritten = 0;
  let timeout: ReturnType<typeof setTimeout> | null = null;
  const sql: Sql = {
    all: <Row extends Record<string, SqlValue>>(query: string, ...values: SqlValue[]) =>
      storage.sql.exec<Row>(query, ...values).toArray(),
    run(query, ...values) {
      rowsWritten += storage.sql.exec(query, ...values).rowsWritten;
    },
  };
  return {
    sql,
    files: filesOf(env.FILES, state.id.name),
    now: () => Date.now(),
    randomId: () => crypto.randomUUID().replaceAll("-", "").slice(-16),
    transaction: (work) => storage.transactionSync(work),
    rowsWritten: () => rowsWritten,
    databaseBytes: () => storage.sql.databaseSize,
    setAlarm(atMs) {
      rowsWritten++;
      void storage.setAlarm(atMs);
    },
    setTimer(timer) {
      clearTimeout(timeout);
      timeout = timer && setTimeout(timer.ring, timer.atMs - Date.now());
    },
    async post(url, body) {
      const init = {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify(body),
        redirect: "manual",
      };
      const signal = AbortSignal.timeout(POST_TIMEOUT_MS);
      // The error's own message is dropped, since it can hold the URL.
      const response = await fetch(url, { ...init, signal }).catch(() => undefined);
      if (!response) return signal.aborted ? `no answer within ${POST_TIMEOUT_MS / 1000} s` : "the connection failed";
      await response.body?.cancel().catch(() => {});
      return response.ok ? null : `the answer had status ${response.status}`;
    },
    hasSockets: (tag) => openSockets(state, tag).length > 0,
    countSockets: (tag, otherTag) =>
      openSockets(state, tag).filter((socket) => otherTag === undefined || state.getTags(socket).includes(otherTag))
        .length,
    heardAtMs(tag) {
      const [socket] = openSockets(state, tag);
      if (!socket) return null;
      return state.getWebSocketAutoResponseTimestamp(socket)?.getTime() ?? attachmentOf(socket).openedAtMs;
    },
    send(tag, message) {
      for (const socket of openSockets(state, tag)) {
        if (hasExpired(attachmentOf(socket))) closeSocket(socket, CLOSE.revoked, "the token has expired");
        else sendTo(socket, message);
      }
    },
    close(tag, code, reason, exceptTag) {
      for (const socket of openSockets(state, tag)) {
        if (exceptTag === undefined || !state.getTags(socket).includes(exceptTag)) closeSocket(socket, code, reason);
      }
    },
  };
}

function filesOf(bucket: R2Bucket, cluster: string | undefined): Files {
  const keyOf = (path: string) => {
    // An object woken from Cloudflare's dashboard has no name, and would archive under the wrong prefix.
    if (cluster === undefined) throw new Error("this object was reached by its id, and does not know its cluster");
    return `${cluster}/${path}`;
  };
  return {
    get: async (path) => (await bucket.get(keyOf(path)))?.text(),
    put: async (path, text) => void (await bucket.put(keyOf(path), text)),
    async list(folder, cursor) {
      const prefix = keyOf(folder);
      const page = await bucket.list({ prefix, cursor });
      return {
        names: page.objects.map(({ key }) => key.slice(prefix.length)),
        cursor: page.truncated ? page.cursor : undefined,
      };
    },
    async describe(folder, cursor) {
      const prefix = keyOf(folder);
      const page = await bucket.list({ prefix, cursor, include: ["customMetadata"] });
      return {
        files: page.objects.map(({ key, size, customMetadata }) => ({
          name: key.slice(prefix.length),
          bytes: size,
          tag: customMetadata?.tag,
        })),
        cursor: page.truncated ? page.cursor : undefined,
      };
    },
    delete: async (paths) => bucket.delete(paths.map(keyOf)),
  };
}
