import { Client } from "../src/client/client.ts";
import type { Reply, Sending, SocketListener, Transport } from "../src/client/transport.ts";
import { type AnswerOf, endpoints, splitRoute } from "../src/protocol/endpoints.ts";
import { CLOSE } from "../src/protocol/frames.ts";

export function clientFor(token: string): Client {
  return new Client({ url: location.origin, token, transport: browserTransport(), patienceMs: 3000 });
}

/** Aborting the signal closes the transport's sockets and fails all later requests, which ends any loop that retries. */
export function browserTransport(signal?: AbortSignal): Transport {
  const abandoned = () => refusal(499, "abandoned", "nobody waits for this any more");
  return {
    send: async (url, sending) => (signal?.aborted ? abandoned() : send(url, sending)),

    async connect(url, headers, listener) {
      if (signal?.aborted) return abandoned();
      const { method, path } = splitRoute(endpoints.createBrowserTicket);
      const body = JSON.stringify({ path: url.pathname + url.search });
      const response = await send(new URL(path, url), { method, headers, body, signal: AbortSignal.timeout(30_000) });
      if (!response.ok) return response;
      const { ticket } = JSON.parse(
        new TextDecoder().decode(await response.arrayBuffer()),
      ) as AnswerOf<"createBrowserTicket">;
      if (signal?.aborted) return abandoned();
      const address = new URL(url.href.replace(/^http/, "ws"));
      address.searchParams.set("ticket", ticket);
      // A browser hides why a socket was refused. The token has just worked, so we report a conflict.
      const isOpen = await open(address, listener, signal);
      return isOpen ? undefined : refusal(409, "conflict", "the socket did not open");
    },
  };
}

async function send(url: URL, sending: Sending): Promise<Reply> {
  const response = await fetch(url, { ...(sending as RequestInit), redirect: "manual" }).catch(reword);
  // labq never redirects. A gate such as Cloudflare Access does, once its own sign-in has lapsed.
  if (response.type === "opaqueredirect")
    return refusal(403, "not_labq", "a sign-in page stands in front of labq; reload this page");
  const { ok, status, headers, body } = response;
  return { ok, status, headers, body, arrayBuffer: () => response.arrayBuffer().catch(reword) };
}

/** Each browser has its own words for a failure of the network, and none gives the cause. */
function reword(error: unknown): never {
  throw error instanceof TypeError ? new Error("the connection failed") : error;
}

function open(url: URL, listener: SocketListener, signal: AbortSignal | undefined): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = new WebSocket(url);
    let isOpen = false;
    const end = (code: number, reason: string) => {
      signal?.removeEventListener("abort", terminate);
      if (isOpen) listener.onClose({ code, reason });
      isOpen = false;
      resolve(false);
    };
    // The close event waits for the peer, which may be gone.
    const terminate = () => {
      socket.close();
      end(CLOSE.retry, "");
    };
    signal?.addEventListener("abort", terminate);
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      isOpen = true;
      listener.onOpen({
        send: (message) => socket.send(typeof message === "string" ? message : new Uint8Array(message)),
        close: (code) => socket.close(code),
        terminate,
      });
      resolve(true);
    };
    socket.onmessage = ({ data }: MessageEvent<string | ArrayBuffer>) =>
      listener.onMessage(typeof data === "string" ? data : new Uint8Array(data));
    socket.onclose = ({ code, reason }) => end(code, reason);
  });
}

function refusal(status: number, code: string, message: string): Response {
  return Response.json({ error: { code, message } }, { status });
}
