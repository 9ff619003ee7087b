// Which deployment a command talks to, and as whom.
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import type { Client } from "../src/client/client.ts";
import { writeRecord } from "../src/node/files.ts";
import { createClient } from "../src/node/network.ts";
import { SetupError } from "../src/node/setup-error.ts";
import { messageOf } from "../src/protocol/format.ts";
import { readTextFile } from "./parsing/text-file.ts";

export interface Login {
  url: string;
  token: string;
}

export function configHome(): string {
  return process.env.XDG_CONFIG_HOME || path.join(os.homedir(), ".config");
}

export function cacheDir(): string {
  return path.join(process.env.XDG_CACHE_HOME || path.join(os.homedir(), ".cache"), "labq");
}

function loginFile(): string {
  return path.join(configHome(), "labq", "login.json");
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
  const url = process.env.LABQ_URL ? parseUrl(process.env.LABQ_URL) : undefined;
  const token = process.env.LABQ_TOKEN ? parseToken(process.env.LABQ_TOKEN) : undefined;
  const saved = url && token ? undefined : readSavedLogin();
  // A saved token goes only to the deployment that it was saved for.
  if (!saved || (url && url !== saved.url)) return { url, token };
  return { url: saved.url, token: token ?? saved.token };
}

function readSavedLogin(): Login | undefined {
  const file = loginFile();
  if (!fs.existsSync(file)) return undefined;
  const text = readTextFile(file);
  try {
    const { url, token } = Object(JSON.parse(text));
    if (typeof url !== "string" || typeof token !== "string")
      throw new Error(`${typeof url === "string" ? "token" : "url"}: is required, as text`);
    return { url: parseUrl(url), token: parseToken(token) };
  } catch (error) {
    // The message of JSON.parse can quote the file, and so reveal the token.
    const why = error instanceof SyntaxError ? "it is not JSON" : messageOf(error);
    throw new SetupError(`cannot read ${file} (${why}); run "labq login URL TOKEN" again`);
  }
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
