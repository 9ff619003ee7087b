// A visit is a process that a job's owner starts inside a running attempt. This is what the client and the agent say to
// each other about it, through the Relay. A visit outlasts its socket: each end keeps what it has sent until the other
// has written it, and sends the rest again on a new socket.
import * as z from "zod";
import { processText } from "./fields.ts";
import { jobSpecFields } from "./job-spec-table.ts";
import { KIB, MIB } from "./limits.ts";
import { nodePlan } from "./step.ts";

/** In the hello of an agent that serves visits, and tunnels to any port. */
export const VISITS_FEATURE = "visits";
export const VISITS_PER_ATTEMPT_MAX = 64;
/** A visit that hears nothing from its client for this long is hung up. A job's offline limit replaces it. */
export const ABANDONED_AFTER_SECONDS = 15 * 60;

/** `console` starts no process: it connects to the command of an interactive job. `step` starts tasks. */
export const visitKind = z.enum(["exec", "shell", "download", "upload", "sshKey", "ssh", "console", "step"]);
export type VisitKind = z.infer<typeof visitKind>;

const size = { rows: z.int().min(0).max(65_535), columns: z.int().min(0).max(65_535) };
const terminal = z.object({ type: z.string().regex(/^[\w.+-]{1,64}$/), ...size });

/** What to start. Each kind reads its own fields. */
const visitRequest = z.object({
  command: jobSpecFields.command.optional(),
  terminal: terminal.optional(),
  /** Of a download or an upload, from the job's folder. */
  path: processText.max(4096).optional(),
  /** Of an upload: what the source is called, and whether it is a folder. */
  source: z.object({ name: processText.regex(/^(?!\.\.$)[^/]+$/), isFolder: z.boolean() }).optional(),
  publicKey: z
    .string()
    .regex(/^[\w.@-]{1,64} [\w+/=]{1,4096}$/)
    .optional(),
  /** Keeps a console's output out of the job's log. */
  isPrivate: z.boolean().optional(),
  /** With a terminal, the first of its tasks gets that. */
  step: nodePlan.optional(),
});

export const clientMessage = z.discriminatedUnion("type", [
  z.object({
    type: z.literal("open"),
    /** Random, and the same on each socket of one visit. */
    id: z.string().regex(/^[\w-]{8,64}$/),
    ...visitRequest.shape,
    /** On a later socket: the epoch that the agent last gave, and the bytes of output received in it. */
    resume: z.object({ epoch: z.string(), received: z.int().min(0) }).optional(),
  }),
  z.object({ type: z.literal("endOfInput") }),
  z.object({ type: z.literal("resize"), ...size }),
  z.object({ type: z.literal("signal"), signal: z.enum(["HUP", "INT", "QUIT", "TERM", "KILL", "USR1", "USR2"]) }),
]);

export const agentMessage = z.discriminatedUnion("type", [
  z.object({
    type: z.literal("opened"),
    /** Changes when the agent restarts. Both ends then count from 0, and bytes that were on their way are lost. */
    epoch: z.string(),
    received: z.int().min(0),
    abandonedAfterSeconds: z.number(),
  }),
  /** Follows the last output. `error` says why the process did not start, or did not end by itself. */
  z.object({ type: z.literal("exit"), code: z.int().nullable(), error: z.string().optional() }),
]);

export type VisitRequest = z.infer<typeof visitRequest>;
export type Terminal = z.infer<typeof terminal>;
export type ClientMessage = z.infer<typeof clientMessage>;
export type AgentMessage = z.infer<typeof agentMessage>;
export type VisitMessage<Type> = Extract<ClientMessage | AgentMessage, { type: Type }>;

export const STREAM = { stdin: 0, stdout: 1, stderr: 2, events: 3 } as const;
/** The most bytes that an end may have sent, and the other not yet written. It bounds every buffer on the way. */
export const WINDOW_BYTES = 2 * MIB;
export const CHUNK_BYTES = 256 * KIB;

/** A binary message. One with no bytes only acknowledges. */
export interface Chunk {
  stream: number;
  /** How many bytes its sender has written so far, of all that it received. */
  written: number;
  bytes: Uint8Array;
}

const HEADER_BYTES = 9;

export function encodeChunk({ stream, written }: Omit<Chunk, "bytes">, parts: Uint8Array[]): Uint8Array {
  const message = new Uint8Array(parts.reduce((sum, { length }) => sum + length, HEADER_BYTES));
  message[0] = stream;
  new DataView(message.buffer).setBigUint64(1, BigInt(written));
  let offset = HEADER_BYTES;
  for (const part of parts) {
    message.set(part, offset);
    offset += part.length;
  }
  return message;
}

export function decodeChunk(message: Uint8Array): Chunk {
  const header = new DataView(message.buffer, message.byteOffset, message.length);
  return { stream: header.getUint8(0), written: Number(header.getBigUint64(1)), bytes: message.subarray(HEADER_BYTES) };
}
