import path from "node:path";
import type { Command } from "commander";
import { RequestError } from "../../../src/client/errors.ts";
import { SetupError } from "../../../src/node/setup-error.ts";
import { endRemoteTasks } from "../../../src/node/steps/remote.ts";
import { END_STEP_COMMAND, exitCodeOfStep, ownRankIn } from "../../../src/node/steps/step.ts";
import { originOf, pickVariables, portableFolder, portableVariables } from "../../../src/node/steps/variables.ts";
import { type NodePlan, TASKS_PER_NODE_MAX } from "../../../src/protocol/step.ts";
import { attachStep, openLedger, STEP_VARIABLE } from "../../enter/step.ts";
import { allRanks } from "../../jobs/follow.ts";
import { resolveJob } from "../../jobs/references.ts";
import { examples } from "../../parsing/help.ts";
import { parseCount } from "../../parsing/units.ts";
import { connectForSlurm } from "../../slurm/login.ts";
import { say } from "../../terminal/output.ts";
import { onInterrupt } from "../../terminal/signals.ts";

/** As `labq exec` has it. */
const OWN_FAILURE = 255;

interface StepOptions {
  rank?: number[];
  tasksPerNode: number;
  prefix?: boolean;
}

export function addStepCommands(program: Command): void {
  const collectRank = (text: string, earlier: number[] = []) => [...earlier, parseCount(text)];
  program
    .command("step <job> <command...>")
    .usage("[options] JOB -- COMMAND...")
    .description("run a command as tasks on a running job's nodes, as a part of that job")
    .option("--rank <number>", "only on this node; repeatable", collectRank)
    .option("--tasks-per-node <number>", "how many tasks each node runs", parseCount, 1)
    .option("--prefix", "put each task's number before its lines")
    .showHelpAfterError("(the command goes after --)")
    .addHelpText(
      "after",
      examples("labq step last --prefix -- nvidia-smi -L", 'labq step "$LABQ_JOB_ID" -- torchrun train.py'),
    )
    .action(async (reference: string, command: string[], options: StepOptions) => {
      process.exitCode = await runStep(reference, command, options).catch((error: unknown) => {
        if (!(error instanceof SetupError || error instanceof RequestError)) throw error;
        say(error.message);
        return OWN_FAILURE;
      });
    });

  // The watchdog of a step's caller runs it.
  program
    .command(`${END_STEP_COMMAND} <job> <id> <ranks...>`, { hidden: true })
    .action(async (job: string, id: string, ranks: string[]) => {
      const client = connectForSlurm();
      await Promise.allSettled(
        ranks.map((rank) => endRemoteTasks(client, { jobId: Number(job), rank: Number(rank), id })),
      );
    });
}

async function runStep(reference: string, command: string[], options: StepOptions): Promise<number> {
  const { tasksPerNode, prefix } = options;
  if (tasksPerNode < 1 || tasksPerNode > TASKS_PER_NODE_MAX)
    throw new SetupError(`--tasks-per-node must be from 1 to ${TASKS_PER_NODE_MAX}`);
  const client = connectForSlurm();
  const jobId = await resolveJob(client, reference);
  const isInside = ownRankIn(jobId) !== undefined;
  const all = isInside
    ? Array.from({ length: Number(process.env.LABQ_NODES ?? 1) }, (_, rank) => rank)
    : allRanks(await client.call("getJob", { params: { id: jobId } }));
  const unknown = options.rank?.find((rank) => !all.includes(rank));
  if (unknown !== undefined) throw new SetupError(`job ${jobId} has no rank ${unknown}; its last is ${all.at(-1)}`);
  const ranks = all.filter((rank) => options.rank?.includes(rank) ?? true);

  const ledger = await openLedger(client, jobId);
  const { number } = ledger.claim(() => ({ holdings: [] })) as { number: number };
  ledger.release(number);
  const origin = originOf(process.env);
  const surroundings = isInside
    ? { folder: portableFolder(process.cwd(), origin), env: portableVariables(pickVariables(process.env), origin) }
    : { folder: "." };
  const count = ranks.length * tasksPerNode;
  const planOf = (node: number): NodePlan => ({
    ...{ command, ...surroundings },
    tasks: Array.from({ length: tasksPerNode }, (_, local) => {
      const id = node * tasksPerNode + local;
      const place = { LABQ_TASK_RANK: `${id}`, LABQ_LOCAL_RANK: `${local}`, LABQ_TASKS: `${count}` };
      return {
        ...{ id, env: { ...place, [STEP_VARIABLE]: `${number}` }, label: prefix ? `[${id}] ` : undefined },
        ...({ stdin: "caller", stdout: "caller", stderr: "caller" } as const),
      };
    }),
  });
  const nodes = ranks.map((rank, node) => ({ rank, plan: planOf(node) }));
  const plan = { jobId, number, name: path.basename(command[0] ?? ""), cpus: count, nodes };
  const step = attachStep(client, plan, { usesTerminal: false, say });
  // After the third, the watchdog ends the tasks.
  onInterrupt(["SIGINT"], (times) => (times > 2 ? process.exit(130) : step.signal(times > 1 ? "KILL" : "INT")));
  return exitCodeOfStep(await step.ended);
}
