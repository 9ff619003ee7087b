export type Message = string | Uint8Array;

export interface Socket {
  send(message: Message): void;
  close(code: number): void;
  /** Drops the connection without waiting for a peer that may be gone. */
  terminate(): void;
}

export interface Closing {
  code: number;
  reason: string;
}

export interface SocketListener {
  /** Called before any message. */
  onOpen(socket: Socket): void;
  onMessage(message: Message): void;
  onClose(closing: Closing): void;
}

/** How bytes reach a deployment from this platform. */
export interface Transport {
  fetch(url: URL, init: RequestInit): Promise<Response>;
  /** Resolves with nothing once the socket is open, or with the response that refused it. */
  connect(url: URL, headers: Record<string, string>, listener: SocketListener): Promise<Response | undefined>;
}
