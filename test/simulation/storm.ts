// One seed's story: random work and random faults, then calm, in which every job must end.

import assert from "node:assert/strict";
import { ApiError } from "../../src/protocol/errors.ts";
import { PREPARATION_OVERRAN } from "../../src/protocol/frames.ts";
import { hasEnded } from "../../src/protocol/job-states.ts";
import { emptyCounts } from "../../src/protocol/queue.ts";
import { STEPS_FEATURE } from "../../src/protocol/step.ts";
import { VISITS_FEATURE } from "../../src/protocol/visit.ts";
import { CALM } from "./cable.ts";
import { SharingRules } from "./sharing-rules.ts";
import { VirtualLab } from "./virtual-lab.ts";
import { InjectedFault } from "./virtual-scheduler.ts";
import { Visitor } from "./visitor.ts";

const ACTIONS = 40;
const CALM_SECONDS_MAX = 7200;
/** A preemptible job has no limit of its own. One storm gives no reason for this many, so more mean a loop. */
const ATTEMPTS_MAX = 25;
const FEATURES = ["inputs", "exclusive", "leaderOnly", VISITS_FEATURE, STEPS_FEATURE];

export function runStorm(seed, trace) {
  const storm = new Storm(seed);
  storm.lab.time.trace = trace;
  try {
    storm.rage();
    storm.heal();
    storm.audit();
    return storm.lab;
  } finally {
    storm.lab.scheduler.database.close();
  }
}

function unlessRefused(act) {
  try {
    act();
  } catch (error) {
    if (!(error instanceof InjectedFault || error instanceof ApiError)) throw error;
  }
}

class Storm {
  /** For each job whose cancel was acknowledged, the attempt that it had then. */
  #cancelledAt = new Map();
  /** Machines on which a job without a lease may rightly be lost. */
  #ruined = new Set();
  /** For each job, the ids of its parents by condition. With `any`, one of them is enough. */
  #parents = new Map();
  #startAtMs = new Map();
  /** For each job whose parents or start time were changed, the attempt that it had then. */
  #changedAt = new Map();
  #owners = new Map();
  /** For each job, the attempts whose requeue was acknowledged. */
  #requeued = new Map();
  #checkedRows = 0;

  constructor(seed) {
    const lab = new VirtualLab(seed);
    const { pick, between, chance } = lab.time;
    this.lab = lab;
    for (let index = 0, count = pick([2, 3]); index < count; index++)
      lab.addWorker(`m${index}`, { gpus: pick([2, 4]), cpus: 4, slots: pick([2, 4]), features: FEATURES });
    this.weight = pick([1, 3]);
    lab.putQueue("a", { weight: this.weight, maxGpus: pick([null, 4]), idleLimitSeconds: pick([null, 10]) });
    lab.putQueue("b", { idleLimitSeconds: pick([null, 10]) });
    // Admins, so that each may use both queues and the other's jobs.
    this.people = { ana: lab.caller("ana", "admin"), ben: lab.caller("ben", "admin") };
    if (chance(0.4)) lab.setOwners("m0", ["ana"]);
    lab.rules = new SharingRules(lab);
    lab.visitor = new Visitor(lab, this.people);
    const preparedShare = pick([0, 0.3, 0.8]);
    lab.behaviourOf = (order) => {
      this.#checkParents(order);
      const isPrepared = order.inputs || order.prepareSeconds || chance(preparedShare);
      const prepareSecondsMax = order.prepareSeconds ? 3 * Math.min(order.prepareSeconds, 100) : pick([0.5, 10, 60]);
      return {
        preparation: isPrepared && { ms: between(0, prepareSecondsMax * 1000), fails: chance(0.1) },
        runMs: between(0, pick([500, 15_000, 90_000])),
        exitCode: chance(0.02) ? "start_failed" : pick([0, 0, 0, 1]),
        busyMs: pick([undefined, 0, 5000]),
      };
    };
    lab.uploadMs = () => between(0, pick([100, 30_000]));
    lab.weather = {
      dropChance: pick([0, 0.02, 0.1]),
      repeatChance: pick([0, 0.05, 0.2]),
      delayMsMax: pick([5, 300, 3000]),
    };
    lab.time.afterEach = () => this.#checkBooks();
  }

