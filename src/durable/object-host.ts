import { CLOSE } from "../protocol/frames.ts";
import type { Connection, Host, Sql, SqlValue } from "./host.ts";
import { closeSocket, hasExpired, openSockets, sendTo } from "./sockets.ts";

const POST_TIMEOUT_MS = 10_000;

export interface Attachment {
  openedAtMs: number;
  connection?: Connection;
  expiresAtMs?: number;
}

export function attachmentOf(socket: WebSocket): Attachment {
  return socket.deserializeAttachment() as Attachment;
}

/** The engine's host, on a Durable Object. */
export function hostOf(state: DurableObjectState): Host {
  const { storage } = state;
  const sql: Sql = {
    all: <Row extends Record<string, SqlValue>>(query: string, ...values: SqlValue[]) =>
      storage.sql.exec<Row>(query, ...values).toArray(),
    run: (query, ...values) => void storage.sql.exec(query, ...values),
  };
  return {
    sql,
    now: () => Date.now(),
    randomId: () => crypto.randomUUID().replaceAll("-", "").slice(-16),
    transaction: (work) => storage.transactionSync(work),
    setAlarm: (atMs) => void storage.setAlarm(atMs),
    async post(url, body) {
      const init = {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify(body),
        redirect: "manual",
      };
      const response = await fetch(url, { ...init, signal: AbortSignal.timeout(POST_TIMEOUT_MS) }).catch(
        () => undefined,
      );
      await response?.body?.cancel().catch(() => {});
      return response?.ok ?? false;
    },
    hasSockets: (tag) => openSockets(state, tag).length > 0,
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
