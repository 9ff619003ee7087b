import fs from "node:fs";
import { expect } from "vitest";
import { startLab } from "./lab.ts";

/** Two workers of four CPUs and two cards that share the lab's folder, and a person with Slurm's commands on PATH. */
export async function startSlurmLab(context, { tools = "", agentArgs = () => [] } = {}) {
  const lab = await startLab(context);
  const addWorker = (number) =>
    lab.addAgent(`node${number}`, {
      gpus: "nvidia:2x80GB:A100",
      args: ["--cpus", "4", "--memory", "16GB", "--address", `127.0.0.${number}`, ...agentArgs(number)],
    });
  const [ana] = await Promise.all([
    lab.person("ana"),
    lab.run(["slurm", "install", "bin"]),
    addWorker(1),
    addWorker(2),
  ]);
  // Jobs are given this HOME, so it must outlast the command that submits them.
  fs.mkdirSync(lab.path("home"));
  const PATH = [lab.path("bin"), tools && `${tools}/bin`, process.env.PATH].filter(Boolean).join(":");
  const env = { ...ana.env, PATH, HOME: lab.path("home") };
  const attempt = (script) => lab.start("bash", ["-ec", script], { env }).done;
  const shell = async (script) => {
    const { code, stdout, stderr } = await attempt(script);
    expect(code, stdout + stderr).toBe(0);
    return stdout.trim();
  };
  return Object.assign(lab, { ana, attempt, shell });
}
