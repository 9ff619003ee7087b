import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { OPTIONS } from "../../cli/slurm/commands/sbatch.ts";
import { exportedEnvironment } from "../../cli/slurm/submit/environment.ts";
import { listLayouts, readGpus } from "../../cli/slurm/submit/layouts.ts";
import { readScript } from "../../cli/slurm/submit/script.ts";
import { parseArray } from "../../cli/slurm/syntax/array.ts";
import { expandHosts, foldHosts } from "../../cli/slurm/syntax/hostlist.ts";
import { parseOptions } from "../../cli/slurm/syntax/options.ts";
import { parseMemory, parseMoment, parseTimeLimit } from "../../cli/slurm/syntax/values.ts";
import { SetupError } from "../../src/node/setup-error.ts";
import { expandFileName } from "../../src/protocol/slurm/file-names.ts";
import { scratchFor } from "../support/scratch.ts";

const SEEDED = { seed: 20, numRuns: 300 };
const optionsOf = (line) => parseOptions(OPTIONS, line.split(" ").filter(Boolean)).options;

describe("options", () => {
  test("may be bundled, shortened, or spelled with underscores, and end at the script", () => {
    const args = ["-HWc2", "--out", "o", "--ntasks_per_node=3", "--exclusive", "job.sh", "-N", "2"];
    expect(parseOptions(OPTIONS, args, { endsAtOperand: true })).toMatchObject({
      options: { hold: "", wait: "", "cpus-per-task": "2", output: "o", "ntasks-per-node": "3", exclusive: "" },
      operands: ["job.sh", "-N", "2"],
    });
  });

  test.each([
    ["--gpu=1", /ambiguous.*--gpus/],
    ["--constructor", /unrecognized option '--constructor'/],
    ["--time", /needs a value/],
    ["--hold=yes", /takes no value/],
    ["--bb=x", /cannot honour --bb/],
  ])("%s is refused by name", (line, message) => expect(() => optionsOf(line)).toThrow(message));
});

describe("a script", () => {
  const CLEAN = "#!/bin/sh\n\n#SBATCH -J 'a # b' # it's\n#SBATCH -c2 --comment=x\\#y#z\necho é\n#SBATCH -N9\n";
  const read = (context, content) => readScript(scratchFor(context).write("job.sh", content), OPTIONS, () => {});

  test.for([CLEAN, `\ufeff${CLEAN}`, CLEAN.replaceAll("\n", "\r\n"), CLEAN.replaceAll("\n", "\r"), `\n${CLEAN}`])(
    "reads alike as %j",
    (text, context) => {
      const { bytes, given } = read(context, text);
      expect(bytes.toString()).toBe(CLEAN);
      expect(Object.fromEntries(given)).toEqual({ "job-name": "a # b", "cpus-per-task": "2", comment: "x#y" });
    },
  );

  test("keeps bytes that are not UTF-8", (context) => {
    const bytes = Buffer.from("#!/bin/sh\n# caf\xe9\n", "latin1");
    expect(read(context, bytes).bytes).toEqual(bytes);
  });

  test.for([
    ["#!/bin/sh\n#SBATCH -J a b\n", /job.sh:2: Invalid directive.*: b/],
    ["#!/bin/sh\n\n#SBATCH -J 'a\n", /job.sh:3: .*quote/],
    ["#!/bin/sh\n#SBATCH hetjob\n", /cannot honour hetjob/],
    [Buffer.from("\ufeff#!/bin/sh\n", "utf16le"), /UTF-16/],
  ])("is refused with the cause: %s", ([content, message], context) => {
    expect(() => read(context, content)).toThrow(message);
  });
});

test("time limits are whole minutes, and memory is megabytes", () => {
  const limits = ["7", "7:01", "1:00:00", "2-3", "2-3:04", "2-03:04:00", "0", "UNLIMITED"];
  expect(limits.map((text) => parseTimeLimit("", text) / 60)).toEqual([7, 8, 60, 3060, 3064, 3064, 0, 0]);
  expect(["5", "1g", "2GB", "1025K", "1T"].map((text) => parseMemory("", text))).toEqual([5, 1024, 2048, 2, 2 ** 20]);
});

test.each([
  ["now+90", [2030, 4, 10, 12, 1, 30]],
  ["now+2hours", [2030, 4, 10, 14]],
  ["16:00", [2030, 4, 10, 16]],
  ["4:30 AM", [2030, 4, 11, 4, 30]],
  ["midnight", [2030, 4, 11]],
  ["tomorrow", [2030, 4, 11]],
  ["2031-01-02T03:04", [2031, 0, 2, 3, 4]],
  ["06/01/31-08:00", [2031, 5, 1, 8]],
])("%s is a local time", (text, parts) => {
  expect(parseMoment("", text, { now: new Date(2030, 4, 10, 12) })).toEqual(new Date(...parts));
});