  rage() {
    const { time, scheduler, machines } = this.lab;
    for (let count = 0; count < ACTIONS; count++) {
      const machine = time.pick([...machines.values()]);
      const later = (mend) => time.after(time.between(0, time.pick([3000, 120_000])), mend);
      const actions = {
        submit: () => this.#submit(),
        cancel: () => this.#cancel(),
        requeue: () => this.#requeue(),
        change: () => this.#change(),
        hibernate: () => scheduler.hibernate(),
        crash: () => scheduler.crash(),
        failAStep: () => (scheduler.writesUntilFault = time.pick([0, 1, 2, 5])),
        reset: () => machine.resetConnection(),
        cut: () => {
          if (time.chance(0.5)) machine.resetConnection();
          time.after(time.pick([0, 400]), () => (machine.isCut = true));
          later(() => (machine.isCut = false));
        },
        killAgent: () => {
          machine.killAgent();
          later(() => machine.startAgent());
        },
        reboot: () => {
          this.#ruined.add(machine.name);
          machine.powerOff();
          later(() => this.#revive(machine));
        },
        declareLost: () => {
          this.#ruined.add(machine.name);
          for (const id of this.lab.worker(machine.name).jobs) this.lab.forsaken.add(id);
          scheduler.call("loseWorker", { params: { name: machine.name } });
        },
        decline: () => {
          machine.declining = "its disk is full";
          later(() => (machine.declining = null));
        },
        drain: () =>
          scheduler.call(time.pick(["drainWorker", "resumeWorker", "resumeWorker"]), {
            params: { name: machine.name },
          }),
        share: () => this.#share(machine.name),
      };
      const name = time.chance(0.35) ? "submit" : time.pick(Object.keys(actions));
      if (["reboot", "declareLost"].includes(name) && time.chance(0.6)) continue;
      time.note(`${name} (${machine.name})`);
      unlessRefused(actions[name]);
      // Now, since the next action may change the rules by which this one's results are judged.
      this.#checkBooks();
      time.advance(time.between(0, time.pick([20, 1000, 15_000])));
      if (time.chance(0.4)) unlessRefused(() => this.lab.visitor.visit());
      this.#checkBooks();
    }
  }

  heal() {
    const { lab } = this;
    lab.weather = CALM;
    lab.scheduler.writesUntilFault = null;
    lab.pass(1);
    for (const machine of lab.machines.values()) this.#revive(machine);
    const unfinished = () => [...lab.idsIn("queued"), ...lab.idsIn("live")];
    for (let seconds = 0; seconds === 0 || unfinished().length > 0; seconds += 60) {
      if (seconds >= CALM_SECONDS_MAX) {
        const stuck = unfinished().map(lab.job);
        assert.fail(`these never ended: ${JSON.stringify(stuck.map(({ id, state, reason }) => [id, state, reason]))}`);
      }
      for (const name of lab.machines.keys()) {
        const { state, plannedDrain, owners } = lab.worker(name);
        if (state !== "online" || plannedDrain) lab.call("resumeWorker", { params: { name } });
        if (owners.length > 0 && seconds > 0) lab.setOwners(name, []);
      }
      lab.pass(60);
    }
    lab.pass(100);
    // An alarm that is no longer needed is left to ring once, since cancelling it costs as much.
    if (lab.scheduler.alarmAtMs !== null) lab.time.advance(lab.scheduler.alarmAtMs - lab.time.nowMs);
  }

  audit() {
    const { lab } = this;
    assert.equal(lab.scheduler.alarmAtMs, null, "an idle cluster has an alarm");
    lab.rules.audit({ a: this.weight });
    const counts = emptyCounts();
    for (const id of lab.specs.keys()) {
      const job = lab.job(id);
      counts[job.state]++;
      this.#auditJob(
        job,
        lab.spawned.filter(({ order }) => order.ref.jobId === id),
      );
    }
    const stats = lab.scheduler.call("getStats");
    assert.deepEqual([stats.jobs, stats.gpus.allocated], [counts, 0]);
    for (const machine of lab.machines.values()) {
      assert.equal(machine.running.size, 0);
      // By chance one machine may fail all of a set's jobs, or fail to start three jobs.
      const { state, reason } = lab.worker(machine.name);
      if (state === "quarantined") assert.ok(machine.failedStarts >= 3, `${machine.name} is wrongly quarantined`);
      else assert.match(reason ?? "", /^$|^held back from job set/);
    }
    for (const { queue, name: set } of lab.scheduler.call("listJobSets", { query: { limit: 10 } }).jobSets) {
      const { events } = lab.scheduler.call("listEvents", { params: { queue, set }, query: { after: 0 } });
      assert.deepEqual(
        events.map(({ seq }) => seq),
        events.map((_, index) => index + 1),
      );
      for (const [id, state] of new Map(events.map((event) => [event.jobId, event.state])))
        assert.equal(lab.job(id).state, state);
    }
  }

