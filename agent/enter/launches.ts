// What each kind of visit runs.

import { LOGIN_SHELL } from "../../src/node/login-shell.ts";
import type { Terminal, VisitKind, VisitRequest } from "../../src/protocol/visit.ts";
import { commandOf, launchIn } from "../prepare/launch.ts";
import type { LaunchContext } from "../prepare/launch-context.ts";
import type { Launch } from "../process/job-script.ts";
import { launchKeyPrinter, launchSshd } from "./sshd.ts";

/** Expands ~ in the path $1, and puts ./ before a relative one, so that a leading dash is not read as an option. */
const LOCATE = `place=$1; shift
case $place in /*) ;; '~' | '~/'*) place=$HOME\${place#?} ;; *) place=./$place ;; esac
set -- "$place" "$@"`;

const REQUIRE_TAR = `command -v tar >/dev/null || { echo "the job has no tar, which copies files" >&2; exit 127; }
unset TAR_OPTIONS; export COPYFILE_DISABLE=1`;

/**
 * Writes a tar archive of the path $1: of a folder's contents under "./", or of one file. A link is followed only if it
 * is the path itself. GNU tar exits with 1 for a file that changed while it was read. That is usual for a log, but a file
 * that shrank has been filled up with zeros.
 */
export const DOWNLOAD = `${REQUIRE_TAR}
if [ -d "$1" ]; then cd "$1" && set -- -cf - .
elif [ -f "$1" ]; then cd "\${1%/*}/" && set -- -chf - "./\${1##*/}"
elif [ -e "$1" ]; then printf '%s is not a file or a folder\\n' "\${1#./}" >&2; false
else printf 'there is no %s\\n' "\${1#./}" >&2; false; fi || exit 2
exec 3>&1
said=$(LANGUAGE=en tar "$@" 2>&1 >&3)
status=$?
[ -z "$said" ] || printf '%s\\n' "$said" >&2
case $status:$said in *'File shrank'*) ;; 1:*'file changed as we read it'*) exit 0 ;; esac
exit $status`;

/** Reads such an archive, of the source named $2, and puts it where cp -r would. A file appears only once it is whole. */
const UPLOAD = `${REQUIRE_TAR}
target=$1
case $1 in */) mkdir -p "$1" || exit ;; esac
[ ! -d "$1" ] || target=$1/$2
if [ "$3" = folder ]; then mkdir -p "$target" && cd "$target" && exec tar -xof -; exit; fi
[ ! -L "$1" ] || [ ! -f "$1" ] || target=$(readlink -f "$1") || exit
[ ! -e "$target" ] || [ -f "$target" ] || { printf '%s is there, and is not a file\\n' "\${target#./}" >&2; exit 2; }
part=\${target%/*}/.labq-part-$$
trap 'rm -rf "$part"' EXIT; trap 'exit 1' HUP INT TERM
mkdir -p "$part" && (cd "$part" && tar -xof -) && mv -f "$part/$2" "$target"`;

/** `context` has the visit's own marker. */
export function launchOfVisit(
  kind: Exclude<VisitKind, "console" | "step">,
  request: VisitRequest,
  context: LaunchContext,
  sshDir: string,
): Launch {
  const { terminal } = request;
  const given = <Field extends keyof VisitRequest>(field: Field) => {
    const value = request[field];
    if (value === undefined) throw new Error(`a visit of the kind ${kind} needs a ${field}`);
    return value;
  };
  const launch = (argv: string[]) =>
    launchIn(withTerminal(context, terminal), argv, { input: terminal ? "terminal" : "pipe", isVisit: true });
  const copy = (script: string, ...args: string[]) =>
    launch(["/bin/sh", "-c", `${LOCATE}\n${script}`, "cp", given("path"), ...args]);
  switch (kind) {
    case "exec":
      return launch(commandOf({ command: given("command") }, context));
    case "shell":
      return launch(LOGIN_SHELL);
    case "download":
      return copy(DOWNLOAD);
    case "upload": {
      const { name, isFolder } = given("source");
      return copy(UPLOAD, name, isFolder ? "folder" : "file");
    }
    case "sshKey":
      return launchKeyPrinter(context, sshDir);
    case "ssh":
      return launchSshd(context, sshDir, given("publicKey"));
  }
}

export function withTerminal(context: LaunchContext, terminal: Terminal | undefined): LaunchContext {
  return terminal ? { ...context, env: { ...context.env, TERM: terminal.type } } : context;
}
