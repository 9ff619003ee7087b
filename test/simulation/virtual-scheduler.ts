import { DatabaseSync } from "node:sqlite";
import { Engine } from "../../src/durable/engine/engine.ts";
import { unwrap } from "../../src/protocol/errors.ts";
import { CLOSE, decodeAgentFrames, PING, PONG } from "../../src/protocol/frames.ts";

export class InjectedFault extends Error {}

/** The production engine on real SQLite, with the Durable Object's platform played by this class. */
export class VirtualScheduler {
  alarmAtMs = null;
  steps = 0;
  rowsWritten = 0;
  posted = [];
  /** What a webhook does with a request: null accepts it. */
  answerPost = (_url) => null;
  /** R2. */
  files = new Map();
  /** The push that stored each of the files. */
  tags = new Map();
  #timer = null;
  /** When set, the write after this many more throws. */
  writesUntilFault = null;
  database = new DatabaseSync(":memory:");
  #statements = new Map();
  #sockets = new Set();
  #time;
  #engine;

  constructor(time) {
    this.#time = time;
    // A test makes any number of requests in no time at all.
    this.call("changeSettings", { body: { maxRequestsPerSecond: null } });
  }

  get engine() {
    this.#engine ??= new Engine(this.#host(), this.alarmAtMs);
    return this.#engine;
  }

  call(name, input = {}, caller = { kind: "root" }) {
    return unwrap(this.engine.call(name, caller, input));
  }

  /** Memory goes and sockets stay. */
  hibernate() {
    this.#engine = undefined;
  }

  /** Memory and sockets go, and no handler runs. */
  crash() {
    this.hibernate();
    for (const socket of this.#sockets) socket.far.close(1006);
    this.#sockets.clear();
  }

  restore(database) {
    this.crash();
    this.database = database;
    this.#statements.clear();
  }

  /** `far` is the way to the other end. Returns this end. */
  accept(name, input, caller, far) {
    const { tags, connection, greetings } = this.call(name, input, caller);
    const socket = { tags, far, heardAtMs: this.#time.nowMs };
    this.#sockets.add(socket);
    for (const greeting of greetings) far.send(greeting);
    const closed = () =>
      this.#sockets.delete(socket) && connection && this.#surviving(() => this.engine.closed(connection));
    const receive = (message) => {
      if (!this.#sockets.has(socket)) return;
      if (message === PING) {
        socket.heardAtMs = this.#time.nowMs;
        far.send(PONG);
      } else if (!this.#surviving(() => this.engine.receive(connection, decodeAgentFrames(message)))) {
        far.close(CLOSE.retry);
        closed();
      }
    };
    return { receive, closed };
  }

  #surviving(work) {
    try {
      work();
      return true;
    } catch (error) {
      if (!(error instanceof InjectedFault)) throw error;
      return false;
    }
  }

  #setAlarm(atMs) {
    this.alarmAtMs = atMs;
    this.#time.after(atMs - this.#time.nowMs, () => {
      if (this.alarmAtMs !== atMs) return;
      this.alarmAtMs = null;
      if (!this.#surviving(() => this.engine.alarm())) this.#setAlarm(this.#time.nowMs + 2000);
    });
  }

  prepare(query) {
    if (!this.#statements.has(query)) this.#statements.set(query, this.database.prepare(query));
    return this.#statements.get(query);
  }

  #host() {
    const tagged = (tag) => [...this.#sockets].filter(({ tags }) => tags.includes(tag));
    const run = (query, ...values) => {
      if (this.writesUntilFault !== null && this.writesUntilFault-- === 0) {
        this.writesUntilFault = null;
        throw new InjectedFault();
      }
      this.rowsWritten += this.prepare(query).run(...values).changes;
    };
    return {
      sql: {
        all: (query, ...values) =>
          this.prepare(query)
            .all(...values)
            .map((row) => ({ ...row })),
        run,
      },
      now: () => this.#time.nowMs,
      randomId: this.#time.randomId,
      transaction: (work) => {
        this.steps++;
        this.prepare("BEGIN").run();
        try {
          const result = work();
          this.prepare("COMMIT").run();
          return result;
        } catch (error) {
          this.prepare("ROLLBACK").run();
          throw error;
        }
      },
      setAlarm: (atMs) => this.#setAlarm(atMs),
      setTimer: (timer) => {
        this.#timer = timer;
        // A real timer keeps its object from hibernating. This one wakes the next engine.
        const { engine } = this;
        const ring = () => (engine === this.#engine ? timer.ring() : this.engine.step(() => {}));
        if (timer)
          this.#time.after(
            timer.atMs - this.#time.nowMs,
            () => this.#timer === timer && !this.#surviving(ring) && this.#setAlarm(this.#time.nowMs + 5),
          );
      },
      rowsWritten: () => this.rowsWritten,
      databaseBytes: () => 0,
      files: {
        put: async (path, text) => void this.files.set(path, text),
        list: async (folder, after = "") => {
          const paths = [...this.files.keys()].filter((path) => path.startsWith(folder) && path > after).sort();
          return {
            names: paths.slice(0, 1000).map((path) => path.slice(folder.length)),
            cursor: paths[1000] && paths[999],
          };
        },
        get: async (path) => this.files.get(path),
        tail: async (path, bytesMax) =>
          this.files.has(path) ? Buffer.from(this.files.get(path)).subarray(-bytesMax) : undefined,
        describe: async (folder, after = "") => {
          const paths = [...this.files.keys()].filter((path) => path.startsWith(folder) && path > after).sort();
          const files = paths.slice(0, 100).map((path) => ({
            name: path.slice(folder.length),
            bytes: this.files.get(path).length,
            tag: this.tags.get(path),
          }));
          return { files, cursor: paths[100] && paths[99] };
        },
        delete: async (paths) => {
          for (const path of paths) this.files.delete(path);
        },
      },
      post: async ({ url, body }) => {
        this.posted.push({ url, ...JSON.parse(body) });
        return this.answerPost(url);
      },
      unsealUrl: async (sealed) => sealed,
      hasSockets: (tag) => tagged(tag).length > 0,
      countSockets: (tag, otherTag = tag) => tagged(tag).filter(({ tags }) => tags.includes(otherTag)).length,
      heardAtMs: (tag) => tagged(tag)[0]?.heardAtMs ?? null,
      send: (tag, message) => {
        for (const { far } of tagged(tag)) far.send(message);
      },
      close: (tag, code, _, exceptTag) => {
        for (const socket of tagged(tag).filter(({ tags }) => !tags.includes(exceptTag))) {
          this.#sockets.delete(socket);
          socket.far.close(code);
        }
      },
    };
  }
}
