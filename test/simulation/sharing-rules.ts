// The invariants of owners, drains, boosts and idle limits. They read the stored rows, since a call would be a step of its own.
import assert from "node:assert/strict";

/** A fault, or a job that goes first, can take the room that a preemption has freed. More repeats than this are a loop. */
const REPEATED_PREEMPTIONS_MAX = 8;

export class SharingRules {
  /** How often each rule had something to check. */
  reached = { guests: 0, beforeDrain: 0, gaveWay: 0, idleStops: 0 };
  #lab;
  #begun = new Set();
  #judged = new Set();
  /** How often each job has been preempted for each start of another. */
  #preemptions = new Map();

  constructor(lab) {
    this.#lab = lab;
    const rowsOf = (query) => {
      const statement = lab.scheduler.database.prepare(query);
      return () => statement.all().map(({ record }) => JSON.parse(record));
    };
    this.workers = rowsOf("SELECT record FROM workers");
    this.queues = rowsOf("SELECT record FROM queues");
  }

  /** Call after each step. */
  check(liveJobs) {
    for (const job of liveJobs) {
      const { nonce, verdict } = job.attempt;
      if (!this.#begun.has(nonce)) this.#checkStart(job);
      this.#begun.add(nonce);
      if (!verdict || this.#judged.has(nonce)) continue;
      this.#judged.add(nonce);
      if (verdict.reason.code === "preempted") this.#checkPreemption(job);
      if (verdict.reason.code === "idle_limit") this.#checkIdleStop(job);
    }
  }

  /** Call once all that was planned has come due. `weights` are the queues' lasting ones. */
  audit(weights) {
    for (const { name, settings, boost } of this.queues())
      assert.deepEqual([settings.weight, boost], [weights[name] ?? 1, undefined], `queue ${name} kept its boost`);
  }

  #workersOf({ attempt }) {
    return this.workers().filter(({ id }) => attempt.placements.some(({ workerId }) => workerId === id));
  }

  #checkStart(job) {
    const { preemptible, graceSeconds } = this.#lab.specs.get(job.id);
    const { startedAtMs, offeredAtMs, mustRunByMs } = job.attempt;
    for (const { name, owners, plannedDrain } of this.#workersOf(job)) {
      if (owners && !owners.includes(job.owner)) {
        this.reached.guests++;
        assert.ok(preemptible, `job ${job.id} cannot give way, and started as a guest on ${name}`);
      }
      if (!plannedDrain) continue;
      this.reached.beforeDrain++;
      const runMs = ((job.timeLimitSeconds ?? Number.POSITIVE_INFINITY) + graceSeconds) * 1000;
      const endMs = offeredAtMs + runMs;
      assert.ok(Math.max(startedAtMs, endMs) <= plannedDrain.atMs, `job ${job.id} would run into the drain of ${name}`);
      assert.ok(mustRunByMs + runMs <= plannedDrain.atMs, `job ${job.id} may be prepared too long for ${name}'s drain`);
    }
  }

  #checkPreemption(job) {
    assert.ok(this.#lab.specs.get(job.id).preemptible, `job ${job.id} was preempted, and is not preemptible`);
    const { preemptedBy } = job.attempt.verdict;
    const row = this.#lab.scheduler.database.prepare("SELECT owner, progress FROM jobs WHERE id = ?");
    const { owner, progress } = row.get(preemptedBy);
    const key = `${job.id} ${preemptedBy} ${JSON.parse(progress).attempt?.number}`;
    this.#preemptions.set(key, (this.#preemptions.get(key) ?? 0) + 1);
    assert.ok(
      this.#preemptions.get(key) <= REPEATED_PREEMPTIONS_MAX,
      `job ${job.id} is preempted again and again for job ${preemptedBy}, which does not start`,
    );
    const workers = this.#workersOf(job);
    const isTakenFrom =
      (loser, taker) =>
      ({ owners = [] }) =>
        owners.includes(loser) && !owners.includes(taker);
    assert.ok(!workers.every(isTakenFrom(job.owner, owner)), `a guest preempted job ${job.id} on its owner's worker`);
    if (workers.some(isTakenFrom(owner, job.owner))) this.reached.gaveWay++;
  }

  #checkIdleStop({ id, queue, attempt, history = [] }) {
    this.reached.idleStops++;
    const { nowMs } = this.#lab.time;
    const limitMs = this.queues().find(({ name }) => name === queue).settings.idleLimitSeconds * 1000;
    const warning = history.findLast(({ code }) => code === "gpu_idle");
    assert.ok(warning && nowMs - warning.atMs >= 5000, `job ${id} was stopped as idle with no warning`);
    for (const { order, idleFromMs, endedAtMs } of this.#lab.spawned) {
      if (order.ref.nonce !== attempt.nonce || endedAtMs !== undefined) continue;
      assert.ok(nowMs - idleFromMs >= limitMs, `job ${id} was stopped as idle too soon`);
    }
    const waiting = this.#lab.scheduler.database.prepare("SELECT 1 FROM jobs WHERE group_key IS NOT NULL").get();
    assert.ok(waiting, `job ${id} was stopped as idle, and no job was waiting`);
  }
}
