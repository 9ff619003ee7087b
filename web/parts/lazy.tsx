import type { ComponentType } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Problem } from "./layout.tsx";

/** A component whose code is fetched when it is first shown. */
export function lazy<Props extends object>(load: () => Promise<ComponentType<Props>>): ComponentType<Props> {
  let Loaded: ComponentType<Props> | undefined;
  return function Lazy(props: Props) {
    const [outcome, setOutcome] = useState<"loaded" | "failed" | undefined>(undefined);
    useEffect(() => {
      load().then(
        (component) => {
          Loaded = component;
          setOutcome("loaded");
        },
        () => setOutcome("failed"),
      );
    }, []);
    if (Loaded) return <Loaded {...props} />;
    // A browser does not fetch a failed module again, and after a deploy the module has another name.
    if (outcome === "failed") return <Problem message="This part of the page did not load. Reload the page." />;
    return <p class="empty">Loading…</p>;
  };
}
