import fs from "node:fs";
import { startLocalCluster } from "../../cli/machine/local-cluster.ts";
import { LABQ_BIN, PUBLIC_DIR } from "../../scripts/build.ts";
import { readLogPages } from "../../src/client/logs.ts";
import { createClient } from "../../src/node/network.ts";
import { hasEnded } from "../../src/protocol/job-states.ts";
import { freePort, startCable, startProgram } from "./processes.ts";
import { ProtocolWorker } from "./protocol-worker.ts";
import { eventually, Scratch } from "./scratch.ts";
import { TEST_WORKER } from "./setup.ts";

/** The stored clusters of released versions were made with these two, so they cannot change. */
export const ADMIN_TOKEN = "test-admin-token-0123456789";
const SECRETS = { LABQ_ADMIN_TOKEN: ADMIN_TOKEN, LABQ_SIGNING_KEY: "test-signing-key-0123456789" };

export async function startLab({ onTestFinished }, secrets = SECRETS) {
  const lab = new Lab();
  onTestFinished(() => lab.close());
  await lab.startScheduler(secrets);
  return lab;
}

/** The real Worker on workerd, and real `labq` processes around it. */
export class Lab extends Scratch {
  port = 0;
  #closers = [];

  async startScheduler(secrets = SECRETS) {
    const script = fs.readFileSync(TEST_WORKER, "utf8");
    const { miniflare, url } = await startLocalCluster({
      script,
      assetsDir: PUBLIC_DIR,
      dir: this.path("scheduler"),
      port: this.port,
      secrets,
    });
    Object.assign(this, { miniflare, url, port: Number(new URL(url).port), client: createClient(url, ADMIN_TOKEN) });
  }

  async stopScheduler() {
    const { miniflare } = this;
    this.miniflare = undefined;
    await miniflare?.dispose();
  }

  /** As `labq dev`, a process that can be killed outright. */
  async startDev({ bin } = {}) {
    this.port ||= await freePort();
    this.url = `http://127.0.0.1:${this.port}`;
    this.client = createClient(this.url, ADMIN_TOKEN);
    const args = ["dev", "--no-agent", "--json", "--port", `${this.port}`, "--state", this.path("scheduler")];
    const dev = this.labq(args, { bin, env: { LABQ_ADMIN_TOKEN: ADMIN_TOKEN } });
    await eventually("labq dev", () => dev.stdout.includes("url") || dev.code !== undefined);
    // workerd can hold the port for a moment after its parent has been killed.
    return dev.stderr.includes("in use") ? this.startDev({ bin }) : dev;
  }

  async close() {
    for (const close of this.#closers.reverse()) await close();
    await this.stopScheduler();
    this.remove();
  }

  closeWith(close) {
    this.#closers.push(close);
  }

  evict = () =>
    this.miniflare.unsafeEvictDurableObject("labq", "Scheduler", { name: "default", webSockets: "hibernate" });
  inspect = async () => (await fetch(`${this.url}/test/inspect`)).json();
  bill = async () => (await fetch(`${this.url}/test/bill`)).json();
  files = async () => (await fetch(`${this.url}/test/files`)).json();
  configure = (body) => this.call("changeSettings", { body });
  setR2 = (state) => fetch(`${this.url}/test/r2/${state}`);

  async request(method, path, { body, token = ADMIN_TOKEN, headers } = {}) {
    const response = await fetch(this.url + path, {
      method,
      headers: { ...(token && { authorization: `Bearer ${token}` }), ...headers },
      body: typeof body === "string" || body instanceof Uint8Array ? body : JSON.stringify(body),
    });
    const text = await response.text();
    return {
      status: response.status,
      headers: response.headers,
      body: response.headers.get("content-type")?.includes("json") ? JSON.parse(text) : text,
    };
  }

  call = (name, request) => this.client.call(name, request);
  submit = (spec) => this.client.submit(spec);
  job = ({ id }) => this.call("getJob", { params: { id } });
  cancel = ({ id }) => this.call("cancelJob", { params: { id } });
  worker = async (name) => (await this.call("listWorkers")).workers.find((worker) => worker.name === name);

  async submitMany(count, spec) {
    const jobs = Array.from({ length: count }, (_, index) => (typeof spec === "function" ? spec(index) : spec));
    return (await Array.fromAsync(this.client.submitAll(jobs))).flat();
  }

  async person(name, role = "user") {
    const { id, token } = await this.call("createToken", { body: { name, role } });
    return { id, token, client: this.client.with({ token }), env: { LABQ_TOKEN: token } };
  }

  /** Waits for a state or a condition, and fails at once if the job ends otherwise. */
  async until(job, wanted, timeoutMs) {
    let seen;
    const describe = () => `job ${job.id} to be ${wanted}; it is ${seen.state} ${JSON.stringify(seen.reason)}`;
    const probe = async () => {
      seen = await this.job(job);
      if (typeof wanted === "function") return wanted(seen) && seen;
      if (hasEnded(seen.state) && seen.state !== wanted) throw new Error(`expected ${describe()}`);
      return seen.state === wanted && seen;
    };
    return eventually(describe, probe, timeoutMs);
  }

  async logSoFar({ id }, which = {}) {
    const pages = await Array.fromAsync(readLogPages(this.client, { id, rank: 0, ...which }));
    return Buffer.concat(pages.map(({ settled }) => settled));
  }

  async log(job, which) {
    await this.until(job, ({ state, logState }) => hasEnded(state) && logState === "complete");
    return (await this.logSoFar(job, which)).toString();
  }

  start(file, args, { env, ...options } = {}) {
    const surroundings = {
      XDG_CONFIG_HOME: this.path("config"),
      XDG_STATE_HOME: this.path("state"),
      LABQ_URL: this.url,
      LABQ_TOKEN: ADMIN_TOKEN,
    };
    const program = startProgram(file, args, { cwd: this.dir, ...options, env: { ...surroundings, ...env } });
    this.closeWith(program.kill);
    return program;
  }

  /** `bin` is another release's. */
  labq = (args, { bin = LABQ_BIN, ...options } = {}) => this.start(process.execPath, [bin, ...args], options);
  run = (args, options) => this.labq(args, options).done;

  /** `gpus: null` lets it detect them. */
  startAgent(name, { gpus = "none", args = [], env, bin, state = this.path(`agent-${name}`) } = {}) {
    const flags = ["--name", name, "--state", state, "--cpus", "8", "--address", "127.0.0.1", "--min-free-disk", "0"];
    return this.labq(["agent", ...flags, ...(gpus ? ["--gpus", gpus] : []), ...args], {
      env: { TMPDIR: this.dir, ...env },
      bin,
    });
  }

  async addAgent(name, options) {
    const agent = this.startAgent(name, options);
    await eventually(
      () => `agent ${name}: ${agent.stderr}`,
      () => agent.stderr.includes("is connected"),
    );
    return agent;
  }

  async addProtocolWorker(name, options, hello) {
    this.joiner ??= this.person("joiner", "agent");
    const worker = new ProtocolWorker(name, options);
    this.closeWith(() => worker.close());
    await worker.join((await this.joiner).client);
    await worker.connect(hello);
    return worker;
  }

  async cable() {
    const cable = await startCable(this.port);
    this.closeWith(cable.close);
    return { ...cable, env: { LABQ_URL: cable.url } };
  }
}
