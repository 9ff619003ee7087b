import { LABQ_BIN } from "../../scripts/build.ts";
import { formatCommand } from "../../src/protocol/format.ts";
import { eventually } from "./scratch.ts";

/** A job that runs until `lab.open()`. */
export async function startWaitingJob(lab, spec = {}, client = lab.client) {
  const job = await lab.until(await client.submit({ command: lab.gate(), ...spec }), "running");
  const exec = (script, options) => lab.labq(["exec", `${job.id}`, "--", "sh", "-c", script], options);
  return { ...job, exec };
}

export function shows(program, pattern, stream = "stdout") {
  return eventually(
    () => `${pattern} in: ${program.stdout.slice(-2000)} ${program.stderr}`,
    () => pattern.exec(program[stream]),
  );
}

/** Runs labq on a terminal, whose name is put in the file `tty` and whose settings, before and after, in `stty`. */
export function onTerminal(lab, args, { env, ...options } = {}) {
  const labq = formatCommand([process.execPath, LABQ_BIN, ...args]);
  const note = `stty -g >> ${lab.path("stty")}`;
  const script = `trap : INT; stty rows 30 columns 100; tty > ${lab.path("tty")}; ${note}; ${labq}; code=$?; ${note}; exit $code`;
  return lab.start("script", ["-qec", script, "/dev/null"], {
    ...options,
    typed: true,
    env: { TERM: "xterm", SHELL: "/bin/sh", ...env },
  });
}

export async function pidIn(lab, name) {
  return Number(await eventually(`a pid in ${name}`, () => lab.lines(name)[0]));
}
