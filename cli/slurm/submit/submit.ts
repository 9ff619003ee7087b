// Checks, seals and submits what sbatch, srun or salloc asks for.

import type { Client } from "../../../src/client/client.ts";
import { SetupError } from "../../../src/node/setup-error.ts";
import type { JobSpecInput } from "../../../src/protocol/job-spec.ts";
import type { SlurmCommand } from "../../../src/protocol/slurm/commands.ts";
import { lacksWebhook, NO_WEBHOOK } from "../../jobs/notifying.ts";
import { complain } from "../messages.ts";
import { exportedEnvironment, type Variables } from "./environment.ts";
import { type Request, translate } from "./translate.ts";

export interface Submission extends Omit<Request, "warn"> {
  command: SlurmCommand;
  script?: Uint8Array;
  /** What --export gives, unless this is given. */
  env?: Variables;
  /** Merged over what the options give. */
  spec?: Partial<JobSpecInput>;
}

export interface Submitted {
  /** Of the job, or of the whole array. */
  id: number;
  /** An array's job set. */
  set?: { queue: string; set: string };
}

export async function sealRequest(
  client: Client,
  { script, env, ...request }: Request & Pick<Submission, "script" | "env">,
): Promise<JobSpecInput[]> {
  const exported = env ?? exportedEnvironment(Object.fromEntries(request.given).export);
  const { variables, specsWith } = await translate(client, request);
  const body = { env: { ...exported, ...variables }, script: script && Buffer.from(script).toString("base64") };
  return specsWith((await client.call("createBundle", { body })).id);
}

export async function submitRequest(client: Client, submission: Submission): Promise<Submitted> {
  const warn = (message: string) => complain(submission.command, `warning: ${message}`);
  const sealed = await sealRequest(client, { ...submission, warn });
  const [first, ...others] = sealed.map((spec) => ({ ...spec, ...submission.spec }));
  if (await lacksWebhook(client, sealed)) warn(`labq posts to a webhook in place of mail; ${NO_WEBHOOK}`);
  // By itself, so that a refusal which all tasks would meet stores none of them.
  const { id, spec, reason } = await client.submit(first as JobSpecInput);
  if (reason?.code === "no_matching_worker")
    warn(`job ${id} waits: ${reason.message.replace("--preemptible", "sbatch's --requeue")}`);
  if (spec.jobSet === undefined) return { id };
  const set = { queue: spec.queue ?? "", set: spec.jobSet };
  try {
    for await (const results of client.submitAll(others))
      for (const result of results) if ("error" in result) throw new SetupError(result.error.message);
  } catch (error) {
    // Slurm takes an array whole or not at all.
    complain(submission.command, `array ${id} was not taken whole, so the rest of it is cancelled`);
    await client.call("cancelJobSet", { params: set });
    throw error;
  }
  return { id, set };
}
