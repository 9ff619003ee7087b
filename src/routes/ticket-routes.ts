// What an agent does under a ticket. None of it touches the Scheduler.
import { Hono } from "hono";
import * as z from "zod";
import { TICKET_PATHS } from "../protocol/endpoints.ts";
import { ApiError } from "../protocol/errors.ts";
import { LOG_UPLOAD_BYTES_MAX } from "../protocol/limits.ts";
import { validate } from "../protocol/validate.ts";
import { redeemTicket } from "./authenticate.ts";
import type { AppContext, AppEnv } from "./context.ts";
import { LogFile } from "./log-files.ts";
import { openRelaySocket, requireUpgrade } from "./objects.ts";

const byteCount = z.coerce.number().int().min(0);

export const ticketRoutes = new Hono<AppEnv>()
  .put(TICKET_PATHS.logSegment, async (c) => {
    const file = await logFileOf(c);
    const { offset } = validate(z.object({ offset: byteCount }), c.req.query());
    await file.putSegment(endOf(c, offset), c.req.raw.body);
    return c.json({});
  })
  .put(TICKET_PATHS.log, async (c) => {
    const file = await logFileOf(c);
    endOf(c, 0);
    await file.putWhole(c.req.raw.body);
    if (c.req.query("hasSegments") === "true") c.executionCtx.waitUntil(file.deleteSegments());
    return c.json({});
  })
  .get(TICKET_PATHS.relay, async (c) => {
    const channel = await redeemTicket(c, "relay");
    requireUpgrade(c);
    return openRelaySocket(c, { channel, side: "agent" });
  });

async function logFileOf(c: AppContext): Promise<LogFile> {
  const path = await redeemTicket(c, "log");
  return new LogFile(c.env.FILES, c.var.cluster, path);
}

/** Where in the log the request's body ends. R2 needs the length up front. */
function endOf(c: AppContext, offset: number): number {
  const end = offset + validate(z.object({ "content-length": byteCount }), c.req.header())["content-length"];
  if (end > LOG_UPLOAD_BYTES_MAX)
    throw new ApiError("too_large", `a log may have at most ${LOG_UPLOAD_BYTES_MAX} bytes`);
  return end;
}
