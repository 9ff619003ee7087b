import { decodeSchedulerFrames, encodeFrames, PING, PONG } from "../../src/protocol/frames.ts";
import { eventually } from "./scratch.ts";

/** A worker on a real socket, whose every frame a test can script. By default it accepts and starts what it is offered. */
export class ProtocolWorker {
  frames = [];
  /** The orders of the attempts that it was told to start. */
  orders = [];
  /** What it answers when asked for its cards' readings. Without this it does not answer. */
  readings = undefined;
  #seq = 0;
  #onPong = () => {};

  constructor(
    name,
    { gpus = 0, backend = "nvidia", model = "test", cardGb = 24, cpus = 16, mode = "start", ...inventory } = {},
  ) {
    const memoryMiB = cardGb * 1024;
    this.name = name;
    this.mode = mode;
    this.cards = Array.from({ length: gpus }, (_, id) => ({
      id: `${id}`,
      backend,
      model,
      memoryMiB,
      usableMiB: memoryMiB,
      sizeGb: cardGb,
    }));
    this.inventory = {
      cpus,
      memoryMiB: 65_536,
      slots: { batch: cpus },
      labels: {},
      address: "127.0.0.1",
      hasSharedDir: false,
      ...inventory,
    };
  }

  get jobIds() {
    return this.orders.map(({ ref }) => ref.jobId);
  }

  async join(joiner) {
    const { credential } = await joiner.call("joinWorker", { body: { name: this.name, journalId: this.name } });
    this.client = joiner.with({ token: credential });
  }

  /** Resolves when it is welcomed, or turned away. */
  async connect(hello = {}) {
    const answered = Promise.withResolvers();
    const closed = Promise.withResolvers();
    this.closed = closed.promise;
    await this.client.connect(
      "connectWorker",
      {},
      {
        onOpen: (socket) => (this.socket = socket),
        onMessage: (message) => {
          if (message === PONG) return this.#onPong();
          for (const frame of decodeSchedulerFrames(message)) this.#receive(frame);
          answered.resolve();
        },
        onClose: closed.resolve,
      },
    );
    const condition = { declining: null, gpuFault: null, cards: this.cards };
    this.send({
      type: "hello",
      journalId: this.name,
      bootId: "boot",
      version: "test",
      inventory: this.inventory,
      condition,
      attempts: [],
      ...hello,
    });
    await Promise.race([answered.promise, closed.promise]);
  }

  ping() {
    this.socket.send(PING);
    return new Promise((resolve) => (this.#onPong = resolve));
  }

  close() {
    this.socket?.close(1000);
    return this.closed;
  }

  send = (...frames) => this.socket.send(encodeFrames(frames));
  report = (frame) => this.send({ ...frame, seq: ++this.#seq });
  exit = (ref, exitCode = 0, log = "") =>
    this.report({ type: "exited", ref, exit: { exitCode, failure: null, log: btoa(log) } });

  /** Takes the oldest frame of a type, waiting for one if need be. */
  async take(type) {
    const frame = await eventually(`a ${type} frame`, () => this.frames.find((each) => each.type === type));
    this.frames.splice(this.frames.indexOf(frame), 1);
    return frame;
  }

  #receive(frame) {
    if (frame.type === "start" && this.orders.some(({ ref }) => ref.nonce === frame.order.ref.nonce)) return;
    if (frame.type === "start") this.orders.push(frame.order);
    if (frame.type !== "ack") this.frames.push(frame);
    if (this.mode === "manual") return;
    if (frame.type === "sample" && this.readings) {
      const blank = { usedMiB: null, utilizationPercent: null, temperatureCelsius: null, powerWatts: null, byHand: [] };
      const cards = this.readings.map((reading, id) => ({ id: `${id}`, ...blank, ...reading }));
      this.send({ type: "readings", requestId: frame.requestId, cards });
    }
    if (frame.type === "offer") this.send({ type: "accept", nonce: frame.nonce, masterPort: 20_000 });
    if (frame.type === "start") this.report({ type: "started", ref: frame.order.ref });
    if (frame.type === "start" && this.mode === "finish") this.exit(frame.order.ref);
  }
}
