// A job that is entered with `labq exec`, which echoes random bytes while a fault strikes.
import { randomBytes, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually } from "../support/scratch.ts";

const PIECE_BYTES = 20_000;
const TRIES_MAX = 20;

export async function submitEnteredJob(chaos, round) {
  const gate = `left-${round}`;
  const { id } = await chaos.client.submit({ command: chaos.script(chaos.lab.gate(gate)) });
  chaos.acknowledge(id);
  chaos.meanwhile(async () => {
    for (let tries = 1; !(await echoesWhole(chaos, id)); tries++)
      if (tries === TRIES_MAX) throw new Error(`job ${id} could not be entered`);
    chaos.lab.open(gate);
  });
}

/** False if the exec was cut short, which only the death of the job's agent excuses once it has begun. */
async function echoesWhole(chaos, id) {
  const { lab } = chaos;
  const { placements } = await chaos.untilRunning(id);
  const agent = chaos.agents.get(placements[0].worker).program;
  const runs = `exec-${randomUUID()}`;
  const exec = lab.labq(["exec", `${id}`, "--", "sh", "-c", `echo >>${lab.path(runs)} ran; cat; exit 7`], {
    typed: true,
  });
  const pieces = [];
  let hasSeenFault = false;
  const began = eventually("the exec to begin", () => lab.exists(runs) || exec.code !== undefined, 600_000);
  void began.then(chaos.nextFault).then(() => (hasSeenFault = true));
  while (!hasSeenFault && exec.code === undefined) {
    pieces.push(randomBytes(PIECE_BYTES));
    exec.type(pieces.at(-1));
    await sleep(100);
  }
  exec.child.stdin.end();
  const { code, bytes, stderr } = await exec.done;

  const sent = Buffer.concat(pieces);
  const isWhole = code === 7;
  const note = `job ${id}: exec exited with ${code} after ${bytes.length} of ${sent.length} bytes: ${stderr}`;
  if (!bytes.equals(isWhole ? sent : sent.subarray(0, bytes.length))) chaos.flaw("wrongExecs", note);
  else if (lab.lines(runs).length > 1) chaos.flaw("ranTwice", note);
  else if (!isWhole && (code !== 255 || (lab.exists(runs) && agent.code === undefined))) chaos.flaw("wrongExecs", note);
  chaos.tally[isWhole ? "execs" : "execsCutShort"]++;
  return isWhole;
}
