// `npm run chaos -- [--jobs COUNT] [--faults COUNT] [--seed N]`
import { parseArgs } from "node:util";
import { build } from "../../scripts/build.ts";
import { runChaos } from "./chaos.ts";

const defaults = { jobs: "10000", faults: "100", seed: "1" };
const { values } = parseArgs({
  options: Object.fromEntries(
    Object.entries(defaults).map(([name, value]) => [name, { type: "string", default: value }]),
  ),
});

await build();
const result = await runChaos({
  jobs: Number(values.jobs),
  faults: Number(values.faults),
  seed: Number(values.seed),
  note: console.error,
});
console.log(JSON.stringify(result));
process.exit(Object.values(result.flaws).some((count) => count > 0) ? 1 : 0);
