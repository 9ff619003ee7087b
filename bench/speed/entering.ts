// Entering a job, beside OpenSSH. Both ends are on this machine, so this measures work and not a network.
import { execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { LABQ_BIN } from "../../scripts/build.ts";
import { sleep } from "../../src/client/backoff.ts";
import { formatCommand } from "../../src/protocol/format.ts";
import { MIB } from "../../src/protocol/limits.ts";
import type { Figure, Scale } from "./figure.ts";
import { Labq, SECRETS } from "./labq.ts";
import { startOpenSsh } from "./openssh.ts";
import { peakMiBOf, runForPeakMiB } from "./peak-memory.ts";
import { alternate, median, timeMs, until } from "./sampling.ts";
import { Workbench } from "./workbench.ts";

/** Between keys, as a fast typist's. */
const KEY_GAP_MS = 60;
const MEMORY_TARGET: Figure["target"] = ["at most", 150];

export async function measureEntering(scale: Scale): Promise<Figure[]> {
  await using bench = new Workbench();
  const labq = await Labq.start(bench);
  const { pid: agentPid = 0 } = await labq.addAgent(1);
  const { host, options } = await startOpenSsh(bench);
  const [near, far] = [bench.newFolder(), bench.newFolder()];
  const { id } = await labq.admin.submit({ command: ["sleep", "3600"], workdir: far });
  bench.closeWith(async () => {
    await labq.admin.call("cancelJob", { params: { id } });
    await until(async () => (await labq.count("running")) === 0);
  });
  await until(async () => (await labq.count("running")) === 1);
  const env = { ...process.env, LABQ_URL: labq.admin.url, LABQ_TOKEN: SECRETS.LABQ_ADMIN_TOKEN };
  const [exec, ssh] = [
    [process.execPath, LABQ_BIN, "exec", `${id}`],
    ["ssh", ...options, host],
  ];

  const [execs, logins] = await alternate(
    { warmUp: 2, rounds: scale(21) },
    () => timeMs(() => run([...exec, "--", "true"], env)),
    () => timeMs(() => run([...ssh, "true"], env)),
  );
  const typists = [
    await startTypist(bench, [...exec, "-t", "--"], env),
    await startTypist(bench, [...ssh, "-t"], env),
  ] as const;
  const [echoes, sshEchoes] = await alternate({ warmUp: 5, rounds: scale(100) }, ...typists);

  const mebibytes = scale(1024);
  const [source, copy] = [path.join(near, "source"), path.join(near, "copy")];
  const piece = randomBytes(MIB);
  for (let count = 0; count < mebibytes; count++) fs.appendFileSync(source, piece);
  let cliPeakMiB = 0;
  const rateOf = async (target: string, work: () => Promise<unknown>) => {
    fs.rmSync(target, { force: true });
    execFileSync("sync");
    return (1000 * mebibytes) / (await timeMs(work));
  };
  const compare = async (direction: string, from: string, to: string, isUpload: boolean): Promise<Figure> => {
    const pathsAt = (place: string | number) => (isUpload ? [from, `${place}:${to}`] : [`${place}:${from}`, to]);
    const [ours, theirs] = await alternate(
      { warmUp: 0, rounds: 3 },
      () =>
        rateOf(to, async () => (cliPeakMiB = Math.max(cliPeakMiB, await runForPeakMiB(["cp", ...pathsAt(id)], env)))),
      () => rateOf(to, () => run(["scp", ...options, ...pathsAt(host)], env)),
    );
    const peer = { name: "scp", value: median(theirs) };
    return {
      what: `cp of 1 GB ${direction} a job`,
      unit: "MB/s",
      value: median(ours),
      peer,
      target: ["at least", 1 / 3],
    };
  };
  return [
    {
      what: "exec true",
      unit: "ms",
      value: median(execs),
      peer: { name: "ssh true", value: median(logins) },
      target: ["at most", 1.5],
    },
    { what: "A keystroke's echo, median", unit: "ms", value: median(echoes), target: ["at most", 10] },
    { what: "The same over ssh", unit: "ms", value: median(sshEchoes) },
    await compare("into", source, path.join(far, "copy"), true),
    await compare("out of", path.join(far, "copy"), copy, false),
    { what: "cp: the CLI's peak memory", unit: "MB", value: cliPeakMiB, target: MEMORY_TARGET },
    { what: "cp: the agent's peak memory", unit: "MB", value: peakMiBOf(agentPid), target: MEMORY_TARGET },
  ];
}

async function run([file = "", ...args]: string[], env: NodeJS.ProcessEnv): Promise<void> {
  const [code] = await once(spawn(file, args, { env, stdio: "ignore" }), "exit");
  if (code !== 0) throw new Error(`${formatCommand([file, ...args])} exited with ${code}`);
}

/** Runs the client on a terminal. The result types a key, and gives the time until the far terminal's echo is back. */
async function startTypist(bench: Workbench, client: string[], env: NodeJS.ProcessEnv): Promise<() => Promise<number>> {
  const terminal = spawn("script", ["-qec", `exec ${formatCommand([...client, "sh"])}`, "/dev/null"], { env });
  const exited = once(terminal, "exit");
  bench.closeWith(() => terminal.stdin.write("\x15exit\n") && exited);
  let shown = "";
  terminal.stdout.on("data", (bytes) => (shown += bytes));
  terminal.stdin.write("echo sum-$((1 + 2))\n");
  await until(() => shown.includes("sum-3"));
  return async () => {
    await sleep(KEY_GAP_MS);
    return timeMs(async () => terminal.stdin.write("x") && once(terminal.stdout, "data"));
  };
}
