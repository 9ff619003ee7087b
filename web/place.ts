// Back and Forward return to where the reader was. The browser cannot do that itself, since a view's data comes later.

const READER_EVENTS = ["wheel", "touchstart", "keydown", "pointerdown", "hashchange"];

/** Until the signal aborts, shows a new page from its top, and a revisited page where the reader left it. */
export function keepPlaces(signal: AbortSignal): void {
  const places = new Map<number, number>();
  let entry = entryNumber();
  history.scrollRestoration = "manual";
  const onArrival = () => {
    places.set(entry, scrollY);
    entry = entryNumber();
    scrollOnceLoaded(places.get(entry) ?? 0);
  };
  addEventListener("hashchange", onArrival, { signal });
}

/** Tells apart the entries of the tab's history, also those with the same address. */
function entryNumber(): number {
  if (typeof history.state !== "number") history.replaceState(Math.random(), "");
  return history.state;
}

/** A view's panels load one by one, so the place is kept until the reader does something. */
function scrollOnceLoaded(topPx: number): void {
  scrollTo(0, topPx);
  if (topPx === 0) return;
  const observer = new ResizeObserver(() => scrollTo(0, topPx));
  observer.observe(document.body);
  const listening = new AbortController();
  const stop = () => {
    observer.disconnect();
    listening.abort();
  };
  for (const event of READER_EVENTS) addEventListener(event, stop, { signal: listening.signal, passive: true });
}
