import { CLOSE, PING, PING_INTERVAL_MS, PONG } from "../protocol/frames.ts";
import type { Closing, Message, Socket, SocketListener } from "./transport.ts";

/** A socket that is read with `await`, and that closes when its peer stops answering pings. */
export class Channel implements SocketListener {
  closing: Closing | undefined;
  #socket: Socket | undefined;
  #heartbeat: ReturnType<typeof setInterval> | undefined;
  #isAwaitingPong = false;
  readonly #inbox: Message[] = [];
  #wake = () => {};
  #onGone = () => {};

  static async open(connect: (listener: SocketListener) => Promise<void>): Promise<Channel> {
    const channel = new Channel();
    await connect(channel);
    return channel;
  }

  /** Null once the socket has closed and every message has been read. */
  async next(): Promise<Message | null> {
    while (this.#inbox.length === 0 && !this.closing) await new Promise<void>((resolve) => (this.#wake = resolve));
    return this.#inbox.shift() ?? null;
  }

  send(message: Message): void {
    if (!this.closing) this.#socket?.send(message);
  }

  close(code: number = CLOSE.done): void {
    if (this.closing) return;
    this.#socket?.close(code);
    this.onClose({ code, reason: "" });
  }

  /** Resolves once the peer has answered the close, or has failed to. An exit before then could drop the close. */
  async closeAndWait(): Promise<void> {
    if (this.closing) return;
    this.close();
    await new Promise<void>((resolve) => (this.#onGone = resolve));
  }

  onOpen(socket: Socket): void {
    this.#socket = socket;
    this.#heartbeat = setInterval(() => {
      if (this.#isAwaitingPong) socket.terminate();
      else socket.send(PING);
      this.#isAwaitingPong = true;
    }, PING_INTERVAL_MS);
  }

  onMessage(message: Message): void {
    this.#isAwaitingPong = false;
    if (message === PONG) return;
    this.#inbox.push(message);
    this.#wake();
  }

  onClose(closing: Closing): void {
    clearInterval(this.#heartbeat);
    this.closing ??= closing;
    this.#wake();
    this.#onGone();
  }
}
