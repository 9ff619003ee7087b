// The routes that an agent calls with a ticket in place of its credential.

import { Hono } from "hono";
import * as z from "zod";
import { wholeNumber } from "../../protocol/endpoints/common.ts";
import { TICKET_PATHS } from "../../protocol/endpoints.ts";
import { LOG_UPLOAD_BYTES_MAX } from "../../protocol/limits.ts";
import { validate } from "../../protocol/validate.ts";
import { redeemTicket } from "../access/authenticate.ts";
import type { AppContext, AppEnv } from "../context.ts";
import { openRelaySocket, requireUpgrade } from "../objects/calls.ts";
import { lengthOf, serveObject } from "./bucket.ts";
import { LogFile, seriesBeside } from "./log-files.ts";
import { outputUploadRoutes } from "./output-uploads.ts";
import { treeRoutes } from "./trees.ts";

const inputFileQuery = z.object({ rank: wholeNumber, index: wholeNumber, offset: wholeNumber });

export const ticketRoutes = new Hono<AppEnv>()
  .put(TICKET_PATHS.logSegment, async (c) => putSegment(c, new LogFile(c, await redeemTicket(c, "log"))))
  .put(TICKET_PATHS.log, async (c) => putWhole(c, new LogFile(c, await redeemTicket(c, "log"))))
  .put(TICKET_PATHS.seriesSegment, async (c) => putSegment(c, seriesBeside(c, await redeemTicket(c, "log"))))
  .put(TICKET_PATHS.series, async (c) => putWhole(c, seriesBeside(c, await redeemTicket(c, "log"))))
  .get(TICKET_PATHS.code, async (c) => serveObject(c, await redeemTicket(c, "code")))
  .get(TICKET_PATHS.inputFile, async (c) => {
    const folder = await redeemTicket(c, "input");
    const { rank, index, offset } = validate(inputFileQuery, c.req.query());
    return serveObject(c, `${folder}${rank}/${index}`, offset);
  })
  .route("/", outputUploadRoutes)
  .route("/", treeRoutes)
  .get(TICKET_PATHS.relay, async (c) => {
    const channel = await redeemTicket(c, "relay");
    requireUpgrade(c);
    return openRelaySocket(c, { channel, side: "agent" });
  });

async function putSegment(c: AppContext, file: LogFile): Promise<Response> {
  const { offset } = validate(z.object({ offset: wholeNumber }), c.req.query());
  await file.putSegment(offset + lengthOf(c, LOG_UPLOAD_BYTES_MAX - offset), c.req.raw.body);
  return c.json({});
}

async function putWhole(c: AppContext, file: LogFile): Promise<Response> {
  lengthOf(c, LOG_UPLOAD_BYTES_MAX);
  await file.putWhole(c.req.raw.body);
  if (c.req.query("hasSegments") === "true") c.executionCtx.waitUntil(file.deleteSegments());
  return c.json({});
}
