import type { PostFailure, WebhookRequest } from "../workerd/webhook-requests.ts";

export type SqlValue = string | number | null;

/** Write a bound limit as `LIMIT ?+0`: for a bare `LIMIT ?`, SQLite plans the query anew at every call. */
export interface Sql {
  all<Row extends Record<string, SqlValue>>(query: string, ...values: SqlValue[]): Row[];
  run(query: string, ...values: SqlValue[]): void;
}

export interface StoredFile {
  name: string;
  bytes: number;
  /** The id of the push that stored it. */
  tag: string | undefined;
}

/** The cluster's own part of R2. */
export interface Files {
  get(path: string): Promise<string | undefined>;
  /** The last bytes of a file, or all of a shorter one. */
  tail(path: string, bytesMax: number): Promise<Uint8Array | undefined>;
  put(path: string, text: string): Promise<void>;
  /** One page of what is in a folder, at any depth. It may be empty though more follow. */
  list(folder: string, cursor: string | undefined): Promise<{ names: string[]; cursor: string | undefined }>;
  /** As `list`, with more about each file, and so perhaps fewer of them. */
  describe(folder: string, cursor: string | undefined): Promise<{ files: StoredFile[]; cursor: string | undefined }>;
  delete(paths: string[]): Promise<void>;
}

/** What the engine needs of its platform: a Durable Object in production, a virtual one in simulations. */
export interface Host {
  readonly sql: Sql;
  readonly files: Files;
  now(): number;
  randomId(): string;
  /** Undoes the work's writes if it throws. */
  transaction<T>(work: () => T): T;
  /** Billed rows, since this host was made. */
  rowsWritten(): number;
  databaseBytes(): number;
  setAlarm(atMs: number): void;
  /** Replaces the one timer; null clears it. It costs no row, keeps the object awake, and dies with it. */
  setTimer(timer: { atMs: number; ring(): void } | null): void;
  /** Resolves with null if the webhook accepted the request. */
  post(request: WebhookRequest): Promise<PostFailure | null>;
  /** A person's webhook URL. Null if it was sealed under another signing key. */
  unsealUrl(sealed: string): Promise<string | null>;
  hasSockets(tag: string): boolean;
  /** Of the open sockets that have `tag`, and `otherTag` too if it is given. */
  countSockets(tag: string, otherTag?: string): number;
  /** When the open socket with this tag opened or last pinged; null if there is none. */
  heardAtMs(tag: string): number | null;
  send(tag: string, message: string): void;
  close(tag: string, code: number, reason: string, exceptTag?: string): void;
}

/** Sockets are found by tag, which outlives hibernation. */
export const tags = {
  cluster: "cluster",
  connection: (id: string) => `connection:${id}`,
  worker: (id: string) => `worker:${id}`,
  token: (id: string) => `token:${id}`,
  job: (id: number) => `job:${id}`,
  jobSet: (id: number) => `set:${id}`,
  /** The watchers that also asked when files are stored: all of them, and those of one job or set. */
  files: "files",
  filesOf: (tag: string) => `files:${tag}`,
};

/** One socket of one agent. */
export interface Connection {
  id: string;
  workerId: string;
  publicAddress: string;
}

/** Permission to open one socket. */
export interface Admission {
  tags: string[];
  connection?: Connection;
  expiresAtMs?: number;
  greetings: string[];
  /** There is more than the greetings hold. The socket closes after them, and the client reconnects for the rest. */
  isPartial?: boolean;
}
