import { once } from "node:events";
import { createInterface } from "node:readline";
import { PassThrough, type Writable } from "node:stream";
import type { JsonOption } from "../parsing/help.ts";

/** Makes people's text safe for a terminal: nothing in it can move the cursor, start a line or reverse the reading order. */
export function plain(text: string): string {
  return text.replace(/[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu, (character) =>
    character === "\n" ? "\\n" : `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** labq's own words go to stderr, so that stdout holds only data. */
export function say(message: string): void {
  // While a job has the terminal, a line feed alone does not return to the margin.
  process.stderr.write(`labq: ${plain(message)}${process.stderr.isTTY ? "\r" : ""}\n`);
}

/** For what a program on a worker has to say: each line that is wanted becomes a message. */
export function sayLines(isWanted: (line: string) => boolean = () => true): Writable {
  const text = new PassThrough();
  createInterface(text).on("line", (line) => line !== "" && isWanted(line) && say(line));
  return text;
}

export function print(options: JsonOption, data: unknown, render: () => string): void {
  const text = options.json ? JSON.stringify(data) : render();
  if (text !== "") process.stdout.write(`${text}\n`);
}

export async function writeBytes(bytes: Uint8Array): Promise<void> {
  if (bytes.length > 0 && !process.stdout.write(bytes)) await once(process.stdout, "drain");
}

/** Writes to a pipe can be asynchronous, so exiting at once could cut the output short. */
export async function exitWhenFlushed(): Promise<never> {
  await Promise.all(
    [process.stdout, process.stderr].map((stream) => new Promise((resolve) => stream.write("", resolve))),
  );
  process.exit();
}

export function shorten(text: string, lengthMax: number): string {
  const characters = [...text];
  return characters.length > lengthMax ? `${characters.slice(0, lengthMax - 1).join("")}…` : text;
}
