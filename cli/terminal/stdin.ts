import { spawnSync } from "node:child_process";
import fs from "node:fs";

/**
 * Node has neither select nor ioctl, so Perl makes the calls. Linux's FIONREAD counts a pipe's unread bytes,
 * and a pipe that is ready to be read with none in it has been closed.
 */
const PERL_PEEK = `my ($watched, $count) = ("\\1", pack("i", 0));
  my $isReady = select($watched, undef, undef, 0) > 0;
  ioctl(STDIN, 0x541B, $count);
  print unpack("i", $count) > 0 ? "unread" : $isReady ? "none" : "none yet"`;

/**
 * Whether standard input is a file or a pipe with bytes in it. Never waits, and never reads:
 * the bytes may be meant for a shell loop around labq. On Linux without Perl, a pipe counts as empty.
 */
export function peekAtInput(): "unread" | "none yet" | "none" {
  const input = fs.fstatSync(0);
  if (input.isFile()) return input.size > 0 ? "unread" : "none";
  if (!input.isFIFO() && !input.isSocket()) return "none";
  // macOS gives a pipe's unread bytes as its size.
  if (process.platform !== "linux") return input.size > 0 ? "unread" : "none yet";
  const { stdout } = spawnSync("perl", ["-e", PERL_PEEK], { stdio: [0, "pipe", "ignore"], encoding: "utf8" });
  return stdout === "unread" || stdout === "none yet" ? stdout : "none";
}
