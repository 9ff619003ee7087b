// The log's box. Only the blocks near the view have their rows in the page; the others only keep their height.

import type { RefObject } from "preact";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { formatCount } from "../../../format.ts";
import { BACKGROUND, cssOf, FOREGROUND } from "../palette.ts";
import { AnsiText } from "./ansi.tsx";
import { BLOCK_ROWS, type LogLines } from "./lines.ts";
import { CONTINUED } from "./screen.ts";

const ROW_PX = 19;
/** A browser cannot scroll through millions of rows, so the box holds one part of a long log at a time. */
const PART_BLOCKS = 500;

/** Where the reader has gone: the first block of the part, and a row to bring into view. */
export interface Place {
  firstBlock: number;
  row?: number;
}

export function placeOf(row: number): Place {
  return { firstBlock: Math.max(0, Math.floor(row / BLOCK_ROWS) - PART_BLOCKS / 2), row };
}

interface Props {
  lines: LogLines;
  /** Null while the box follows the log's end. */
  place: Place | null;
  onMove(place: Place | null): void;
  isWrapped: boolean;
  sought?: RegExp;
  foundRow?: number;
  emptyText: string;
}

export function LogRows({ lines, place, onMove, isWrapped, sought, foundRow, emptyText }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const lastTopPx = useRef(0);
  const first = place?.firstBlock ?? Math.max(0, lines.blockCount - PART_BLOCKS);
  const end = Math.min(lines.blockCount, first + PART_BLOCKS);
  const followEnd = () => {
    if (!box.current || place) return;
    box.current.scrollTop = box.current.scrollHeight;
    lastTopPx.current = box.current.scrollTop;
  };
  useLayoutEffect(followEnd);
  useLayoutEffect(() => {
    const row = box.current?.querySelector<HTMLElement>("[data-goal]");
    if (!box.current || !row) return;
    const { clientHeight, clientWidth } = box.current;
    const left = (row.querySelector("mark")?.offsetLeft ?? 0) - clientWidth / 2;
    box.current.scrollTo({ top: row.offsetTop - clientHeight / 3, left });
    lastTopPx.current = box.current.scrollTop;
  }, [place, isWrapped]);
  const onScroll = ({ currentTarget: { scrollTop, scrollHeight, clientHeight } }: { currentTarget: HTMLElement }) => {
    const movedPx = scrollTop - lastTopPx.current;
    lastTopPx.current = scrollTop;
    const isAtBottom = scrollTop + clientHeight > scrollHeight - ROW_PX;
    if (!place && movedPx < 0 && !isAtBottom) onMove({ firstBlock: first });
    else if (place && movedPx > 0 && isAtBottom && end === lines.blockCount) onMove(null);
  };

  const wanted = place ? place.row : lines.length - 1;
  const [firstRow, endRow] = [first * BLOCK_ROWS, Math.min(lines.length, end * BLOCK_ROWS)];
  const link = (label: string, row: number) => (
    <button type="button" class="link" onClick={() => onMove(placeOf(row))}>
      {label}
    </button>
  );
  const style = { "--row": `${ROW_PX}px`, color: cssOf(FOREGROUND), background: cssOf(BACKGROUND) };
  return (
    <>
      <div
        class={isWrapped ? "log wraps" : "log"}
        ref={box}
        role="log"
        aria-live="off"
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the log must take focus to be scrolled by keyboard
        tabIndex={0}
        style={style}
        onScroll={onScroll}
      >
        {lines.length === 0 && <span class="ansi-dim">{emptyText}</span>}
        {Array.from({ length: end - first }, (_, index) => first + index).map((index) => {
          const within = (row?: number) =>
            row !== undefined && Math.floor(row / BLOCK_ROWS) === index ? row % BLOCK_ROWS : undefined;
          return (
            <Block
              key={index}
              box={box}
              text={lines.block(index)}
              rowCount={Math.min(BLOCK_ROWS, lines.length - index * BLOCK_ROWS)}
              isWanted={wanted !== undefined && Math.abs((index + 0.5) * BLOCK_ROWS - wanted) <= BLOCK_ROWS}
              goalRow={within(place?.row)}
              foundRow={within(foundRow)}
              sought={sought}
            />
          );
        })}
      </div>
      {endRow - firstRow < lines.length && (
        <p class="tools quiet">
          The box holds lines {formatCount(firstRow + 1)} to {formatCount(endRow)}.
          {first > 0 && link("Go to the start", 0)}
          {first > 0 && link("Earlier lines", firstRow)}
          {endRow < lines.length && link("Later lines", endRow)}
        </p>
      )}
    </>
  );
}

interface BlockProps extends Pick<Props, "sought" | "foundRow"> {
  box: RefObject<HTMLElement | null>;
  text: string;
  rowCount: number;
  /** Draw it before the box has scrolled to it. */
  isWanted: boolean;
  goalRow?: number;
}

function Block({ box, text, rowCount, isWanted, goalRow, foundRow, sought }: BlockProps) {
  const element = useRef<HTMLDivElement>(null);
  const [isNear, setNear] = useState(false);
  useEffect(() => {
    const observer = new IntersectionObserver((entries) => setNear(entries.at(-1)?.isIntersecting ?? false), {
      root: box.current,
      rootMargin: "100% 100000px",
    });
    if (element.current) observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  const isDrawn = isNear || isWanted;
  const rows = useMemo(
    () =>
      isDrawn &&
      text.split("\n").map((row, index) => (
        <div key={index} data-goal={index === goalRow || undefined} aria-current={index === foundRow || undefined}>
          <AnsiText text={row.replace(CONTINUED, "")} sought={sought} />
        </div>
      )),
    [isDrawn, text, goalRow, foundRow, sought],
  );
  return (
    <div ref={element} style={{ minHeight: `${rowCount * ROW_PX}px` }}>
      {rows}
    </div>
  );
}
