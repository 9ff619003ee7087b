// Generates the table of options in docs/slurm.md, from the tables that the commands parse by.

import fs from "node:fs";
import { expect, test } from "vitest";
import { LOADERS } from "../../cli/slurm/run.ts";
import { JOB_OPTIONS } from "../../cli/slurm/submit/job-options.ts";
import { usageOf } from "../../cli/slurm/syntax/options.ts";

const PAGE = "docs/slurm.md";
const MARK = "<!-- The rest is written by `npm test -- test/slurm/option-table --update`. -->";

/** Options with the same fate and note share a row. */
function section(title, rows) {
  const alike = Map.groupBy(
    rows,
    ([, { fate, note }]) =>
      `${fate}\n${note.replace(/^(it|use|an?|the|there|they|only|run|why)\b/, (word) => word[0].toUpperCase() + word.slice(1)).replaceAll("|", "\\|")}`,
  );
  const order = (key) => ["honoured", "accepted", "refused"].indexOf(key.split("\n")[0]);
  const lines = [...alike]
    .sort(([a], [b]) => order(a) - order(b))
    .map(([key, options]) => {
      const usages = options.map(([name, row]) => `\`${usageOf(name, { ...row, value: undefined })}\``);
      return [usages.join(" "), ...key.split("\n")];
    });
  return `### ${title}\n\n${aligned([["Option", "Is", "Note"], ...lines])}\n`;
}

/** As the formatter would. */
function aligned([header, ...rows]) {
  const widths = header.map((_, column) => Math.max(...[header, ...rows].map((row) => row[column].length)));
  const lineOf = (row) => `| ${row.map((cell, column) => cell.padEnd(widths[column])).join(" | ")} |`;
  return [header, widths.map((width) => "-".repeat(width)), ...rows].map(lineOf).join("\n");
}

test("the docs have every option of every command; --update rewrites them", async () => {
  const sections = [section("sbatch, srun and salloc", Object.entries(JOB_OPTIONS))];
  for (const [command, load] of Object.entries(LOADERS)) {
    const rows = Object.entries((await load()).OPTIONS);
    const shorts = rows.flatMap(([, { short }]) => short ?? []);
    expect(shorts, command).toEqual([...new Set(shorts)]);
    sections.push(
      section(
        command,
        rows.filter(([name, row]) => JOB_OPTIONS[name] !== row),
      ),
    );
  }
  const [written] = fs.readFileSync(PAGE, "utf8").split(MARK);
  await expect(`${written}${MARK}\n\n${sections.join("\n")}`).toMatchFileSnapshot(`../../${PAGE}`);
});
