// A job's whole series of metrics in one answer: each attempt's part, from R2 or from its agent.

import type { SeriesPlace } from "../../durable/operations/data/series.ts";
import type { InputOf } from "../../protocol/endpoints.ts";
import { endpoints } from "../../protocol/endpoints.ts";
import { LOG_PAGE_BYTES_MAX } from "../../protocol/limits.ts";
import { SERIES_ATTEMPTS_MAX } from "../../protocol/metrics.ts";
import type { AppContext } from "../context.ts";
import { callScheduler, withinRate } from "../objects/calls.ts";
import { newChannel } from "../objects/channels.ts";
import type { Handler } from "../serve.ts";
import { INERT_BYTES } from "./bucket.ts";
import { type LogFile, seriesBeside } from "./log-files.ts";
import { readFromAgent } from "./logs.ts";

type Part = SeriesPlace["parts"][number];

export const readMetrics: Handler<"readMetrics"> = async (c, input) => {
  // R2 is asked before the answer begins, so that its outage is an error and not a short series.
  const parts = await Promise.all(
    (await findParts(c, input)).map(async (part) => {
      const file = seriesBeside(c, part.logPath);
      return { part, file, isStored: await file.isWhole() };
    }),
  );
  async function* join(): AsyncGenerator<Uint8Array> {
    for (const { part, file, isStored } of parts) yield* isStored ? file.readFrom(0) : readUnstored(c, part, file);
  }
  const headers = { ...INERT_BYTES, "content-type": endpoints.readMetrics.textType };
  return new Response(streamOf(join()), { headers });
};

function streamOf(chunks: AsyncGenerator<Uint8Array>): ReadableStream<Uint8Array> {
  return new ReadableStream({
    async pull(controller) {
      const { done, value } = await chunks.next();
      if (done) controller.close();
      else controller.enqueue(value);
    },
    cancel: async () => void (await chunks.return(undefined)),
  });
}

/** One call for each job in a chain of resumes, so that no step of the Scheduler's is long. */
async function findParts(c: AppContext, input: InputOf<"readMetrics">): Promise<Part[]> {
  let { parts, resumed } = await callScheduler(c, "readMetrics", input);
  for (let jobs = 1; resumed && Math.max(jobs, parts.length) < SERIES_ATTEMPTS_MAX; jobs++) {
    const { id, untilMs } = resumed;
    const earlier = await withinRate(() => callScheduler(c, "readMetrics", { params: { id }, query: {} }));
    parts = [...earlier.parts.filter(({ startedAtMs }) => startedAtMs <= untilMs), ...parts];
    resumed = earlier.resumed;
  }
  return parts.slice(-SERIES_ATTEMPTS_MAX);
}

/** An agent that does not answer has either stored the series just now, or left some of it in segments. */
async function* readUnstored(c: AppContext, { id, attempt }: Part, file: LogFile): AsyncGenerator<Uint8Array> {
  for (let offset = 0; ; ) {
    const { channel, relayTicket } = await newChannel(c);
    const input = { params: { id }, query: { attempt }, relayTicket };
    const { isServed } = await withinRate(() => callScheduler(c, "readMetrics", input));
    const page = isServed ? await readFromAgent(c, channel, offset) : null;
    if (!page) return yield* file.readFrom(offset);
    offset += page.length;
    const isLast = page.length < LOG_PAGE_BYTES_MAX / 2;
    if (page.length > 0) yield page;
    // A page is cut at a line's end, so a full one is a little short. Waiting for an empty one could take for ever.
    if (isLast) return;
  }
}
