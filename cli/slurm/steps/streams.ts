// Where the streams of srun's tasks lead.

import fs from "node:fs";
import path from "node:path";
import { OutputFiles } from "../../../src/node/steps/files.ts";
import type { StepCaller } from "../../../src/node/steps/step.ts";
import { expandFileName, type NamingFacts } from "../../../src/protocol/slurm/file-names.ts";
import type { Place, TaskPlan } from "../../../src/protocol/step.ts";
import { complain } from "../messages.ts";
import { invalid } from "../syntax/values.ts";
import type { SrunOptions } from "./options.ts";

type OfTask = Required<Pick<NamingFacts, "task" | "rank" | "host">>;

export interface Routes {
  isAppending: boolean;
  /** The files that srun itself reads and writes, since all nodes share them. */
  caller: Partial<Pick<StepCaller, "stdin" | "stdout" | "stderr">>;
  placesOf(task: OfTask): Pick<TaskPlan, "stdin" | "stdout" | "stderr">;
  close(): Promise<void>;
}

export function openRoutes(options: SrunOptions, facts: NamingFacts, tasks: number): Routes {
  const mode = options["open-mode"] ?? "t";
  if (!/^[at]/i.test(mode)) throw invalid("--open-mode", mode, "append or truncate");
  const isAppending = /^a/i.test(mode);
  const files = new OutputFiles(isAppending, (message) => complain("srun", `error: ${message}`));

  const routeOf = (given = "all"): { file?: string; placeOf(task: OfTask): Place } => {
    if (/^all$/i.test(given)) return { placeOf: () => "caller" };
    if (/^(none|\/dev\/null)$/i.test(given)) return { placeOf: () => "none" };
    if (/^\d+$/.test(given) && Number(given) < tasks)
      return { placeOf: ({ task }) => (task === Number(given) ? "caller" : "none") };
    const nameOf = (task: OfTask) => expandFileName(given, { ...facts, ...task });
    const shared = nameOf({ task: 0, rank: 0, host: "a" });
    if (shared !== nameOf({ task: 1, rank: 1, host: "b" })) return { placeOf: (task) => ({ file: nameOf(task) }) };
    return { file: path.resolve(shared), placeOf: () => "caller" };
  };
  const [input, output] = [routeOf(options.input), routeOf(options.output)];
  // Errors follow the output, unless that is srun's own.
  const isJoined = !options.error && options.output && !/^(all|\d+)$/i.test(options.output);
  const errors = isJoined ? undefined : routeOf(options.error ?? options.output);
  return {
    isAppending,
    caller: {
      ...(input.file && { stdin: fs.createReadStream("", { fd: openInput(input.file) }) }),
      ...(output.file && { stdout: files.open(output.file) }),
      ...(errors?.file && { stderr: files.open(errors.file) }),
    },
    placesOf: (task) => ({
      stdin: input.placeOf(task),
      stdout: output.placeOf(task),
      stderr: errors?.placeOf(task) ?? "stdout",
    }),
    close: () => files.close(),
  };
}

function openInput(file: string): number {
  if (fs.statSync(file).isDirectory()) throw invalid("--input", file, "a file");
  return fs.openSync(file, "r");
}
