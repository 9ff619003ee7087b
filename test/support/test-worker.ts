// The real Worker, with windows for tests: R2 can be taken away, and all that Cloudflare bills is counted.
import pMap from "p-map";
import { ID_NOTE_PATH } from "../../src/durable/engine/id-note.ts";
import real, { Offloader as RealOffloader, Scheduler as RealScheduler } from "../../src/worker.ts";

export * from "../../src/worker.ts";

/** `alarms` are those set, each of which is a written row too. `calls` and `rings` are the object's billed requests. */
const bill = {
  rowsRead: 0,
  rowsWritten: 0,
  alarms: 0,
  rings: 0,
  wakes: 0,
  requests: 0,
  calls: 0,
  offloads: 0,
  messages: 0,
  r2Writes: 0,
  r2Lists: 0,
  r2Reads: 0,
  // The note of the last job id follows the clock and not the jobs, so it is counted apart.
  idNoteWrites: 0,
  idNoteReads: 0,
};
const R2_METER = { put: "r2Writes", list: "r2Lists", get: "r2Reads", head: "r2Reads" };
const isIdNote = (key) => typeof key === "string" && key.endsWith(`/${ID_NOTE_PATH}`);
let isR2Down = false;
/** What every write to the database throws, if anything. */
let writeError = "";

function metered(env) {
  const FILES = new Proxy(env.FILES, {
    get:
      (bucket, method) =>
      (...args) => {
        if (isR2Down) return Promise.reject(new Error("R2 is down for this test"));
        if (isIdNote(args[0])) bill[method === "put" ? "idNoteWrites" : "idNoteReads"]++;
        else if (method in R2_METER) bill[R2_METER[method]]++;
        return bucket[method](...args);
      },
  });
  return { ...env, FILES };
}

export class Scheduler extends RealScheduler {
  constructor(state, env) {
    const { storage } = state;
    const [exec, setAlarm] = [storage.sql.exec.bind(storage.sql), storage.setAlarm.bind(storage)];
    storage.sql.exec = (...args) => {
      if (writeError && /^\s*(INSERT|UPDATE|REPLACE|DELETE)/.test(args[0])) throw new Error(writeError);
      const cursor = exec(...args);
      const rows = cursor.toArray();
      bill.rowsRead += cursor.rowsRead;
      bill.rowsWritten += cursor.rowsWritten;
      return { toArray: () => rows, rowsWritten: cursor.rowsWritten };
    };
    storage.setAlarm = (atMs) => {
      bill.alarms++;
      return setAlarm(atMs);
    };
    bill.wakes++;
    super(state, metered(env));
    this.unbilled = (query) => exec(query).toArray();
  }

  call(...args) {
    bill.calls++;
    return super.call(...args);
  }

  webSocketMessage(...args) {
    bill.messages++;
    return super.webSocketMessage(...args);
  }

  alarm() {
    bill.rings++;
    return super.alarm();
  }

  /** Rings the alarm early, if it is set. */
  async ring() {
    if ((await this.ctx.storage.getAlarm()) !== null) await this.alarm();
    return {};
  }

  async inspect() {
    const tables = this.unbilled("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB '_*'");
    const rows = Object.fromEntries(
      tables.map(({ name }) => [name, this.unbilled(`SELECT count(*) AS n FROM ${name}`)[0].n]),
    );
    return { ...bill, rows, sockets: this.ctx.getWebSockets().length, alarmAtMs: await this.ctx.storage.getAlarm() };
  }
}

export class Offloader extends RealOffloader {
  constructor(state, env) {
    super(state, metered(env));
  }

  fetch(request) {
    bill.offloads++;
    return super.fetch(request);
  }
}

export default {
  async fetch(request, env, context) {
    const { pathname, searchParams } = new URL(request.url);
    if (pathname === "/test/write-error") {
      writeError = await request.text();
      return Response.json({});
    }
    if (pathname === "/test/inspect") return Response.json(await env.SCHEDULER.getByName("default").inspect());
    // Unlike the one above, this wakes no object.
    if (pathname === "/test/bill") return Response.json(bill);
    if (pathname === "/test/files")
      return Response.json((await env.FILES.list()).objects.flatMap(({ key }) => (isIdNote(key) ? [] : key)));
    if (pathname === "/test/fill") {
      const keys = Array.from({ length: searchParams.get("count") }, (_, index) => searchParams.get("prefix") + index);
      await pMap(keys, (key) => env.FILES.put(key, ""), { concurrency: 50 });
      return Response.json({});
    }
    if (pathname === "/test/ring")
      return Response.json(await env.SCHEDULER.getByName(searchParams.get("cluster")).ring());
    if (pathname.startsWith("/test/r2/")) {
      isR2Down = pathname.endsWith("down");
      return Response.json({});
    }
    bill.requests++;
    return real.fetch(request, metered(env), context);
  },
};
