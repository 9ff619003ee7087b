import type { Connection, Host, Sql, SqlValue } from "./host.ts";
import { closeSocket, openSockets, sendTo } from "./sockets.ts";

export interface Attachment {
  openedAtMs: number;
  connection?: Connection;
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
    hasSockets: (tag) => openSockets(state, tag).length > 0,
    heardAtMs(tag) {
      const [socket] = openSockets(state, tag);
      if (!socket) return null;
      return state.getWebSocketAutoResponseTimestamp(socket)?.getTime() ?? attachmentOf(socket).openedAtMs;
    },
    send(tag, message) {
      for (const socket of openSockets(state, tag)) sendTo(socket, message);
    },
    close(tag, code, reason, exceptTag) {
      for (const socket of openSockets(state, tag)) {
        if (exceptTag === undefined || !state.getTags(socket).includes(exceptTag)) closeSocket(socket, code, reason);
      }
    },
  };
}
