// People who enter jobs and record steps during a storm, and the invariants of the scheduler's part in that.
// The bytes of a visit go through the Relay, which is not modelled.
import assert from "node:assert/strict";
import { ApiError } from "../../src/protocol/errors.ts";
import { keyOf } from "../../src/protocol/frames.ts";
import { isLive } from "../../src/protocol/job-states.ts";

export class Visitor {
  #lab;
  #people;
  /** By ticket, the visits that the scheduler allowed. */
  #allowed = new Map();
  /** By job and attempt, whether each step whose record was acknowledged has ended. */
  #steps = new Map();

  constructor(lab, people) {
    this.#lab = lab;
    this.#people = people;
    lab.onVisit = (frame, machine) => this.#checkArrival(frame, machine);
  }

  visit() {
    const { time, scheduler, job: read } = this.#lab;
    const row = time.pick(scheduler.database.prepare("SELECT id FROM jobs WHERE phase = 'live'").all());
    const job = row && read(row.id);
    if (!job || !isLive(job.state)) return;
    time.note(`visit job ${job.id}`);
    this.#checkProgress(job);
    this.#enter(job);
    this.#recordStep(job);
  }

  /** A repeated or delayed frame of an earlier attempt must not be shown as this one's progress. */
  #checkProgress({ id, attempt, reason }) {
    const [, shown] = / is preparing (\d+-\d+)-/.exec(reason?.message) ?? [];
    assert.ok(!shown || shown === `${id}-${attempt}`, `job ${id} shows the progress of attempt ${shown}`);
  }

  #enter({ id, owner, state, attempt, placements }) {
    const { time, scheduler, job } = this.#lab;
    const person = time.chance(0.8) ? owner : time.pick(Object.keys(this.#people));
    const rank = time.pick([...placements.keys()]);
    const query = { kind: time.pick(["exec", "step"]), rank, resume: time.chance(0.3) };
    const relayTicket = time.randomId();
    try {
      scheduler.call("enterJob", { params: { id }, query, relayTicket }, this.#people[person]);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (person !== owner) return;
      assert.ok(state !== "running" || placements[rank].state !== "running", `job ${id} runs, and cannot be entered`);
      // A step gives up on any other refusal.
      if (query.kind === "step" && ["starting", "running"].includes(placements[rank].state))
        assert.equal(error.code, "unavailable", `a step of job ${id} was not told to try again`);
      return;
    }
    assert.equal(person, owner, `job ${id} was entered by ${person}, who is not its owner`);
    const after = job(id);
    // Every request ends with a pass, and after a wake that pass may find a job to preempt.
    if (after.reason?.code !== "preempted")
      assert.deepEqual([after.state, after.attempt], [state, attempt], `a visit changed job ${id}`);
    this.#allowed.set(relayTicket, [id, attempt, placements[rank].worker]);
  }

  #checkArrival({ ref, ticket }, machine) {
    assert.deepEqual([ref.jobId, ref.attempt, machine.name], this.#allowed.get(ticket), "a visit went astray");
    const hasRun = this.#lab.spawned.some((run) => run.machine === machine && keyOf(run.order.ref) === keyOf(ref));
    assert.ok(hasRun, `job ${ref.jobId} was entered before it had started on ${machine.name}`);
  }

  /** Starts and ends come in any order. An attempt has all the records that were acknowledged during it, and no others. */
  #recordStep({ id, owner, attempt, steps = [] }) {
    const { time, scheduler } = this.#lab;
    const known = this.#steps.get(`${id}-${attempt}`) ?? {};
    const shown = Object.fromEntries(steps.map(({ number, finishedAt }) => [number, finishedAt !== null]));
    assert.deepEqual(shown, known, `the steps of job ${id} are not those that were recorded`);
    const [number, hasEnded] = [time.pick([0, 1]), time.chance(0.5)];
    const now = new Date(time.nowMs).toISOString();
    const ending = hasEnded ? { exitCode: 0, finishedAt: now } : { exitCode: null, finishedAt: null };
    const body = { name: "step", ranks: [0], tasks: 1, cpus: 1, startedAt: now, ...ending };
    scheduler.call("recordStep", { params: { id, number }, body }, this.#people[owner]);
    this.#steps.set(`${id}-${attempt}`, { ...known, [number]: known[number] || hasEnded });
  }
}
