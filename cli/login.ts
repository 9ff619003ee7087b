// Which deployment a command talks to, and as whom.
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { readRecord, writeRecord } from "../agent/files.ts";
import { createClient } from "../agent/network.ts";
import { SetupError } from "../agent/setup-error.ts";
import type { Client } from "../src/client/client.ts";

export interface Login {
  url: string;
  token: string;
}

function loginFile(): string {
  return path.join(process.env.XDG_CONFIG_HOME || path.join(os.homedir(), ".config"), "labq", "login.json");
}

export function defaultStateDir(name: string): string {
  return path.join(process.env.XDG_STATE_HOME || path.join(os.homedir(), ".local", "state"), "labq", name);
}

export function saveLogin(login: Login): string {
  fs.mkdirSync(path.dirname(loginFile()), { recursive: true, mode: 0o700 });
  writeRecord(loginFile(), { format: 1, ...login }, { flush: true });
  return loginFile();
}

export function findLogin(): Partial<Login> {
  const saved = readRecord<Login>(loginFile());
  const url = process.env.LABQ_URL ? parseUrl(process.env.LABQ_URL) : saved?.url;
  // A saved token goes only to the deployment that it was saved for.
  return {
    url,
    token: process.env.LABQ_TOKEN ? parseToken(process.env.LABQ_TOKEN) : url === saved?.url ? saved?.token : undefined,
  };
}

export function connect(): Client {
  const { url, token } = findLogin();
  if (url && token) return createClient(url, token);
  throw new SetupError(
    `not signed in${url ? ` to ${url}` : ""}; run "labq login URL TOKEN", or set LABQ_URL and LABQ_TOKEN`,
  );
}

export function parseUrl(text: string): string {
  const url = URL.parse(text.trim());
  if (url?.protocol !== "https:" && url?.protocol !== "http:")
    throw new SetupError(`"${text}" is not a URL that starts with https:// or http://`);
  return url.origin + url.pathname.replace(/\/+$/, "");
}

export function parseToken(text: string): string {
  if (!/^[ -~]+$/.test(text.trim()))
    throw new SetupError("the token is empty or holds a character that no token has; copy it again");
  return text.trim();
}
