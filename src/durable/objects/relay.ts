import { DurableObject } from "cloudflare:workers";
import { CLOSE } from "../../protocol/frames.ts";
import { RELAYED_PER_TOKEN_MAX } from "../../protocol/limits.ts";
import { PAIRED } from "../../protocol/log-stream.ts";
import { tags } from "../host.ts";
import { acceptSocket, answerPings, closeSocket, hasExpired, openSockets, sendTo } from "./sockets.ts";

export interface RelayEnd {
  channel: string;
  side: "agent" | "client";
  /** The client's token, so that revoking it can close the channel. */
  tokenId?: string;
  /** A browser's session, which is revoked as a token is. */
  sessionId?: string;
  expiresAtMs?: number;
}

/** Joins a client's socket to one that an agent dials for it, and passes their messages along unread. It stores nothing. */
export class Relay extends DurableObject<unknown> {
  constructor(state: DurableObjectState, env: unknown) {
    super(state, env);
    answerPings(state);
  }

  override fetch(request: Request): Response {
    const end = JSON.parse(new URL(request.url).searchParams.get("end") ?? "") as RelayEnd;
    if (openSockets(this.ctx, tagOf(end)).length > 0) return new Response(null, { status: 409 });
    if (end.tokenId && this.ctx.getWebSockets(tags.token(end.tokenId)).length >= RELAYED_PER_TOKEN_MAX)
      return new Response(null, { status: 429 });
    const { socket, response } = acceptSocket(this.ctx, [
      tagOf(end),
      ...[end.tokenId, end.sessionId].flatMap((id) => (id ? tags.token(id) : [])),
    ]);
    socket.serializeAttachment(end);
    const peer = this.#peerOf(socket);
    if (peer) for (const each of [peer, socket]) sendTo(each, PAIRED);
    return response;
  }

  /** Does nothing, but the first call to an object decides where it runs. */
  touch(): void {}

  revoke(tokenIds: string[]): void {
    for (const socket of tokenIds.flatMap((id) => openSockets(this.ctx, tags.token(id))))
      this.#hangUp(socket, CLOSE.revoked, "the token has been revoked");
  }

  /** For a cluster that has been removed. */
  closeAll(reason: string): void {
    for (const socket of this.ctx.getWebSockets()) closeSocket(socket, CLOSE.revoked, reason);
  }

  override webSocketMessage(socket: WebSocket, message: string | ArrayBuffer): void {
    const peer = this.#peerOf(socket);
    if (hasExpired(socket.deserializeAttachment() as RelayEnd))
      this.#hangUp(socket, CLOSE.revoked, "the token has expired");
    else if (peer) sendTo(peer, message);
  }

  override webSocketClose(socket: WebSocket, code: number): void {
    // Codes such as 1006 only report a broken connection, and must not be sent on.
    this.#hangUp(socket, code === CLOSE.done || code >= CLOSE.retry ? code : CLOSE.retry, "");
  }

  override webSocketError(socket: WebSocket): void {
    this.#hangUp(socket, CLOSE.retry, "");
  }

  #hangUp(socket: WebSocket, code: number, reason: string): void {
    for (const each of [this.#peerOf(socket), socket]) if (each) closeSocket(each, code, reason);
  }

  #peerOf(socket: WebSocket): WebSocket | undefined {
    const { channel, side } = socket.deserializeAttachment() as RelayEnd;
    return openSockets(this.ctx, tagOf({ channel, side: side === "agent" ? "client" : "agent" }))[0];
  }
}

function tagOf({ channel, side }: RelayEnd): string {
  return `${side}:${channel}`;
}
