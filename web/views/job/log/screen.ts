// The last rows of a log, which a program may still redraw. It follows the codes that progress bars use, keeps
// colours, and drops every other code. Unlike a terminal it has no columns: a redraw replaces its row.

const ESCAPE = "\x1b";
/** A longer line goes on in the next row. */
const ROW_LENGTH_MAX = 2000;
/** Ends a row whose line goes on in the next. No row holds it otherwise. */
export const CONTINUED = "\r";
/** How far up the cursor can go. */
const REACH_ROWS = 100;
const CARRIED_STYLES_MAX = 8;

const CSI = String.raw`\[([0-?]{0,64})[ -/]{0,2}`;
/** A title, a hyperlink's address or the like. */
const STRING = String.raw`[\]PX^_k][^\x07\x1b\n]{0,4096}`;
const CONTROL = new RegExp(
  String.raw`${ESCAPE}(?:${CSI}([@-~])|${STRING}(?:\x07|\x1b\\)|[ -/]{0,2}[0-~])|[\x00-\x08\n-\x1f\x7f]`,
  "g",
);
const UNFINISHED_CODE = new RegExp(String.raw`${ESCAPE}(?:${CSI}|${STRING}\x1b?|[ -/]{0,2})$`);
const STYLE = new RegExp(String.raw`${ESCAPE}\[[\d;]*m`, "g");

export function withoutStyles(text: string): string {
  return text.replace(STYLE, "");
}

export class Screen {
  /** Each can be drawn alone, since it begins with the colour codes in effect. */
  rows = [""];
  #cursor = 0;
  /** The next text replaces the cursor's row. */
  #isAtStart = true;
  #hasMovedUp = false;
  #styles: string[] = [];
  /** The start of a code that the last text ended in. */
  #held = "";

  copy(): Screen {
    const copy = new Screen();
    copy.rows = [...this.rows];
    copy.#cursor = this.#cursor;
    copy.#isAtStart = this.#isAtStart;
    copy.#hasMovedUp = this.#hasMovedUp;
    copy.#styles = this.#styles;
    copy.#held = this.#held;
    return copy;
  }

  write(more: string): void {
    const all = this.#held + more;
    this.#held = UNFINISHED_CODE.exec(all.slice(-5000))?.[0] ?? "";
    const text = all.slice(0, all.length - this.#held.length);
    let start = 0;
    for (const { 0: code, 1: parameters = "", 2: command, index } of text.matchAll(CONTROL)) {
      this.#print(text.slice(start, index));
      start = index + code.length;
      if (command) this.#obey(command, parameters);
      else if (code === "\n") this.#moveDown(1);
      // The agent has collapsed progress bars already, so any other return is a stray one and erases nothing.
      else if (code === "\r") this.#isAtStart ||= this.#hasMovedUp;
      else if (code === "\b") this.#backspace();
    }
    this.#print(text.slice(start));
  }

  /** Removes the rows that the cursor can no longer reach, in groups of this size. */
  takeFinal(size: number): string[][] {
    const count = Math.floor(Math.max(0, Math.min(this.#cursor, this.rows.length - REACH_ROWS)) / size);
    const taken = this.rows.splice(0, count * size);
    this.#cursor -= taken.length;
    return Array.from({ length: count }, (_, index) => taken.slice(index * size, (index + 1) * size));
  }

  get #row(): string {
    return this.rows[this.#cursor] ?? "";
  }

  set #row(text: string) {
    this.rows[this.#cursor] = text;
  }

  #print(text: string): void {
    for (let start = 0; start < text.length; ) {
      if (!this.#isAtStart && this.#row.length >= ROW_LENGTH_MAX && !isSecondHalf(text, start)) {
        this.#row += CONTINUED;
        this.#moveDown(1);
      }
      if (this.#isAtStart) this.#row = this.#styles.join("");
      this.#isAtStart = false;
      const end = start + Math.max(1, ROW_LENGTH_MAX - this.#row.length);
      this.#row += text.slice(start, end);
      start = end;
    }
  }

  #obey(command: string, parameters: string): void {
    if (!/^[\d;]*$/.test(parameters)) return;
    const count = Math.min(REACH_ROWS, Number.parseInt(parameters, 10) || 0);
    if (command === "m") this.#setStyle(parameters);
    else if ("AF".includes(command)) this.#moveUp(count || 1);
    else if ("BE".includes(command)) this.#moveDown(Math.min(count || 1, this.rows.length - this.#cursor));
    else if (command === "G") this.#isAtStart ||= count <= 1;
    else if (command === "K" && (count > 0 || this.#isAtStart)) this.#eraseRow();
    else if (command === "J" && count === 0) {
      this.rows.length = this.#cursor + 1;
      if (this.#isAtStart) this.#eraseRow();
    }
  }

  #moveUp(count: number): void {
    this.#cursor = Math.min(this.#cursor, Math.max(0, this.#cursor - count, this.rows.length - REACH_ROWS));
    this.#isAtStart = this.#hasMovedUp = true;
  }

  #moveDown(count: number): void {
    this.#cursor += count;
    this.rows[this.#cursor] ??= "";
    this.#isAtStart = true;
    this.#hasMovedUp = false;
  }

  #eraseRow(): void {
    this.#row = "";
    this.#isAtStart = true;
  }

  #backspace(): void {
    const endsInStyle = withoutStyles(this.#row.slice(-80)).at(-1) !== this.#row.at(-1);
    if (!this.#isAtStart && !endsInStyle) this.#row = this.#row.slice(0, -1);
  }

  #setStyle(codes: string): void {
    const style = `${ESCAPE}[${codes}m`;
    if (!this.#isAtStart && this.#row.length < 2 * ROW_LENGTH_MAX) this.#row += style;
    if (/^0*(;|$)/.test(codes)) this.#styles = [];
    if (!/^0*$/.test(codes))
      this.#styles = [...this.#styles.filter((each) => each !== style), style].slice(-CARRIED_STYLES_MAX);
  }
}

/** Of a character that takes two UTF-16 units. */
function isSecondHalf(text: string, index: number): boolean {
  return (text.charCodeAt(index) & 0xfc00) === 0xdc00;
}
