import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Client } from "../src/client/client.ts";
import { hasStatus } from "../src/client/errors.ts";
import type { AnswerOf } from "../src/protocol/endpoints.ts";
import type { Feed } from "./feed.ts";
import { clientFor } from "./transport.ts";

const STORAGE_KEY = "labq.session";

export type Login = AnswerOf<"getCaller"> & { token: string };

export interface Session extends Login {
  client: Client;
  feed: Feed;
}

export const SessionContext = createContext<Session | null>(null);

export function useSession(): Session {
  const session = useContext(SessionContext);
  if (!session) throw new Error("this view needs a session");
  return session;
}

/** Ends the browser's earlier session, which nobody could sign out of once it has been replaced. */
export async function signInWithCode(code: string): Promise<Login> {
  const { token } = await clientFor(code).call("createSession");
  const login = { ...(await clientFor(token).call("getCaller")), token };
  const earlier = savedLogin();
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify(login));
  } catch {
    throw new Error("this browser does not let the page store a session; allow this site to keep data");
  }
  if (earlier) await endSession(earlier).catch(() => {});
  return login;
}

/** Forgets the session at once, which signs every tab out, and then has the scheduler end it. */
export async function signOut(login: Login): Promise<void> {
  const saved = savedLogin();
  localStorage.removeItem(STORAGE_KEY);
  await Promise.all([login, ...(saved && saved.token !== login.token ? [saved] : [])].map(endSession));
}

async function endSession({ token }: Login): Promise<void> {
  await clientFor(token)
    .call("endSession")
    .catch((error: unknown) => {
      if (!hasStatus(error, 401)) throw error;
    });
}

/** The token is traded for a session, so the browser never keeps it. */
export async function signInWithToken(token: string): Promise<Login> {
  if (!/^[ -~]+$/.test(token)) throw new Error("that is not a token; copy it again");
  return signInWithCode((await clientFor(token).call("createSignInCode")).code);
}

export function savedLogin(): Login | null {
  try {
    return JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "null") as Login | null;
  } catch {
    return null;
  }
}

/** Forgets this login only: another tab may have saved a newer login meanwhile. */
export function forgetLogin({ token }: Login): void {
  if (savedLogin()?.token === token) localStorage.removeItem(STORAGE_KEY);
}
