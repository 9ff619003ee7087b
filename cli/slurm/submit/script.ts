// Reads a batch script and its #SBATCH lines.

import fs from "node:fs";
import path from "node:path";
import { split } from "shlex";
import { hasCode } from "../../../src/node/files.ts";
import { SetupError } from "../../../src/node/setup-error.ts";
import { messageOf } from "../../../src/protocol/format.ts";
import { BUNDLE_SCRIPT_BYTES_MAX } from "../../../src/protocol/slurm/bundle.ts";
import { type OptionTable, parseOptions } from "../syntax/options.ts";
import type { Given } from "./job-options.ts";

/** Up to the first # that is neither quoted nor escaped. */
const BEFORE_COMMENT = /^(?:[^#'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*"|['"\\])*/;
const DIRECTIVE_LENGTH_MAX = 100_000;

export interface Script {
  /** Without a byte order mark or CRLF line ends. Other bytes stay, whatever their encoding. */
  bytes: Buffer;
  given: Given;
}

/** A bare name that the present folder lacks is looked for on PATH. */
export function findScript(name: string): string {
  if (name.includes("/") || fs.existsSync(name)) return name;
  const files = (process.env.PATH ?? "").split(":").map((dir) => path.join(dir, name));
  return files.find((file) => fs.existsSync(file)) ?? name;
}

/** File 0 is standard input. */
export function readScript(file: string | 0, rows: OptionTable, warn: (message: string) => void): Script {
  const name = file === 0 ? "standard input" : file;
  const bytes = cleaned(readBytes(file, name));
  const text = bytes.toString();
  if (text.trim() === "") throw new SetupError("Batch script is empty!");
  if (bytes.includes(0))
    throw new SetupError(`${name} holds a NUL, so it is a program or UTF-16; save it as UTF-8 text`);
  if (!text.startsWith("#!"))
    throw new SetupError(
      `This does not look like a batch script: the first line of ${name} must be such as #!/bin/bash`,
    );

  const lines = text.split("\n");
  const firstCommand = lines.findIndex((line) => !/^\s*(#|$)/.test(line));
  const given: Given = [];
  for (const [index, line] of lines.entries()) {
    const isInHead = firstCommand < 0 || index < firstCommand;
    if (/^#(PBS|BSUB|SLURM)\s/.test(line) && isInHead) warn(`${name}:${index + 1}: only #SBATCH lines are read`);
    if (!line.startsWith("#SBATCH") || !isInHead) continue;
    try {
      given.push(...parseDirective(line.slice("#SBATCH".length), rows));
    } catch (error) {
      throw new SetupError(`${name}:${index + 1}: ${messageOf(error)}`);
    }
  }
  return { bytes, given };
}

function parseDirective(text: string, rows: OptionTable): Given {
  if (text.length > DIRECTIVE_LENGTH_MAX) throw new Error(`a directive has at most ${DIRECTIVE_LENGTH_MAX} characters`);
  const { given, operands } = parseOptions(rows, split(BEFORE_COMMENT.exec(text)?.[0] ?? ""));
  if (/^(het|pack)job$/i.test(operands[0] ?? "")) throw new Error("labq cannot honour hetjob: a job's nodes are equal");
  if (operands.length > 0) throw new Error(`Invalid directive found in batch script: ${operands[0]}`);
  return given;
}

function readBytes(file: string | 0, name: string): Buffer {
  try {
    const bytes = file !== 0 && fs.statSync(file).size > BUNDLE_SCRIPT_BYTES_MAX ? undefined : fs.readFileSync(file);
    if (bytes && bytes.length <= BUNDLE_SCRIPT_BYTES_MAX) return bytes;
  } catch (error) {
    throw new SetupError(`Unable to open file ${name}${hasCode(error, "ENOENT") ? "" : `: ${messageOf(error)}`}`);
  }
  throw new SetupError(`${name} is too large: a script has at most ${BUNDLE_SCRIPT_BYTES_MAX} bytes`);
}

/** Latin-1 maps each byte to one character and back. */
function cleaned(bytes: Buffer): Buffer {
  const text = bytes.toString("latin1").replace(/^\xef\xbb\xbf/, "");
  // A lone CR may be a part of a command, unless no line ends in any other way.
  const lineEnd = /\n./s.test(text) ? /\r\n/g : /\r\n?/g;
  return Buffer.from(text.replace(/^[ \t\r\n]+(?=#!)/, "").replace(lineEnd, "\n"), "latin1");
}
