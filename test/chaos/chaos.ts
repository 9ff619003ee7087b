// Real workerd and real agents under random kills and cuts. The verdict comes from what the jobs themselves recorded.
import { setTimeout as sleep } from "node:timers/promises";
import { hasEnded } from "../../src/protocol/job-states.ts";
import { Timeline } from "../simulation/timeline.ts";
import { Lab } from "../support/lab.ts";
import { eventually } from "../support/scratch.ts";
import { submitEnteredJob } from "./entering.ts";
import { storeFreshFiles } from "./preparation.ts";
import { submitSteps } from "./steps.ts";

const AGENTS = ["a", "b", "c"];
/** Some jobs may run again and have the shortest lease, so that cuts really do move work. */
const KINDS = [{}, {}, { retries: 100 }, { preemptible: true, offlineLimitSeconds: 5, graceSeconds: 1 }];
/** An attempt that moved off a silent worker is told so. */
const CHECKPOINTS_NOTICE = /^\n\[labq: the checkpoints of job \d+ are on .*\]\n/;
const PREPARED_SHARE = 0.3;
const PATIENCE_MS = 1_200_000;

export const NO_FLAWS = { failed: 0, lost: 0, overlapped: 0, ranTwice: 0, wrongLogs: 0, wrongFiles: 0, wrongExecs: 0 };

export async function runChaos({ jobs, faults, seed, note = () => {} }) {
  const lab = new Lab();
  try {
    return await new Chaos(lab, seed, note).run(jobs, faults);
  } finally {
    await lab.close();
  }
}

class Chaos {
  agents = new Map();
  /** How much of each kind of work was done. */
  tally = { prepared: 0, retried: 0, execs: 0, execsCutShort: 0, tasks: 0, aimedAtPreparation: 0 };
  #flaws = { ...NO_FLAWS };
  /** For each job, what judges its log. */
  #acknowledged = new Map();
  #background = [];
  #nextFault = Promise.withResolvers();

  constructor(lab, seed, note) {
    Object.assign(this, { lab, note, dice: new Timeline(seed) });
  }

