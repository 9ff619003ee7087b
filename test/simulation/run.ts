// `npm run storms -- [--seeds COUNT] [--from SEED]`, or `--replay SEED` to print one seed's whole story.
// With `--steady` or `--contention`, the stories are of a steady load or of preemptions instead of faults.
import { parseArgs } from "node:util";
import { runContention } from "./contention.ts";
import { runSteadyLoad } from "./steady-load.ts";
import { runStorm } from "./storm.ts";

const options = {
  seeds: { type: "string", default: "100000" },
  from: { type: "string", default: "1" },
  steady: { type: "boolean" },
  contention: { type: "boolean" },
  replay: { type: "string" },
};
const { values } = parseArgs({ options });
const KINDS = { steady: runSteadyLoad, contention: runContention };
const kind = Object.keys(KINDS).find((each) => values[each]);
const [run, flag] = kind ? [KINDS[kind], ` --${kind}`] : [runStorm, ""];

if (values.replay !== undefined) {
  run(Number(values.replay), console.log);
} else {
  const [from, count] = [Number(values.from), Number(values.seeds)];
  let failed = 0;
  for (let seed = from; seed < from + count; seed++) {
    try {
      run(seed);
    } catch (error) {
      failed++;
      console.log(
        `seed ${seed}: ${error.message.slice(0, 400)}\n  to replay it: npm run storms --${flag} --replay ${seed}`,
      );
    }
    if ((seed - from + 1) % 5000 === 0) console.log(`${seed - from + 1} seeds so far`);
  }
  console.log(`${count - failed} passed, ${failed} failed`);
  process.exitCode = failed > 0 ? 1 : 0;
}
