// How Node reaches a deployment. One rule picks the proxy for requests and sockets alike.
import type { ClientRequestArgs } from "node:http";
import { buffer } from "node:stream/consumers";
import { checkServerIdentity, type PeerCertificate } from "node:tls";
import { getProxyForUrl } from "proxy-from-env";
import type { Dispatcher } from "undici";
import WebSocket from "ws";
import { Client } from "../src/client/client.ts";
import type { SocketListener, Transport } from "../src/client/transport.ts";

const HANDSHAKE_TIMEOUT_MS = 15_000;
const CLOSE_TIMEOUT_MS = 1000;

export function createClient(url: string, token: string): Client {
  const { CF_ACCESS_CLIENT_ID: id, CF_ACCESS_CLIENT_SECRET: secret } = process.env;
  const headers = id && secret ? { "cf-access-client-id": id, "cf-access-client-secret": secret } : undefined;
  return new Client({ url, token, headers, transport: nodeTransport });
}

const dispatchers = new Map<string, Dispatcher>();

const nodeTransport: Transport = {
  async fetch(url, init) {
    const proxy = getProxyForUrl(url.href);
    if (!proxy) return fetch(url, init);
    // Loaded only here, since most agents have no proxy and would pay for it in memory.
    const { default: undici } = await import("undici");
    const dispatcher = dispatchers.get(proxy) ?? new undici.ProxyAgent(proxy);
    dispatchers.set(proxy, dispatcher);
    return (await undici.fetch(url, { ...(init as object), dispatcher })) as unknown as Response;
  },

  async connect(url, headers, listener) {
    const proxy = getProxyForUrl(url.href);
    const agent = proxy ? new (await import("https-proxy-agent")).HttpsProxyAgent(proxy) : undefined;
    const options = {
      headers,
      agent,
      handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
      closeTimeout: CLOSE_TIMEOUT_MS,
      perMessageDeflate: false,
      // Through a proxy, the certificate of a deployment known by its IP address would be checked against "localhost".
      checkServerIdentity: (_: string, certificate: PeerCertificate) => checkServerIdentity(url.hostname, certificate),
    };
    return opened(new WebSocket(url, options as ClientRequestArgs), listener);
  },
};

function opened(socket: WebSocket, listener: SocketListener): Promise<Response | undefined> {
  const { promise, resolve, reject } = Promise.withResolvers<Response | undefined>();
  // The handshake's own timeout does not cover a proxy that takes the connection and says nothing.
  const deadline = setTimeout(() => {
    reject(new Error("the connection timed out"));
    socket.terminate();
  }, HANDSHAKE_TIMEOUT_MS);
  socket.on("error", reject);
  socket.on("unexpected-response", (_, refusal) => {
    const init = { status: refusal.statusCode, headers: { "retry-after": refusal.headers["retry-after"] ?? "0" } };
    buffer(refusal)
      .then((body) => resolve(new Response(body.length > 0 ? body : null, init)))
      .catch(reject)
      .finally(() => socket.terminate());
  });
  socket.on("open", () => {
    socket.on("message", (data: Buffer, isBinary) => listener.onMessage(isBinary ? data : data.toString()));
    socket.on("close", (code, reason) => listener.onClose({ code, reason: reason.toString() }));
    listener.onOpen(socket);
    resolve(undefined);
  });
  return promise.finally(() => clearTimeout(deadline));
}