  async run(jobs, faults) {
    const { lab, dice } = this;
    this.dev = await lab.startDev();
    this.client = lab.client.with({ patienceMs: 300_000 });
    for (const name of AGENTS) {
      const cable = await lab.cable();
      const options = { env: cable.env, args: ["--slots", "batch=6"] };
      const start = () => lab.startAgent(name, options);
      this.agents.set(name, { cable, start, program: await lab.addAgent(name, options) });
    }
    let needs = await storeFreshFiles(this, 0);
    // Each fault strikes while a slice of the jobs is being submitted and run, and the next slice's files are stored.
    for (let fault = 1; fault <= faults; fault++) {
      const singles = [fault < faults && storeFreshFiles, submitEnteredJob, submitSteps].filter(Boolean);
      const count = Math.round((jobs * fault) / faults) - this.#acknowledged.size - singles.length;
      const strike = async () => {
        await sleep(dice.between(0, dice.pick([30, 1500])));
        const { resolve } = this.#nextFault;
        if (fault < faults) this.#nextFault = Promise.withResolvers();
        this.note(`fault ${fault} of ${faults}: ${await this.#strike()}`);
        resolve();
      };
      [needs] = await Promise.all([
        ...singles.map((submit) => submit(this, fault)),
        this.#submit(count, needs),
        strike(),
      ]);
    }
    await Promise.all(this.#background);
    const ended = async () => {
      const counts = (await this.client.call("getStats")).jobs;
      return counts.succeeded + counts.failed + counts.cancelled === this.#acknowledged.size;
    };
    await eventually("every job to end", async () => (await ended()) || sleep(500), PATIENCE_MS);
    await this.#judge();
    return { jobs: this.#acknowledged.size, ...this.tally, flaws: this.#flaws };
  }

  /** Shell text with which a job notes an event. */
  record = (what) => `echo $LABQ_JOB_ID $LABQ_ATTEMPT ${what} >> ${this.lab.path("record")}`;

  /** A job's command, which records its start and its end and prints its id. */
  script(work) {
    const { record } = this;
    return `trap '${record("stopped")}; exit' TERM; ${record("start")}; ${work}; echo $LABQ_JOB_ID; ${record("end")}`;
  }

  acknowledge(id, isRightLog = (log) => log.replace(CHECKPOINTS_NOTICE, "") === `${id}\n`) {
    if (this.#acknowledged.has(id)) throw new Error(`the id ${id} was given out twice`);
    this.#acknowledged.set(id, isRightLog);
  }

  /** Runs a command that must outlast any fault, and that prints JSON. */
  async labq(...args) {
    const { code, stdout, stderr } = await this.lab.run(args);
    if (code !== 0) throw new Error(`labq ${args.slice(0, 2).join(" ")} exited with ${code}: ${stderr}`);
    return JSON.parse(stdout);
  }

  meanwhile(work) {
    const working = work();
    // A failure is thrown after the last fault.
    working.catch((error) => this.note(error.message));
    this.#background.push(working);
  }

  /** Resolves when a fault that has not yet begun is over, or when none is left. */
  nextFault = () => this.#nextFault.promise;

  untilRunning(id) {
    const probe = async () => {
      const job = await this.client.call("getJob", { params: { id } });
      if (hasEnded(job.state)) throw new Error(`job ${id} has ended too soon: ${JSON.stringify(job.reason)}`);
      return job.state === "running" ? job : sleep(500);
    };
    return eventually(`job ${id} to run`, probe, PATIENCE_MS);
  }

  flaw(kind, what) {
    this.#flaws[kind]++;
    this.note(`${kind}: ${what}`);
  }

  async #submit(count, needs) {
    const { dice } = this;
    const specs = Array.from({ length: count }, () => {
      const seconds = dice.chance(0.004) ? 8 : dice.pick([0, 0, 0.1]);
      const { fields, check = ":" } = dice.chance(PREPARED_SHARE) ? dice.pick(needs) : {};
      if (fields) this.tally.prepared++;
      return { command: this.script(`${check}; sleep ${seconds} & wait`), ...fields, ...dice.pick(KINDS) };
    });
    for await (const results of this.client.submitAll(specs, 25))
      for (const { id, error } of results) {
        if (error) throw new Error(`a job was refused: ${error.message}`);
        this.acknowledge(id);
      }
  }

  /** A preparation is over in a moment, so a fault seldom meets one by chance. */
  async #findPreparingWorker() {
    for (let looks = 0; looks < 20; looks++) {
      const { jobs } = await this.client.call("listJobs", { query: { state: "starting" } });
      const job = jobs.find(({ spec }) => spec.code || spec.inputs);
      if (job) return job.placements[0].worker;
      await sleep(25);
    }
  }

  async #strike() {
    const { dice, lab } = this;
    const anyName = dice.pick(AGENTS);
    const preparing = dice.chance(0.5) ? await this.#findPreparingWorker() : undefined;
    if (preparing) this.tally.aimedAtPreparation++;
    const name = preparing ?? anyName;
    const agent = this.agents.get(name);
    const kind = dice.pick(["scheduler", "agent", "agent", "drop", "cut"]);
    if (kind === "scheduler") {
      await this.dev.kill();
      this.dev = await lab.startDev();
      return "kill -9 of the scheduler";
    }
    if (kind === "drop") {
      agent.cable.drop();
      return `${name}'s connections dropped`;
    }
    await (kind === "cut" ? agent.cable.cut() : agent.program.kill());
    await sleep(dice.between(0, dice.chance(0.15) ? 20_000 : 1000));
    if (kind === "cut") agent.cable.mend();
    else agent.program = agent.start();
    return kind === "cut" ? `${name} silently cut off` : `kill -9 of agent ${name}`;
  }

  async #judge() {
    const stories = Map.groupBy(
      this.lab.lines("record").map((line) => line.split(" ")),
      ([id]) => Number(id),
    );
    for (const state of ["failed", "cancelled"])
      for (const { id, reason } of (await this.client.call("listJobs", { query: { state } })).jobs)
        this.flaw("failed", `job ${id}: ${reason.message}`);
    for (const [id, isRightLog] of this.#acknowledged) {
      const story = stories.get(id) ?? [];
      const attemptsWith = (event) => story.filter(([, , what]) => what === event).map(([, attempt]) => attempt);
      const starts = attemptsWith("start");
      const flaws = {
        lost: attemptsWith("end").length === 0,
        // The lines are in the order of their writing, so an attempt that writes after its successor overlapped it.
        overlapped: story.some(([, attempt], index) => index > 0 && Number(attempt) < Number(story[index - 1][1])),
        ranTwice: new Set(starts).size < starts.length,
        // A stop can end the check half way.
        wrongFiles: attemptsWith("wrongFiles").some((attempt) => !attemptsWith("stopped").includes(attempt)),
      };
      for (const kind in flaws) if (flaws[kind]) this.flaw(kind, `job ${id} recorded ${story.join("; ")}`);
      if (starts.length > 1) this.tally.retried++;
      const log = `${Buffer.from(await this.client.readLog({ params: { id }, query: {} }))}`;
      if (!isRightLog(log)) this.flaw("wrongLogs", `job ${id} logged ${JSON.stringify(log)}`);
    }
  }
}
