// The real Worker, with windows for tests: R2 can be taken away, and the Scheduler's sockets and billed rows counted.
import real, { Scheduler as RealScheduler } from "../../src/worker.ts";

export * from "../../src/worker.ts";

const bill = { rowsRead: 0, rowsWritten: 0, alarms: 0, wakes: 0, r2Writes: 0 };

export class Scheduler extends RealScheduler {
  constructor(state, env) {
    const { storage } = state;
    const [exec, setAlarm] = [storage.sql.exec.bind(storage.sql), storage.setAlarm.bind(storage)];
    storage.sql.exec = (...args) => {
      const cursor = exec(...args);
      const rows = cursor.toArray();
      bill.rowsRead += cursor.rowsRead;
      bill.rowsWritten += cursor.rowsWritten;
      return { toArray: () => rows };
    };
    storage.setAlarm = (atMs) => {
      bill.alarms++;
      return setAlarm(atMs);
    };
    bill.wakes++;
    super(state, env);
    this.unbilled = (query) => exec(query).toArray();
  }

  async inspect() {
    const tables = this.unbilled("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB '_*'");
    const rows = Object.fromEntries(
      tables.map(({ name }) => [name, this.unbilled(`SELECT count(*) AS n FROM ${name}`)[0].n]),
    );
    return { ...bill, rows, sockets: this.ctx.getWebSockets().length, alarmAtMs: await this.ctx.storage.getAlarm() };
  }
}

let isR2Down = false;

function failing(bucket) {
  return new Proxy(bucket, {
    get:
      (target, method) =>
      (...args) => {
        if (isR2Down) return Promise.reject(new Error("R2 is down for this test"));
        if (method === "put") bill.r2Writes++;
        return target[method](...args);
      },
  });
}

export default {
  async fetch(request, env, context) {
    const { pathname } = new URL(request.url);
    if (pathname === "/test/inspect") return Response.json(await env.SCHEDULER.getByName("default").inspect());
    if (pathname.startsWith("/test/r2/")) {
      isR2Down = pathname.endsWith("down");
      return Response.json({});
    }
    return real.fetch(request, { ...env, FILES: failing(env.FILES) }, context);
  },
};
