import { expect, test } from "vitest";
import { runContention } from "./contention.ts";
import { firstFailure } from "./seeds.ts";
import { runSteadyLoad } from "./steady-load.ts";
import { runStorm } from "./storm.ts";

test("the promises hold through 100 storms, and every job ends after each", { timeout: 600_000 }, () => {
  expect(firstFailure(runStorm, 100)).toBeNull();
});

test("a seed replays exactly", () => {
  const [first, second] = [[], []];
  runStorm(7, (line) => first.push(line));
  runStorm(7, (line) => second.push(line));
  expect(first.length).toBeGreaterThan(50);
  expect(second).toEqual(first);
});

test("under 20 steady loads, every job that can run does", () => {
  expect(firstFailure(runSteadyLoad, 20)).toBeNull();
});

test("in 50 contended labs, no job is preempted in a loop", () => {
  expect(firstFailure(runContention, 50)).toBeNull();
});
