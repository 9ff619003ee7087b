// A name by which other machines reach this one.

import { Resolver } from "node:dns/promises";
import net from "node:net";
import os from "node:os";

const QUERY = { timeout: 2000, tries: 1 };

/**
 * Asks DNS itself, since a line in this machine's /etc/hosts tells nothing of the others. Only a full name counts:
 * systemd-resolved makes up an answer for the bare one.
 */
export async function findHostname(
  address: string | null,
  ownName = os.hostname(),
  resolver: Pick<Resolver, "reverse" | "resolve"> = new Resolver(QUERY),
): Promise<string | undefined> {
  if (address === null || !net.isIP(address) || /^(127\.|::1$)/.test(address)) return undefined;
  const firstLabelOf = (name: string) => name.toLowerCase().split(".")[0];
  const names = new Set([ownName, ...(await resolver.reverse(address).catch(() => []))]);
  for (const name of names) {
    if (firstLabelOf(name) !== firstLabelOf(ownName) || !/^[\w-]+(\.[\w-]+)+$/.test(name)) continue;
    if (/\.(local|localdomain|localhost)$/i.test(name)) continue;
    const found: string[] = await resolver.resolve(name, net.isIPv4(address) ? "A" : "AAAA").catch(() => []);
    if (found.length === 1 && found[0] === address) return name;
  }
  return undefined;
}
