// Tells a progress bar's carriage returns from those that a CRLF file has put into a message.
// A line is held as latin1, so that one character is one byte.
import { isUtf8 } from "node:buffer";

const LINE_FEED = 0x0a;
const CARRIAGE_RETURN = 0x0d;
const PENDING_BYTES_MAX = 64 * 1024;
/**
 * A return that may start a frame of a progress bar. Before a line's end it draws nothing, and before closing
 * punctuation (\xe2\x80\x99 is a curly quote) it is inside a message. But tqdm with an empty label starts with ": 1".
 */
const FRAME_START = /\r(?=: +\d|(?!\xe2\x80\x99)[^\r\n:;,'")\]}])/g;
const ESCAPE = "\x1b";
/** A return after a frame that has moved the cursor up, as nested bars do. What follows is drawn on another row. */
const ROW_CHANGE = new RegExp(String.raw`\r(?=[^\n])(?<=${ESCAPE}\[\d*A[^\r\n]*\r)`, "g");
const ERASE_LINE = ["\x1b[K", "\x1b[0K", "\x1b[2K"];

export interface Collapsed {
  /** What is final, for the stored log. */
  settled: Buffer;
  /** The last line as it stands, which a later carriage return may still redraw. */
  unfinished: Buffer;
  /** How much of the output's end must be passed in again, followed by what the job writes next. */
  pendingBytes: number;
}

/** Collapses each progress bar to its last frame. A frame that moves the cursor up is kept, with its return. */
export function collapseRedraws(output: Buffer, isEnd: boolean): Collapsed {
  const mayMove = output.includes(ESCAPE) && output.includes(CARRIAGE_RETURN);
  const changes = mayMove ? Array.from(output.toString("latin1").matchAll(ROW_CHANGE), ({ index }) => index) : [];
  const last = collapseLines(output.subarray(changes.at(-1) ?? 0), isEnd);
  if (changes.length === 0) return last;
  const earlier = changes.map((end, index) => collapseLines(output.subarray(changes[index - 1] ?? 0, end + 1), true));
  return { ...last, settled: Buffer.concat([...earlier, last].map(({ settled }) => settled)) };
}

function collapseLines(output: Buffer, isEnd: boolean): Collapsed {
  const linesEnd = isEnd ? output.length : output.lastIndexOf(LINE_FEED) + 1;
  const lines = output.subarray(0, linesEnd);
  const settled = lines.includes(CARRIAGE_RETURN) ? Buffer.concat([...splitLines(lines)].map(lastFrame)) : lines;
  const rest = output.subarray(linesEnd);
  const unfinished = lastFrame(rest);
  // The last frame may yet turn out not to be text, so the frame before it stays pending too. So does that frame's
  // return, which tells the next call that the line is a progress bar. A read can end inside a curly quote.
  const starts = findFrameStarts(withoutCutCharacter(rest));
  const pendingBytes = rest.length - (starts.length > 2 ? (starts.at(-2) ?? 0) : 0);
  if (pendingBytes <= PENDING_BYTES_MAX) return { settled, unfinished, pendingBytes };
  return { settled: Buffer.concat([settled, unfinished]), unfinished: Buffer.alloc(0), pendingBytes: 0 };
}

function* splitLines(bytes: Buffer): Generator<Buffer> {
  for (let start = 0; start < bytes.length; ) {
    const end = bytes.indexOf(LINE_FEED, start) + 1 || bytes.length;
    yield bytes.subarray(start, end);
    start = end;
  }
}

function lastFrame(line: Buffer): Buffer {
  // A shortcut for logs whose every line ends in CRLF.
  if (line.at(-1) === LINE_FEED && line.indexOf(CARRIAGE_RETURN) === line.length - 2) return line;
  const starts = findFrameStarts(line);
  const last = starts.at(-1);
  if (last === undefined) return line;
  const frame = line.subarray(last + 1);
  return starts.length > 1 || isRedrawOf(line.toString("latin1", 0, last), frame.toString("latin1")) ? frame : line;
}

/** The offsets of the returns that start frames, up to the first frame that is not text and so is no progress bar's. */
function findFrameStarts(line: Buffer): number[] {
  const starts = Array.from(line.toString("latin1").matchAll(FRAME_START), ({ index }) => index);
  if (starts.length === 0 || isUtf8(withoutCutCharacter(line))) return starts;
  const isText = (start: number, index: number) =>
    index + 1 < starts.length && isUtf8(line.subarray(index === 0 ? 0 : start, starts[index + 1]));
  return starts.slice(
    0,
    starts.findIndex((start, index) => !isText(start, index)),
  );
}

/** A line's only return is a redraw if the new text erases the old, or repeats it with other numbers. */
function isRedrawOf(before: string, after: string): boolean {
  const wordsOf = (text: string) => text.replace(/\d[\d.]*/g, "0").replace(/[^\w\x80-\xff]/g, "");
  return ERASE_LINE.some((code) => after.startsWith(code)) || wordsOf(after).startsWith(wordsOf(before));
}

/** A read can end in the middle of a character. */
function withoutCutCharacter(line: Buffer): Buffer {
  const lead = line.findLastIndex((byte) => byte < 0x80 || byte >= 0xc0);
  return (line[lead] ?? 0) >= 0xc0 && line.length - lead <= 4 ? line.subarray(0, lead) : line;
}
