import { PING, PONG } from "../../src/protocol/frames.ts";

export const CALM = { dropChance: 0, repeatChance: 0, delayMsMax: 2 };

/** One direction of one connection. It keeps order as TCP does, and is otherwise worse: it also drops and repeats. */
export function oneWay(time, { weather, isCut, deliver, label }) {
  let lastArrivalMs = 0;
  let isBroken = false;
  const inOrder = (arrive) => {
    lastArrivalMs = Math.max(lastArrivalMs, time.nowMs + Math.round(time.between(1, weather().delayMsMax)));
    time.after(lastArrivalMs - time.nowMs, () => {
      // What was sent into a cut is lost, and the connection never recovers from that.
      isBroken ||= isCut();
      if (!isBroken) arrive();
    });
  };
  const send = (message) => {
    const isFrame = message !== PING && message !== PONG;
    const arrive = () => {
      if (isFrame && time.trace) time.note(`${label} ${message}`);
      deliver(message);
    };
    if (time.chance(weather().dropChance)) return;
    inOrder(arrive);
    if (isFrame && time.chance(weather().repeatChance)) time.after(time.between(0, 20_000), () => inOrder(arrive));
  };
  return { send, inOrder };
}
