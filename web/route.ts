// Pages and their filters live in the URL's fragment, so the Worker serves one file for all of them.
import { useEffect, useState } from "preact/hooks";

const AMENDED = "labq:amended";

export type Query = Record<string, string | undefined>;

export function hrefOf(path: string, query: Query = {}): string {
  const given = Object.entries(query).filter((entry): entry is [string, string] => Boolean(entry[1]));
  return `#/${path}${given.length > 0 ? `?${new URLSearchParams(given)}` : ""}`;
}

export function hrefOfSet(queue: string, name: string): string {
  return hrefOf(`sets/${encodeURIComponent(queue)}/${encodeURIComponent(name)}`);
}

export function navigate(path: string, query: Query): void {
  location.hash = hrefOf(path, query);
}

/** Changes the address in place: the page does not scroll, and Back does not undo it. */
export function amendQuery(changes: Query): void {
  const { path, query } = parse(location.hash);
  history.replaceState(history.state, "", hrefOf(path, { ...query, ...changes }));
  dispatchEvent(new Event(AMENDED));
}

export function useRoute(): { path: string[]; query: Query } {
  const [fragment, setFragment] = useState(location.hash);
  useEffect(() => {
    const update = () => setFragment(location.hash);
    update();
    const listening = new AbortController();
    for (const event of ["hashchange", AMENDED]) addEventListener(event, update, { signal: listening.signal });
    return () => listening.abort();
  }, []);
  const { path, query } = parse(fragment);
  return { path: path.split("/").map(decode), query };
}

function decode(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

function parse(fragment: string): { path: string; query: Query } {
  const [, path = "", search = ""] = /^#\/([^?]*)\??(.*)/.exec(fragment) ?? [];
  return { path, query: Object.fromEntries(new URLSearchParams(search)) };
}
