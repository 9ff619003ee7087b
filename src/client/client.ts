import type { AnswerOf, EndpointName, RequestOf } from "../protocol/endpoints.ts";
import { formatDuration } from "../protocol/format.ts";
import type { JobView } from "../protocol/job.ts";
import type { JobSpecInput } from "../protocol/job-spec.ts";
import { BATCH_BYTES_MAX, BATCH_JOBS_MAX } from "../protocol/limits.ts";
import { VERSION } from "../protocol/version.ts";
import { Backoff, sleep } from "./backoff.ts";
import { isTransient, RequestError, refusalOf, unanswered } from "./errors.ts";
import { ROUTES } from "./routes.ts";
import type { Body, Reply, Sending, SocketListener, Transport } from "./transport.ts";

const ANSWER_TIMEOUT_MS = 30_000;
const LONG_WAIT_MS = 10_000;
/** An upload is given up only when it is slower than this. */
const UPLOAD_BYTES_PER_MS_MIN = 20;

/** A retry of these endpoints could act twice. Submits are safe, because they always carry a key. */
const NOT_IDEMPOTENT: EndpointName[] = [
  "createToken",
  "createCluster",
  "createClusterToken",
  "retryJob",
  "retryJobSet",
  "signalJob",
  "requeueJob",
];

export interface ClientOptions {
  url: string;
  token: string;
  transport: Transport;
  /** Sent with every request, such as Cloudflare Access's. */
  headers?: Record<string, string>;
  /** How long a request is retried before it fails. */
  patienceMs?: number;
  /** Aborts requests, downloads and the waits between retries. */
  signal?: AbortSignal;
  /** Told why, before a retry that waits long. */
  onLongWait?: (message: string) => void;
}

interface Parts {
  params?: Record<string, unknown>;
  query?: Record<string, unknown>;
  body?: unknown;
  headers?: Record<string, string>;
}

type Arguments<Name extends EndpointName> = keyof RequestOf<Name> extends never
  ? []
  : [request: RequestOf<Name> & Pick<Parts, "headers">];

export class Client {
  readonly #options: ClientOptions;

  constructor(options: ClientOptions) {
    this.#options = options;
  }

  get url(): string {
    return this.#options.url;
  }

