// `labq submit -f SCRIPT`: a batch script as the jobs of a spec file, which run in a snapshot.

import path from "node:path";
import type { Client } from "../../../src/client/client.ts";
import { SetupError } from "../../../src/node/setup-error.ts";
import { describeFlaw } from "../../../src/protocol/validate.ts";
import type { Layer } from "../../specs/layers.ts";
import { say } from "../../terminal/output.ts";
import { readRequest } from "../commands/sbatch.ts";
import { exportedEnvironment } from "./environment.ts";
import { sealRequest } from "./submit.ts";

/** The variables of a laptop mean nothing on a worker, so only those that --export names are sent. */
export async function layersOfScript(client: Client, file: string, args: string[]): Promise<Layer[]> {
  const request = readRequest([], [file, ...args], say);
  const { chdir, export: exported = "" } = Object.fromEntries(request.given);
  if (chdir !== undefined && !path.isAbsolute(chdir))
    throw new SetupError(`${file}: --chdir must be an absolute path on the workers; in a snapshot, use cd`);
  const env = exportedEnvironment(`NONE,${exported.replace(/(^|,)all(?=,|$)/gi, "")}`);
  const specs = await sealRequest(client, { ...request, env, runsHere: false, warn: say });
  return specs.map((spec) => ({
    fields: Object.fromEntries(Object.entries(spec).filter(([, value]) => value !== undefined)),
    blame: (flaw) => new SetupError(`${file}: ${describeFlaw(flaw)}`),
  }));
}
