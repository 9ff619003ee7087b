import { build, bundleWorker } from "../../scripts/build.ts";

export const TEST_WORKER = new URL("../../node_modules/.cache/labq/test-worker.js", import.meta.url).pathname;

export default async function setup() {
  await build();
  await bundleWorker("test/support/test-worker.ts", TEST_WORKER);
}
