import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { LABQ_BIN } from "../../scripts/build.ts";
import { eventually } from "./scratch.ts";

export const CAN_MOUNT = process.getuid() === 0 && fs.existsSync("/dev/fuse");

/** An agent in a mount namespace of its own, so that the machine's own mounts are left alone. */
export async function addAgentWithMounts(lab, args = [], { gpus = ["--gpus", "none"], variables } = {}) {
  const flags = ["--name", "cpu", "--state", lab.path("agent"), "--cpus", "8", "--min-free-disk", "0"];
  // By name, because Node looks names up in its thread pool.
  const env = { TMPDIR: lab.dir, LABQ_URL: `http://localhost:${lab.port}`, ...variables };
  const agent = lab.start("unshare", ["--mount", process.execPath, LABQ_BIN, "agent", ...flags, ...gpus, ...args], {
    env,
  });
  await eventually(
    () => agent.stderr,
    () => agent.stderr.includes("is connected"),
  );
  const inNamespace = (argv, ...descriptors) =>
    execFileSync("nsenter", [`--mount=/proc/${agent.pid}/ns/mnt`, ...argv], {
      stdio: ["ignore", "inherit", "inherit", ...descriptors],
    });
  return {
    agent,
    children: () => fs.readFileSync(`/proc/${agent.pid}/task/${agent.pid}/children`, "utf8").match(/\d+/g) ?? [],
    /** Makes a read of the process's environment wait, as it does while the process is stuck with its memory locked. */
    hangEnvironmentOf(pid) {
      execFileSync("mkfifo", [lab.path("fifo")]);
      inNamespace(["mount", "--bind", lab.path("fifo"), `/proc/${pid}/environ`]);
    },
    /** Covers the folder with a FUSE mount that no server reads, so every call on it waits. Returns the cure. */
    hang(name) {
      fs.mkdirSync(lab.path(name), { recursive: true });
      let device = fs.openSync("/dev/fuse", "r+");
      const options = "fd=3,rootmode=40000,user_id=0,group_id=0,allow_other";
      inNamespace(
        ["mount", "--internal-only", "--no-canonicalize", "-t", "fuse", "-o", options, "dead", lab.path(name)],
        device,
      );
      const abort = () => {
        if (device !== undefined) fs.closeSync(device);
        device = undefined;
      };
      lab.closeWith(abort);
      return () => {
        inNamespace(["umount", "--internal-only", "--no-canonicalize", "--lazy", lab.path(name)]);
        abort();
      };
    },
  };
}