test("--export takes all, none or some, and never labq's token or an enclosing job's variables", () => {
  const from = { A: "1", B: "2", LABQ_TOKEN: "t", SLURM_JOB_ID: "7", SLURM_NTASKS: "4" };
  expect(exportedEnvironment(undefined, from)).toEqual({ A: "1", B: "2" });
  expect(exportedEnvironment("none", from)).toEqual({});
  expect(exportedEnvironment("A,C='x,y',D=it's,LABQ_TOKEN,UNSET", from)).toEqual({ A: "1", C: "'x,y'", D: "it's" });
  expect(exportedEnvironment("B=3,ALL", from)).toEqual({ A: "1", B: "3" });
});

test("file names are filled in once, so a job's name stays text", () => {
  const facts = { jobId: 12, jobName: "%j", user: "ana", array: { id: 10, index: 2 }, host: "a" };
  expect(expandFileName("%x-%A_%3a-%j-%s-%N-%%-%q", facts)).toBe("%j-10_002-12-batch-a-%-%q");
});

test("a folded list of hosts expands to the same hosts", () => {
  const host = fc.stringMatching(/^(n|gpu-|10\.0\.0\.|r1n)0?[0-9]{0,2}$/);
  fc.assert(
    fc.property(fc.array(host), (hosts) => void expect(expandHosts(foldHosts(hosts))).toEqual(hosts)),
    SEEDED,
  );
  expect(() => expandHosts("a[1-99999][1-99999]")).toThrow(/at most/);
});

test("any text is read, or refused with a message", () => {
  const text = fc.stringMatching(/^(now|gpu|[0-9]{1,12}|[-+:,%[\]/ TGa]){0,8}$/);
  const readers = [parseArray, expandHosts, (gres) => readGpus({ gres })];
  readers.push(
    ...[parseMemory, parseTimeLimit, (...args) => parseMoment(...args).toISOString()].map(
      (parse) => (each) => parse("", each),
    ),
  );
  const check = (each, reader) => {
    try {
      expect(reader(each)).not.toBeNaN();
    } catch (error) {
      expect(error).toBeInstanceOf(SetupError);
    }
  };
  fc.assert(fc.property(text, fc.constantFrom(...readers), check), SEEDED);
});

describe("layouts", () => {
  const layoutsOf = (options) => listLayouts(options, { gpus: readGpus(options) }, () => {});

  test.each([
    ["", [{ nodes: 1, tasks: 1, cpus: 1, gpus: 0 }]],
    ["--gpus-per-node=a100", [{ nodes: 1, gpus: 1 }]],
    ["-N2 --ntasks-per-node=2 -c2 --gres=gpu:2", [{ nodes: 2, tasks: 4, cpus: 4, gpus: 2 }]],
    ["-n3 --ntasks-per-node=2", [{ nodes: 2, cpus: 2 }, { nodes: 3 }]],
    ["-G2 --gres=gpu", [{ nodes: 2, gpus: 1 }]],
    ["-N1 -G2 --ntasks-per-gpu=2", [{ tasks: 4, cpus: 4, gpus: 2 }]],
    ["-N1 -G a100:2 --cpus-per-gpu=3", [{ cpus: 6 }]],
    ["-N2 -n1", [{ nodes: 1 }]],
    ["-N1 -n8 -O", [{ tasks: 8, cpus: 1 }]],
  ])("of %j", (line, layouts) => expect(layoutsOf(optionsOf(line))).toMatchObject(layouts));

  test("always give at least what was asked for", () => {
    const amount = fc.option(fc.integer({ min: 1, max: 9 }).map(String), { nil: undefined, freq: 2 });
    const names = ["ntasks", "cpus-per-task", "gpus", "gpus-per-task"];
    const check = (options) => {
      for (const { nodes, tasks, cpus, gpus } of layoutsOf(options)) {
        const onNode = Math.ceil(tasks / nodes);
        expect(tasks).toBe(Number(options.ntasks ?? tasks));
        expect(cpus).toBeGreaterThanOrEqual(onNode * (options["cpus-per-task"] ?? 1));
        expect(gpus).toBeGreaterThanOrEqual(
          Math.max(onNode * (options["gpus-per-task"] ?? 0), (options.gpus ?? 0) / nodes),
        );
      }
    };
    fc.assert(fc.property(fc.record(Object.fromEntries(names.map((name) => [name, amount]))), check), SEEDED);
  });
});
