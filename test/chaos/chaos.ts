// Real workerd and real agents under random kills and cuts. The verdict comes from what the jobs themselves recorded.
import { setTimeout as sleep } from "node:timers/promises";
import { Timeline } from "../simulation/timeline.ts";
import { Lab } from "../support/lab.ts";
import { eventually } from "../support/scratch.ts";

const AGENTS = ["a", "b", "c"];
/** Some jobs may run again and have the shortest lease, so that cuts really do move work. */
const KINDS = [{}, {}, { retries: 100 }, { preemptible: true, offlineLimitSeconds: 5, graceSeconds: 1 }];

export async function runChaos({ jobs, faults, seed, note = () => {} }) {
  const lab = new Lab();
  try {
    return await new Chaos(lab, seed, note).run(jobs, faults);
  } finally {
    await lab.close();
  }
}

class Chaos {
  #agents = new Map();
  #acknowledged = [];

  constructor(lab, seed, note) {
    Object.assign(this, { lab, note, dice: new Timeline(seed) });
  }

  async run(jobs, faults) {
    const { lab, dice } = this;
    this.dev = await lab.startDev();
    this.client = lab.client.with({ patienceMs: 300_000 });
    for (const name of AGENTS) {
      const cable = await lab.cable();
      const start = () => lab.startAgent(name, { env: cable.env, args: ["--slots", "batch=4"] });
      this.#agents.set(name, {
        cable,
        start,
        program: await lab.addAgent(name, { env: cable.env, args: ["--slots", "batch=4"] }),
      });
    }
    // Each fault strikes while a slice of the jobs is being submitted and run.
    for (let fault = 1; fault <= faults; fault++) {
      const submitting = this.#submit(Math.round((jobs * fault) / faults) - this.#acknowledged.length);
      await sleep(dice.between(0, dice.pick([30, 1500])));
      this.note(`fault ${fault} of ${faults}: ${await this.#strike()}`);
      await submitting;
    }
    const ended = async () => {
      const counts = (await this.client.call("getStats")).jobs;
      return counts.succeeded + counts.failed + counts.cancelled === this.#acknowledged.length && counts;
    };
    return this.#judge(await eventually("every job to end", async () => (await ended()) || sleep(500), 1_200_000));
  }

  async #submit(count) {
    const record = (what) => `echo $LABQ_JOB_ID $LABQ_ATTEMPT ${what} >> ${this.lab.path("record")}`;
    const specs = Array.from({ length: count }, () => {
      const seconds = this.dice.chance(0.004) ? 8 : this.dice.pick([0, 0, 0.1]);
      const command = `trap '${record("stopped")}; exit' TERM; ${record("start")}; sleep ${seconds} & wait; echo $LABQ_JOB_ID; ${record("end")}`;
      return { command, ...this.dice.pick(KINDS) };
    });
    for await (const results of this.client.submitAll(specs, 25))
      this.#acknowledged.push(...results.map(({ id }) => id));
  }

  async #strike() {
    const { dice, lab } = this;
    const name = dice.pick(AGENTS);
    const agent = this.#agents.get(name);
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

  async #judge(counts) {
    const stories = Map.groupBy(
      this.lab.lines("record").map((line) => line.split(" ")),
      ([id]) => Number(id),
    );
    const result = {
      jobs: new Set(this.#acknowledged).size,
      succeeded: counts.succeeded,
      lost: 0,
      overlapped: 0,
      ranTwice: 0,
      wrongLogs: 0,
      retried: 0,
    };
    for (const id of this.#acknowledged) {
      const story = stories.get(id) ?? [];
      const starts = story.filter(([, , what]) => what === "start").map(([, attempt]) => attempt);
      if (!story.some(([, , what]) => what === "end")) result.lost++;
      // The lines are in the order of their writing, so an attempt that writes after its successor overlapped it.
      if (story.some(([, attempt], index) => index > 0 && Number(attempt) < Number(story[index - 1][1])))
        result.overlapped++;
      if (new Set(starts).size < starts.length) result.ranTwice++;
      if (starts.length > 1) result.retried++;
      if (`${Buffer.from(await this.client.readLog({ params: { id }, query: {} }))}` !== `${id}\n`) result.wrongLogs++;
    }
    return result;
  }
}