  #auditJob({ id, state, attempt, reason, spec }, runs) {
    const requeued = this.#requeued.get(id) ?? new Set();
    assert.ok(!requeued.has(attempt) || state === "cancelled", `job ${id} was requeued, and did not run again`);
    const latest = runs.filter(({ order }) => order.ref.attempt === attempt);
    if (state === "succeeded") {
      const completed = latest.filter(({ exit }) => exit.exitCode === 0 && exit.failure === null);
      const hasCompleted = spec.leaderOnly
        ? completed.some(({ order }) => order.gang.rank === 0)
        : completed.length === spec.nodes;
      assert.ok(hasCompleted, `job ${id} succeeded, and its last attempt did not`);
    }
    if (this.#cancelledAt.has(id)) assert.deepEqual([state, attempt], ["cancelled", this.#cancelledAt.get(id)]);
    const { attempts } = this.lab.scheduler.call("listAttempts", { params: { id } });
    const overruns = attempts.filter((each) => each.reason?.code === PREPARATION_OVERRAN).length;
    const attemptsMax = spec.preemptible ? ATTEMPTS_MAX : spec.retries + requeued.size + overruns + 1;
    assert.ok(attempt <= Math.min(attemptsMax, ATTEMPTS_MAX), `job ${id} had ${attempt} attempts, which is too many`);
    if (state === "failed")
      assert.ok(
        reason.code !== PREPARATION_OVERRAN && attempt - overruns > spec.retries,
        `job ${id} failed with a retry left, or used one on a preparation that overran`,
      );
    if (spec.preemptible || spec.retries > 0 || spec.offlineLimitSeconds) return;
    const [only] = attempts;
    const wasSafe = only?.placements.every(({ worker }) => !this.#ruined.has(worker));
    assert.ok(!wasSafe || only.reason?.code !== "worker_lost", `job ${id} has no lease, and was disturbed`);
  }

  /** No job starts before what it waits for. It reads the rows, since a call would be a step of its own. */
  #checkParents({ ref: { jobId, attempt } }) {
    // The order of an attempt that an admin has given up can still be on its way when the job is changed.
    if (attempt <= this.#changedAt.get(jobId)) return;
    const { success = [], end = [], failure = [], start = [], outputs = [], any } = this.#parents.get(jobId) ?? {};
    const read = (id) =>
      JSON.parse(this.lab.scheduler.prepare("SELECT progress FROM jobs WHERE id = ?").get(id).progress);
    const early = (id, what) => `job ${jobId} started before job ${id} had ${what}`;
    assert.ok(this.lab.time.nowMs >= (this.#startAtMs.get(jobId) ?? 0), `job ${jobId} started before its time`);
    assert.ok(!any || any.some((id) => read(id).state === "succeeded"), early(any, "succeeded"));
    assert.ok(failure.length === 0 || failure.some((id) => read(id).state !== "succeeded"), early(failure, "failed"));
    for (const id of start) assert.ok(read(id).attempt || hasEnded(read(id).state), early(id, "started"));
    for (const id of success) assert.equal(read(id).state, "succeeded", early(id, "succeeded"));
    for (const id of [...end, ...failure]) assert.ok(hasEnded(read(id).state), early(id, "ended"));
    for (const id of outputs.filter((each) => read(each).state === "succeeded")) {
      const runs = this.lab.spawned.filter(({ order }) => order.outputs && order.ref.nonce === read(id).attempt.nonce);
      assert.ok(
        runs.every(({ hasStoredOutputs }) => hasStoredOutputs),
        early(id, "stored its outputs"),
      );
    }
  }

  /** The stored placements never overlap either, whether or not they have started. */
  #checkBooks() {
    const { scheduler } = this.lab;
    if (scheduler.rowsWritten === this.#checkedRows) return;
    this.#checkedRows = scheduler.rowsWritten;
    this.live ??= scheduler.database.prepare("SELECT id, owner, queue, progress FROM jobs WHERE phase = 'live'");
    const liveJobs = this.live
      .all()
      .map(({ id, owner, queue, progress }) => Object.assign(JSON.parse(progress), { id, owner, queue }));
    this.lab.rules.check(liveJobs);
    const held = new Map();
    for (const { workerId, cardIds, milliGpus, finishedAtMs } of liveJobs.flatMap(
      ({ attempt }) => attempt.placements,
    )) {
      for (const card of finishedAtMs === null ? cardIds.map((id) => `${workerId} ${id}`) : []) {
        held.set(card, (held.get(card) ?? 0) + milliGpus / cardIds.length);
        assert.ok(held.get(card) <= 1000, `card ${card} is booked twice`);
      }
    }
  }

  #submit() {
    const { pick, chance } = this.lab.time;
    const known = [...this.lab.specs.keys()];
    const parent = pick(known);
    const set = pick(["a", "b"]);
    const members = known.filter((id) => this.lab.specs.get(id).jobSet && this.lab.specs.get(id).queue === set);
    const [waits = {}, parents = {}] =
      known.length > 0 && chance(0.4)
        ? this.#pickWait(known, [
            [{ afterFailureSets: [`${set}/s`] }, { failure: members }],
            [{ afterStartSets: [`${set}/s`] }, { start: members }],
            [{ inputs: { in: `job:${parent}` } }, { success: [parent], outputs: [parent] }],
            [{ afterSets: [`${set}/s`] }, { success: members }],
            [{ afterAnySets: [`${set}/s`] }, { end: members }],
            [{ inputs: { in: `set:${set}/s` } }, { end: members, outputs: members }],
          ])
        : [];
    const [name, queue] = [pick(["x", "y"]), pick(["a", "b"])];
    const sets = pick([{}, { jobSet: "s" }, { jobSet: "s", maxParallel: 2 }]);
    const singleton = !waits.anyDependency && chance(0.15);
    const startAtMs = chance(0.1) ? Math.ceil(this.lab.time.nowMs) + pick([1000, 60_000]) : undefined;
    const owner = pick(["ana", "ben"]);
    const id = this.lab.enqueue(
      {
        ...{ name, queue, singleton, ...sets },
        startAt: startAtMs && new Date(startAtMs).toISOString(),
        ...pick([
          {},
          { gpus: 1 },
          { gpus: 2 },
          { vramGb: 10 },
          { exclusive: true },
          { nodes: 2, gpus: pick([1, 2]), leaderOnly: chance(0.3) },
        ]),
        ...pick([{}, { retries: 2 }, { preemptible: true }]),
        offlineLimitSeconds: pick([undefined, 5, 20]),
        timeLimitSeconds: pick([undefined, undefined, 30]),
        graceSeconds: pick([1, 30]),
        cpus: pick([0.5, 1, 3]),
        priority: pick([0, 0, 1]),
        outputs: pick([undefined, ["out"], ["out"]]),
        ...waits,
      },
      this.people[owner],
    );
    this.#owners.set(id, owner);
    const namesakes = known.filter((each) => {
      const other = this.lab.specs.get(each);
      return (
        this.#owners.get(each) === owner &&
        other.name === name &&
        !(sets.jobSet && other.jobSet && other.queue === queue)
      );
    });
    this.#parents.set(id, singleton ? { ...parents, end: [...(parents.end ?? []), ...namesakes] } : parents);
    this.#startAtMs.set(id, startAtMs);
    assert.ok(
      known.every((earlier) => earlier < id),
      `id ${id} was reused`,
    );
  }

