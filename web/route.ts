// Pages and their filters live in the URL's fragment, so the Worker serves one file for all of them.
import { useEffect, useState } from "preact/hooks";

export type Query = Record<string, string | undefined>;

export function hrefOf(path: string, query: Query = {}): string {
  const given = Object.entries(query).filter((entry): entry is [string, string] => Boolean(entry[1]));
  return `#/${path}${given.length > 0 ? `?${new URLSearchParams(given)}` : ""}`;
}

export function navigate(path: string, query: Query): void {
  location.hash = hrefOf(path, query);
}

export function useRoute(): { path: string[]; query: Query } {
  const [fragment, setFragment] = useState(location.hash);
  useEffect(() => {
    const update = () => setFragment(location.hash);
    update();
    addEventListener("hashchange", update);
    return () => removeEventListener("hashchange", update);
  }, []);
  const [, path = "", search = ""] = /^#\/([^?]*)\??(.*)/.exec(fragment) ?? [];
  return { path: path.split("/"), query: Object.fromEntries(new URLSearchParams(search)) };
}
