import fs from "node:fs";
import { defineConfig } from "vitest/config";

const shellAsText = {
  name: "shell-as-text",
  load: (id: string) =>
    /\.(sh|awk|py)$/.test(id) ? `export default ${JSON.stringify(fs.readFileSync(id, "utf8"))}` : null,
};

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
        test: { name: "quick", include: ["test/**/*.test.ts"], exclude: ["test/full/**"], globalSetup: [] },
      },
      {
        extends: true,
        test: { name: "full", include: ["test/full/**/*.test.ts"], testTimeout: 900_000, globalSetup: [] },
      },
    ],
  },
});
