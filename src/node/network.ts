// How Node reaches a deployment. One rule picks the proxy for requests and sockets alike.
// Requests use node:http, because `fetch` would add a tenth to an agent's memory.
import { addAbortListener } from "node:events";
import type { Agent, ClientRequestArgs, IncomingMessage } from "node:http";
import { pipeline, Readable } from "node:stream";
import { checkServerIdentity, type PeerCertificate } from "node:tls";
import { createGunzip } from "node:zlib";
import { getProxyForUrl } from "proxy-from-env";
import { WebSocket } from "ws";
import { Client } from "../client/client.ts";
import type { Reply, Sending, SocketListener, Transport } from "../client/transport.ts";

const HANDSHAKE_TIMEOUT_MS = 15_000;
const CLOSE_TIMEOUT_MS = 1000;
/** Shorter than a server keeps an idle connection, so that none is reused just as it closes. */
const KEEP_ALIVE = { keepAlive: true, timeout: 4000 };

/** As `URL` writes a host name, which turns `127.1` into `127.0.0.1`. */
const LOOPBACK = /^((.+\.)?localhost\.?|127(\.\d+){3}|\[::1\]|\[::ffff:7f[\da-f]{2}:[\da-f]+\])$/;

/** The proxy's URL, or "" for none. A proxy would take a loopback address to mean its own machine. */
export function proxyFor(url: string): string {
  return LOOPBACK.test(URL.parse(url)?.hostname ?? "") ? "" : getProxyForUrl(url);
}

export function createClient(url: string, token: string): Client {
  const { CF_ACCESS_CLIENT_ID: id, CF_ACCESS_CLIENT_SECRET: secret } = process.env;
  const headers = id && secret ? { "cf-access-client-id": id, "cf-access-client-secret": secret } : undefined;
  const transport: Transport = {
    send: async (url, sending) => send(url, sending, await routeTo(url, proxyFor(url.href), sending.signal)),
    async connect(url, headers, listener) {
      const giveUp = new AbortController();
      const route = await routeTo(url, proxyFor(url.href), giveUp.signal);
      return connect(url, { headers, ...route }, listener).catch((error: unknown) => {
        giveUp.abort();
        throw error;
      });
    },
  };
  return new Client({ url, token, headers, transport, onLongWait: (message) => console.error(`labq: ${message}`) });
}

/** Connection pools for requests, by protocol. Each WebSocket has a connection of its own. */
const pools: Record<string, Agent> = {};

/** Aborting the signal closes the connection to a proxy that never answers. */
async function routeTo(url: URL, proxy: string, signal: AbortSignal): Promise<ClientRequestArgs> {
  if (!proxy) return {};
  const route = {
    agent: new (await import("https-proxy-agent")).HttpsProxyAgent(proxy, { signal }),
    // Without this, Node checks the certificate of a deployment at an IP address against "localhost".
    checkServerIdentity: (_: string, certificate: PeerCertificate) => checkServerIdentity(url.hostname, certificate),
  };
  return route;
}

async function send(url: URL, { body = "", ...sending }: Sending, route: ClientRequestArgs): Promise<Reply> {
  const length = body instanceof Blob ? body.size : Buffer.byteLength(body);
  const headers = {
    ...sending.headers,
    "accept-encoding": "gzip",
    ...(sending.method !== "GET" && { "content-length": length }),
  };
  const { promise, resolve, reject } = Promise.withResolvers<Reply>();
  // Importing node:http would load `fetch` too, for the WebSocket class that it exports.
  const protocol = process.getBuiltinModule(url.protocol === "https:" ? "node:https" : "node:http");
  pools[url.protocol] ??= new protocol.Agent(KEEP_ALIVE);
  const request = protocol.request(url, { agent: pools[url.protocol], ...route, ...sending, headers });
  request.on("error", reject).on("response", (response) => resolve(replyOf(response)));
  if (body instanceof Blob) pipeline(Readable.from(body.stream()), request, (error) => error && reject(error));
  else request.end(body);
  // Until a proxy answers, the request has no socket, and so emits no error when it is aborted.
  using _ = addAbortListener(sending.signal, () => reject(sending.signal.reason));
  return await promise;
}

function replyOf(response: IncomingMessage): Reply {
  const { statusCode: status = 0, headers } = response;
  const body = headers["content-encoding"] === "gzip" ? pipeline(response, createGunzip(), () => {}) : response;
  return {
    status,
    ok: status >= 200 && status < 300,
    headers: { get: (name) => headers[name]?.toString() ?? null },
    body,
    arrayBuffer: async () => new Uint8Array(Buffer.concat(await body.toArray())).buffer,
  };
}

function connect(url: URL, route: ClientRequestArgs, listener: SocketListener): Promise<Reply | undefined> {
  // Masks protect proxies that can see the frames. Where none can, a mask of zeros saves a slow pass over every byte.
  const isUnseen = url.protocol === "https:" || LOOPBACK.test(url.hostname);
  const generateMask = isUnseen ? (mask: Buffer) => void mask.fill(0) : undefined;
  const options = { ...route, closeTimeout: CLOSE_TIMEOUT_MS, perMessageDeflate: false, generateMask };
  const socket = new WebSocket(url, options);
  const { promise, resolve, reject } = Promise.withResolvers<Reply | undefined>();
  const deadline = setTimeout(() => {
    reject(new Error("the connection timed out"));
    socket.terminate();
  }, HANDSHAKE_TIMEOUT_MS);
  socket.on("error", reject);
  socket.on("unexpected-response", (_, response) => {
    const refusal = replyOf(response);
    refusal
      .arrayBuffer()
      .then((body) => resolve({ ...refusal, arrayBuffer: async () => body }), reject)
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