  with(changes: Partial<ClientOptions>): Client {
    return new Client({ ...this.#options, ...changes });
  }

  async call<Name extends EndpointName>(name: Name, ...[request]: Arguments<Name>): Promise<AnswerOf<Name>> {
    return this.#parse(await this.#request(name, (request ?? {}) as Parts)) as AnswerOf<Name>;
  }

  async submit(spec: JobSpecInput): Promise<JobView> {
    try {
      return await this.call("submitJob", { body: { ...spec, key: spec.key ?? crypto.randomUUID() } });
    } catch (error) {
      if (!spec.git || !lacksGitField(error)) throw error;
      return this.submit({ ...spec, git: undefined });
    }
  }

  /** Submits any number, in batches, and yields each batch's results in order. */
  async *submitAll(
    specs: Iterable<JobSpecInput>,
    batchSize = BATCH_JOBS_MAX,
  ): AsyncGenerator<AnswerOf<"submitJobs">["results"]> {
    let jobs: JobSpecInput[] = [];
    let bytes = 0;
    const nextKey = keySeries();
    for (const spec of specs) {
      const job = { ...spec, key: spec.key ?? nextKey() };
      const size = new TextEncoder().encode(JSON.stringify(job)).length;
      if (jobs.length === batchSize || (jobs.length > 0 && bytes + size > BATCH_BYTES_MAX / 2)) {
        yield await this.#submitBatch(jobs);
        [jobs, bytes] = [[], 0];
      }
      jobs.push(job);
      bytes += size;
    }
    if (jobs.length > 0) yield await this.#submitBatch(jobs);
  }

  /** Every job has a key, so the jobs that were accepted can be sent again with the others. */
  async #submitBatch(jobs: JobSpecInput[]): Promise<AnswerOf<"submitJobs">["results"]> {
    const send = async (jobs: JobSpecInput[]) => (await this.call("submitJobs", { body: { jobs } })).results;
    const results = await send(jobs);
    const isOlder = results.some((result) => "error" in result && lacksGitField(result.error));
    return isOlder ? send(jobs.map((job) => ({ ...job, git: undefined }))) : results;
  }

  readLog(request: RequestOf<"readLog">): Promise<Uint8Array> {
    return this.#request("readLog", request);
  }

  readMetrics(request: RequestOf<"readMetrics">): Promise<Uint8Array> {
    return this.#request("readMetrics", request);
  }

  /** Tries once, since callers already have a loop that reconnects a dropped socket. */
  connect<Name extends EndpointName>(name: Name, request: RequestOf<Name>, listener: SocketListener): Promise<void> {
    return this.connectAt(pathOf(name, request as Parts), listener);
  }

  async connectAt(path: string, listener: SocketListener): Promise<void> {
    const url = this.#urlOf(path);
    const refusal = await this.#options.transport.connect(url, this.#headers(), listener).catch((error: unknown) => {
      throw unanswered(url, error);
    });
    if (refusal) throw await refusalOf(url, refusal);
  }

  /** Tries once. A Blob is streamed, so a file's size does not matter. Resolves with the JSON answer. */
  async upload(method: "PUT" | "POST", path: string, body: Body): Promise<unknown> {
    const timeoutMs = Math.round(
      ANSWER_TIMEOUT_MS + (body instanceof Blob ? body.size : body.length) / UPLOAD_BYTES_PER_MS_MIN,
    );
    return this.#parse(await this.#send(path, { method, body, headers: this.#headers() }, timeoutMs));
  }

  /** Tries once, in constant memory. Times out only when no bytes arrive. */
  async *download(path: string, stallMs = ANSWER_TIMEOUT_MS): AsyncGenerator<Uint8Array> {
    const url = this.#urlOf(path);
    const aborter = new AbortController();
    const stall = () => setTimeout(() => aborter.abort(new Error("the download stalled")), stallMs);
    let timer = stall();
    try {
      const response = await this.#options.transport.send(url, {
        method: "GET",
        headers: this.#headers(),
        signal: this.#withOwnSignal(aborter.signal),
      });
      if (!response.ok) throw await refusalOf(url, response);
      for await (const chunk of response.body ?? []) {
        clearTimeout(timer);
        yield chunk;
        timer = stall();
      }
    } catch (error) {
      throw error instanceof RequestError ? error : unanswered(url, error);
    } finally {
      clearTimeout(timer);
    }
  }

  /** Retries idempotent work after transient errors, for up to `patienceMs`. */
  async retrying<T>(work: () => Promise<T>, isRetried: (error: RequestError) => boolean = () => true): Promise<T> {
    const backoff = new Backoff();
    const deadlineMs = performance.now() + (this.#options.patienceMs ?? 15_000);
    for (;;) {
      try {
        return await work();
      } catch (error) {
        if (!isTransient(error) || !isRetried(error)) throw error;
        const delayMs = error.retryAfterMs + backoff.nextMs();
        if (performance.now() + delayMs > deadlineMs) throw error;
        if (error.retryAfterMs >= LONG_WAIT_MS)
          this.#options.onLongWait?.(`${error.message}; trying again in ${formatDuration(delayMs / 1000)}`);
        await sleep(delayMs, this.#options.signal);
      }
    }
  }

  #parse(bytes: Uint8Array): unknown {
    try {
      return JSON.parse(new TextDecoder().decode(bytes));
    } catch {
      throw new RequestError(200, "not_labq", `${this.url} did not answer as labq does; check the URL`);
    }
  }

  #request(name: EndpointName, parts: Parts): Promise<Uint8Array> {
    const init = {
      method: ROUTES[name].method,
      headers: { ...this.#headers(), "content-type": "application/json", ...parts.headers },
      body: JSON.stringify(parts.body),
    };
    // A requeue that names its attempt cannot stop the next one.
    const namesAttempt = name === "requeueJob" && (parts.body as { attempt?: number }).attempt !== undefined;
    const isRetried = ({ status }: RequestError) => status === 429 || namesAttempt || !NOT_IDEMPOTENT.includes(name);
    return this.retrying(() => this.#send(pathOf(name, parts), init, ANSWER_TIMEOUT_MS), isRetried);
  }

  async #send(path: string, init: Omit<Sending, "signal">, timeoutMs: number): Promise<Uint8Array> {
    const url = this.#urlOf(path);
    let response: Reply;
    try {
      response = await this.#options.transport.send(url, {
        ...init,
        signal: this.#withOwnSignal(AbortSignal.timeout(timeoutMs)),
      });
      if (response.ok) return new Uint8Array(await response.arrayBuffer());
    } catch (error) {
      throw unanswered(url, error);
    }
    throw await refusalOf(url, response);
  }

  #withOwnSignal(signal: AbortSignal): AbortSignal {
    return this.#options.signal ? AbortSignal.any([signal, this.#options.signal]) : signal;
  }

  #urlOf(path: string): URL {
    return new URL(this.url.replace(/\/+$/, "") + path);
  }

  #headers(): Record<string, string> {
    return {
      ...this.#options.headers,
      "user-agent": `labq/${VERSION}`,
      authorization: `Bearer ${this.#options.token}`,
    };
  }
}

/** An older Worker refuses the field `git`, which no job needs in order to run. */
function lacksGitField(refusal: unknown): boolean {
  return `${Object(refusal).message}`.startsWith("git: is not a known field");
}

/** Idempotency keys with a common prefix. Random keys would each write to a different page of the scheduler's index. */
export function keySeries(): () => string {
  const prefix = crypto.randomUUID();
  let count = 0;
  return () => `${prefix}-${count++}`;
}

export function pathOf(name: EndpointName, { params = {}, query = {} }: Parts): string {
  const path = ROUTES[name].path.replace(/\{(\w+)\}/g, (_, param: string) => encodeURIComponent(`${params[param]}`));
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  return given.length > 0
    ? `${path}?${new URLSearchParams(given.map(([key, value]): [string, string] => [key, `${value}`]))}`
    : path;
}
