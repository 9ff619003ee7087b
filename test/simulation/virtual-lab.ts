import assert from "node:assert/strict";
import { keyOf } from "../../src/protocol/frames.ts";
import { parseJobSpec } from "../../src/protocol/job-spec.ts";
import { CALM } from "./cable.ts";
import { Timeline } from "./timeline.ts";
import { VirtualMachine } from "./virtual-machine.ts";
import { VirtualScheduler } from "./virtual-scheduler.ts";

/**
 * A whole cluster in virtual time. It checks promises 2 and 4 against what really runs, whenever anything starts.
 * A job's command is `sleep SECONDS [EXIT_CODE]`, or `idle SECONDS`, which uses its cards that long. Any but `sleep` runs until it is finished or stopped.
 */
export class VirtualLab {
  weather = CALM;
  machines = new Map();
  specs = new Map();
  /** Every process that ever ran, in order. */
  spawned = [];
  /** Jobs that an admin gave up while they may have been running. Promise 2 does not cover those. */
  forsaken = new Set();
  uploadMs = () => 1000;
  isPartial = (_order) => false;
  onVisit = (_frame, _machine) => {};
  #runs = new Set();

  constructor(seed = 1) {
    this.time = new Timeline(seed);
    this.scheduler = new VirtualScheduler(this.time);
    this.joiner = this.caller("joiner", "agent");
  }

  caller(name, role = "user") {
    return { kind: "token", id: this.scheduler.call("createToken", { body: { name, role } }).id };
  }

  call(name, input, caller) {
    const answer = this.scheduler.call(name, input, caller);
    this.deliverFrames();
    return answer;
  }

  addWorker(name, options) {
    const machine = new VirtualMachine(this, name, options);
    this.machines.set(name, machine);
    this.deliverFrames();
    return machine;
  }

  /** Does not let time pass. */
  enqueue(fields = {}, caller = undefined) {
    const body = parseJobSpec({ command: "wait", ...fields });
    const { job } = this.scheduler.call("submitJob", { body }, caller);
    this.specs.set(job.id, body);
    return job.id;
  }

  submit(fields, caller) {
    const id = this.enqueue(fields, caller);
    this.deliverFrames();
    return id;
  }

  submitMany(count, fields) {
    const ids = Array.from({ length: count }, (_, index) =>
      this.enqueue(typeof fields === "function" ? fields(index) : fields),
    );
    this.deliverFrames();
    return ids;
  }

  finish(id, exitCode = 0) {
    for (const { worker } of this.job(id).placements) this.machines.get(worker).finish(id, exitCode);
    this.deliverFrames();
  }

  /** It reads the rows, which is much faster than a call for each job. */
  idsIn(phase: "queued" | "live") {
    return this.scheduler
      .prepare("SELECT id FROM jobs WHERE phase = ? ORDER BY id")
      .all(phase)
      .map(({ id }) => id);
  }

  deliverFrames = () => this.time.advance(50);
  pass = (seconds) => this.time.advance(seconds * 1000);
  job = (id) => this.scheduler.call("getJob", { params: { id } });
  states = (ids) => ids.map((id) => this.job(id).state);
  workerOf = (id) => this.job(id).placements[0]?.worker;
  worker = (name) => this.scheduler.call("listWorkers").workers.find((worker) => worker.name === name);
  putQueue = (queue, body) => this.call("putQueue", { params: { queue }, body });
  setOwners = (name, owners) => this.call("changeWorker", { params: { name }, body: { owners } });
  running = (queue) => this.scheduler.call("getQueue", { params: { queue } }).counts.running;

  behaviourOf({ command }, _machine) {
    const [word, seconds, exitCode = 0] = `${command}`.split(" ");
    const runMs = word === "sleep" ? seconds * 1000 : Number.POSITIVE_INFINITY;
    return { runMs, exitCode: Number(exitCode), busyMs: word === "idle" ? seconds * 1000 : undefined };
  }

  onSpawn(attempt) {
    const { machine, order } = attempt;
    const { jobId } = order.ref;
    this.spawned.push(attempt);
    const run = `${keyOf(order.ref)} on ${machine.name}`;
    assert.ok(!this.#runs.has(run), `${run} ran twice`);
    this.#runs.add(run);
    for (const other of [...this.machines.values()].flatMap(({ running }) => [...running])) {
      const isOverlap = other.order.ref.jobId === jobId && other.order.ref.nonce !== order.ref.nonce;
      assert.ok(!isOverlap || this.forsaken.has(jobId), `two attempts of job ${jobId} ran at once`);
    }
    this.#checkRoom(machine);
  }

  #checkRoom({ name, running, cards, inventory }) {
    const orders = [...running].map(({ order }) => order);
    const specs = orders.map(({ ref }) => this.specs.get(ref.jobId));
    assert.ok(specs.length === 1 || !specs.some(({ exclusive }) => exclusive), `all of ${name} was handed out twice`);
    const total = (amounts) => amounts.reduce((sum, amount) => sum + amount, 0);
    assert.ok(
      specs.filter(({ type }) => type === "batch").length <= inventory.slots.batch,
      `a slot of ${name} was handed out twice`,
    );
    assert.ok(total(specs.map(({ cpus }) => cpus)) <= inventory.cpus + 1e-9, `a CPU of ${name} was handed out twice`);
    assert.ok(
      total(specs.map(({ memoryGb }) => memoryGb * 1024)) <= inventory.memoryMiB,
      `memory of ${name} was handed out twice`,
    );
    for (const { id, usableMiB } of cards) {
      const heldMiB = total(orders.filter(({ gpus }) => gpus.includes(id)).map(({ vramMiB }) => vramMiB ?? usableMiB));
      assert.ok(heldMiB <= usableMiB, `card ${id} of ${name} was handed out twice`);
    }
  }
}