  /** Some fields of a spec that wait for these jobs, and the parents that they stand for. */
  #pickWait(known, more = []) {
    const { pick } = this.lab.time;
    const [parent, other] = [pick(known), pick(known)];
    return pick([
      [{ after: [parent] }, { success: [parent] }],
      [{ afterAny: [parent] }, { end: [parent] }],
      [{ afterFailure: [parent] }, { failure: [parent] }],
      [{ afterStart: [parent] }, { start: [parent] }],
      [{ after: [parent, other], anyDependency: true }, { any: [parent, other] }],
      ...more,
    ]);
  }

  #share(name) {
    const { time, scheduler } = this.lab;
    const at = new Date(time.nowMs + time.pick([0, 40_000, 100_000])).toISOString();
    const [operation, params, body] = time.pick([
      ["changeWorker", { name }, { owners: time.pick([[], ["ana"], ["ben"], ["ana", "ben"]]) }],
      ["planDrain", { name }, { at, forSeconds: time.pick([undefined, 20]) }],
      ["boostQueue", { queue: "a" }, { weight: 10, forSeconds: time.pick([5, 60]) }],
    ]);
    scheduler.call(operation, { params, body });
  }

  #requeue() {
    const { time, scheduler, job } = this.lab;
    const id = time.pick(this.lab.idsIn("live"));
    if (id === undefined) return;
    const { attempt } = job(id);
    scheduler.call("requeueJob", { params: { id }, body: { attempt } });
    this.#requeued.set(id, (this.#requeued.get(id) ?? new Set()).add(attempt));
  }

  #change() {
    const { time, scheduler, specs } = this.lab;
    const id = time.pick(this.lab.idsIn("queued"));
    if (id === undefined) return;
    const earlier = [...specs.keys()].filter((each) => each < id);
    const [dependencies, parents] = earlier.length > 0 && time.chance(0.7) ? this.#pickWait(earlier) : [{}, {}];
    const startAtMs = time.pick([undefined, Math.ceil(time.nowMs) + 20_000]);
    const startAt = startAtMs ? new Date(startAtMs).toISOString() : null;
    const { attempt } = scheduler.call("changeJob", { params: { id }, body: { dependencies, startAt } });
    this.#changedAt.set(id, attempt);
    this.#parents.set(id, { ...parents, outputs: this.#parents.get(id).outputs });
    this.#startAtMs.set(id, startAtMs);
  }

  #cancel() {
    const { time, scheduler, specs } = this.lab;
    if (specs.size === 0) return;
    if (time.chance(0.1)) return scheduler.call("cancelJobSet", { params: { queue: "a", set: "s" } });
    const { id, state, attempt } = scheduler.call("cancelJob", { params: { id: time.pick([...specs.keys()]) } });
    if (state === "stopping" || state === "cancelled") this.#cancelledAt.set(id, attempt);
  }

  #revive(machine) {
    Object.assign(machine, { isCut: false, declining: null });
    machine.startAgent();
  }
}
