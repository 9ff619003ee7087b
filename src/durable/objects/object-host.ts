import { CLOSE } from "../../protocol/frames.ts";
import { unsealText, WEBHOOK_KEY } from "../../workerd/sealing.ts";
import { post } from "../../workerd/webhook-requests.ts";
import type { Connection, Files, Host, Sql, SqlValue } from "../host.ts";
import { closeSocket, hasExpired, openSockets, sendTo } from "./sockets.ts";

export interface Bindings {
  FILES: R2Bucket;
  LABQ_SIGNING_KEY?: string;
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
    post,
    unsealUrl(sealed) {
      const keyring = { signingKey: env.LABQ_SIGNING_KEY?.trim() ?? "", cluster: state.id.name ?? "" };
      return unsealText(keyring, WEBHOOK_KEY, sealed);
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
    tail: async (path, suffix) => (await bucket.get(keyOf(path), { range: { suffix } }))?.bytes(),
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
