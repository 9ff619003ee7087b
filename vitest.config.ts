import fs from "node:fs";
import { defineConfig } from "vitest/config";

const shellAsText = {
  name: "shell-as-text",
  load: (id: string) =>
    /\.(sh|awk|py)$/.test(id) ? `export default ${JSON.stringify(fs.readFileSync(id, "utf8"))}` : null,
};

/** They need nothing more than the quick tests do, but would together more than double the time of `npm test`. */
const SLOW = [
  "test/agent/{attempts/checkpoints,enter/exec,enter/tunnel,metrics/metrics,outputs/outputs}.test.ts",
  "test/agent/{prepare/preparation,process/saving,slurm/credential}.test.ts",
  "test/bad-input/routes.test.ts",
  "test/cli/{commands,mistakes,rerun}.test.ts",
  "test/data/{inputs,keeping}.test.ts",
  "test/durable/{backup,bursts,chores,cost,guards,ledger}.test.ts",
  "test/routes/{clusters,people,sign-in}.test.ts",
  "test/simulation/reach.test.ts",
];
const FULL = ["test/full/**/*.test.ts", ...SLOW];

export default defineConfig({
  plugins: [shellAsText],
  test: {
    globalSetup: "test/support/setup.ts",
    // Most tests wait on other processes, so more run at once than there are cores.
    maxWorkers: 4,
    testTimeout: 120_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 60_000, interval: 50 } },
    projects: [
      {
        extends: true,
        test: { name: "quick", include: ["test/**/*.test.ts"], exclude: FULL, globalSetup: [] },
      },
      {
        extends: true,
        test: { name: "full", include: FULL, testTimeout: 900_000, globalSetup: [] },
      },
    ],
  },
});
