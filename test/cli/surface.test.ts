// People's scripts rely on every line of surface.txt. Add to it, and never take from it.
import fs from "node:fs";
import { expect, test } from "vitest";
import { GROUPS, loadProgram } from "../../cli/program.ts";

const program = await loadProgram();
const promised = fs
  .readFileSync(new URL("surface.txt", import.meta.url), "utf8")
  .trim()
  .split("\n");

/** A line for each command, alias and option, hidden ones too. Placeholders' names are only help. */
function surfaceOf(command, parents = []) {
  const names = [...parents, command.name()];
  const operands = command.registeredArguments.map(
    ({ required, variadic }) => `${required ? "ARG" : "[ARG]"}${variadic ? "..." : ""}`,
  );
  const flags = command.options.flatMap(({ short, long, required, argChoices }) => {
    const values = argChoices?.map((choice) => ` ${choice}`) ?? [required ? " VALUE" : ""];
    return [short, long].filter(Boolean).flatMap((flag) => values.map((value) => flag + value));
  });
  return [
    ...[command.name(), ...command.aliases()].map((name) => [...parents, name, ...operands].join(" ")),
    ...flags.map((flag) => [...names, flag].join(" ")),
    ...command.commands.flatMap((child) => surfaceOf(child, names)),
  ];
}

test("no command or option that has been released is gone, and each new one is listed", () => {
  const offered = surfaceOf(program);
  expect({
    removed: promised.filter((line) => !offered.includes(line)),
    unlisted: offered.filter((line) => !promised.includes(line)),
  }).toEqual({ removed: [], unlisted: [] });
});

test("each module is listed with just the commands that it adds, so that each command loads only its own", async () => {
  for (const [names] of Object.values(GROUPS).flat()) {
    const { commands } = await loadProgram(names.split(" ")[0]);
    expect(commands.map((command) => command.name()).join(" ")).toBe(names);
  }
});
