import { plain } from "../terminal/output.ts";

/** A line on stderr, behind the command's name. */
export function complain(command: string, message: string): void {
  process.stderr.write(`${command}: ${plain(message)}${process.stderr.isTTY ? "\r" : ""}\n`);
}
