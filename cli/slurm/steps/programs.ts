// What each of srun's tasks runs.

import fs from "node:fs";
import { split } from "shlex";
import { SetupError } from "../../../src/node/setup-error.ts";
import { messageOf } from "../../../src/protocol/format.ts";
import { readTextFile } from "../../parsing/text-file.ts";

/**
 * Sets what is known only on the task's node, obeys the prolog $1, and becomes the task. As in Slurm, a program may be
 * in the task's folder, and one that cannot be run exits with the number of the system's error.
 */
const BECOME_TASK = `export SLURM_TASK_PID=$$ SLURM_STEP_GPUS="\${ROCR_VISIBLE_DEVICES:-$CUDA_VISIBLE_DEVICES}"
[ -n "$SLURM_GPUS_ON_NODE" ] || unset SLURM_GPUS_ON_NODE SLURM_STEP_GPUS
if [ -n "$1" ]; then
  labq_said=$("$1" </dev/null) || { echo "$0: error: --task-prolog failed" >&2; exit 1; }
  while IFS= read -r labq_line; do case $labq_line in
    'export '*=*) export "\${labq_line#export }" ;;
    'unset '*) unset "\${labq_line#unset }" ;;
    'print '*) printf '%s\\n' "\${labq_line#print }" ;;
  esac; done <<END
$labq_said
END
fi
labq_file=$2; shift 2
case $labq_file in */*) ;; *) ! command -v -- "$labq_file" >/dev/null || exec "$labq_file" "$@" ;; esac
[ -e "$labq_file" ] || { printf '%s: error: execve(): %s: No such file or directory\\n' "$0" "$labq_file" >&2; exit 2; }
[ -f "$labq_file" ] && [ -x "$labq_file" ] || { printf '%s: error: execve(): %s: Permission denied\\n' "$0" "$labq_file" >&2; exit 13; }
case $labq_file in /* | ./*) exec "$labq_file" "$@" ;; *) exec "./$labq_file" "$@" ;; esac`;

export function commandOfTask(argv: string[], prolog = ""): string[] {
  // Debian's sh would drop exported functions, such as `module`. With -p, bash hands them on and runs no BASH_ENV.
  const needsBash = Object.keys(process.env).some((name) => /\W/.test(name)) && fs.existsSync("/bin/bash");
  return [...(needsBash ? ["/bin/bash", "-p"] : ["/bin/sh"]), "-c", BECOME_TASK, "srun", prolog, ...argv];
}

/** Each task's words, from the file of --multi-prog. A line has task numbers or *, and a command with %t and %o. */
export function readMultiProg([file = "", ...extra]: string[], tasks: number): string[][] {
  const wrong = (why: string) => new SetupError(`Configuration file ${file} invalid, ${why}`);
  const commands = new Map<number, string[]>();
  const all = Array.from({ length: tasks }, (_, id) => id);
  for (const line of readTextFile(file)
    .replace(/\\\r?\n/g, " ")
    .split(/\r?\n/)) {
    if (/^\s*(#|$)/.test(line)) continue;
    let words: string[];
    try {
      words = split(line);
    } catch (error) {
      throw wrong(messageOf(error));
    }
    const [list = "", ...command] = words;
    if (command.length === 0 || !/^(\*|\d+(-\d+)?(,\d+(-\d+)?)*)$/.test(list)) throw wrong(`in the line "${line}"`);
    const ids =
      list === "*"
        ? all.filter((id) => !commands.has(id))
        : list.split(",").flatMap((range) => {
            const [first = 0, last = first] = range.split("-").map(Number);
            return all.slice(first, last + 1);
          });
    for (const [offset, id] of ids.entries()) {
      if (commands.has(id)) throw wrong(`duplicate record for task id ${id}`);
      const expanded = command.map((word) =>
        word.replaceAll("%t", `${id}`).replaceAll("%o", `${list === "*" ? id : offset}`),
      );
      commands.set(id, [...expanded, ...extra]);
    }
  }
  return all.map((id) => {
    const command = commands.get(id);
    if (!command) throw wrong(`no record for task id ${id}`);
    return command;
  });
}
