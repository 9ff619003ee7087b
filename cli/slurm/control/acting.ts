// Sends a request for each of many jobs.

import { RequestError } from "../../../src/client/errors.ts";
import { SetupError } from "../../../src/node/setup-error.ts";

const REQUESTS_AT_ONCE = 16;
/** The rest are only counted. */
const REFUSALS_SHOWN_MAX = 20;
const REFUSING_STATUSES = [400, 403, 404, 409];

export const NO_SUCH_JOB = "Invalid job id specified";
const NOT_PERMITTED = "Access/permission denied";

/** A refusal of one item does not stop the others. Resolves with the exit code. */
export async function actOnEach<Item>(
  items: Item[],
  act: (item: Item) => Promise<unknown>,
  report: (item: Item, why: string) => void,
): Promise<number> {
  const left = items.values();
  let refusals = 0;
  const work = async () => {
    for (const item of left) {
      try {
        await act(item);
      } catch (error) {
        const why = refusalIn(error);
        if (++refusals <= REFUSALS_SHOWN_MAX) report(item, why);
      }
    }
  };
  await Promise.all(Array.from({ length: REQUESTS_AT_ONCE }, work));
  if (refusals > REFUSALS_SHOWN_MAX) process.stderr.write(`and ${refusals - REFUSALS_SHOWN_MAX} more were refused\n`);
  return Number(refusals > 0);
}

function refusalIn(error: unknown): string {
  if (error instanceof SetupError) return error.message;
  if (!(error instanceof RequestError && REFUSING_STATUSES.includes(error.status))) throw error;
  return error.status === 403 ? `${NOT_PERMITTED}: ${error.message}` : error.message;
}
