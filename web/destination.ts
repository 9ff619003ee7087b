// The page that somebody opened while signed out. Their sign-in link usually opens in another tab, so it is stored.
import { signInCodeIn } from "../src/protocol/sign-in.ts";

const STORAGE_KEY = "labq.destination";
const KEPT_MS = 3_600_000;

export function rememberDestination(): void {
  if (signInCodeIn(location.hash)) return;
  try {
    if (location.hash.length <= "#/".length) localStorage.removeItem(STORAGE_KEY);
    else localStorage.setItem(STORAGE_KEY, JSON.stringify({ fragment: location.hash, untilMs: Date.now() + KEPT_MS }));
  } catch {
    // Signing in needs the storage too, and says so.
  }
}

export function takeDestination(): string | undefined {
  try {
    const saved = JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "null") as {
      fragment: string;
      untilMs: number;
    } | null;
    localStorage.removeItem(STORAGE_KEY);
    return saved && saved.untilMs > Date.now() ? saved.fragment : undefined;
  } catch {
    return undefined;
  }
}
