// Lists of hosts, such as gpu[08-10,12],login.

import { SetupError } from "../../../src/node/setup-error.ts";

const HOSTS_MAX = 100_000;

export function expandHosts(list: string): string[] {
  const refuse = (why: string) => new SetupError(`Invalid hostlist ${list.slice(0, 200)}: ${why}`);
  const ITEM = /(?:[^\s,[\]]|\[[^[\]]*\])+/g;
  if (/[[\]]/.test(list.replace(/\[[^[\]]*\]/g, ""))) throw refuse("its brackets do not pair up");
  const requireRoom = (count: number) => {
    if (count > HOSTS_MAX) throw refuse(`it may name at most ${HOSTS_MAX} hosts`);
  };
  const expandRange = (range: string) => {
    const [, first, last = first] = /^(\d{1,15})(?:-(\d{1,15}))?$/.exec(range.trim()) ?? [];
    if (first === undefined || Number(last) < Number(first)) throw refuse(`[${range}] is no range of numbers`);
    const length = Number(last) - Number(first) + 1;
    requireRoom(length);
    return Array.from({ length }, (_, step) => `${Number(first) + step}`.padStart(first.length, "0"));
  };
  let hosts: string[] = [];
  for (const [item] of list.matchAll(ITEM)) {
    let names = [""];
    // The odd parts are what stood in brackets.
    for (const [index, part] of item.split(/[[\]]/).entries()) {
      let endings = index % 2 === 0 ? [part] : [];
      for (const range of index % 2 === 0 ? [] : part.split(",")) {
        endings = endings.concat(expandRange(range));
        requireRoom(hosts.length + names.length * endings.length);
      }
      names = names.flatMap((name) => endings.map((ending) => name + ending));
    }
    hosts = hosts.concat(names);
  }
  return hosts;
}

/** Keeps the order, so only neighbours are folded. */
export function foldHosts(hosts: string[]): string {
  const groups: { prefix: string; ranges: [first: string, last: string][] }[] = [];
  for (const host of hosts) {
    const [, prefix = host, number] = /^(.*\D|)(\d{1,15})$/.exec(host) ?? [];
    const group = groups.at(-1);
    const range = group?.prefix === prefix ? group.ranges.at(-1) : undefined;
    if (!range || number === undefined) groups.push({ prefix, ranges: number === undefined ? [] : [[number, number]] });
    else if (number === `${Number(range[1]) + 1}`.padStart(range[0].length, "0")) range[1] = number;
    else group?.ranges.push([number, number]);
  }
  const folded = groups.map(({ prefix, ranges }) => {
    const numbers = ranges.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(",");
    return /[,-]/.test(numbers) ? `${prefix}[${numbers}]` : prefix + numbers;
  });
  return folded.join(",");
}
