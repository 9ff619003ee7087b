// Wraps a command in whichever container runtime the machine has.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { needsApptainer } from "../../src/protocol/job-spec.ts";
import type { Card } from "../../src/protocol/worker.ts";
import { findProgram } from "../process/programs.ts";
import type { Launch } from "../process/supervisor.ts";

/** Apptainer first: it needs no daemon, and its processes stay the job's descendants. */
const RUNTIMES = ["apptainer", "docker", "podman"] as const;

export interface Runtime {
  name: (typeof RUNTIMES)[number];
  file: string;
}

export async function findRuntime(isApptainerOnly: boolean): Promise<Runtime | undefined> {
  for (const name of isApptainerOnly ? RUNTIMES.slice(0, 1) : RUNTIMES) {
    const file = findProgram(name);
    // Docker's command is often there when its daemon is down, or is not ours to use. `version` fails then.
    if (
      file &&
      (name !== "docker" ||
        (await promisify(execFile)(file, ["version"], { timeout: 2000 }).then(Boolean, () => false)))
    )
      return { name, file };
  }
  return undefined;
}

export interface Containment {
  image: string;
  /** Unique to this attempt on this machine. */
  run: string;
  checkpointDir: string;
  /** Where Apptainer keeps the container's /tmp. */
  scratchDir: string;
  cards: Pick<Card, "id" | "backend">[];
  memoryMiB: number | undefined;
  uid: number;
  gid: number;
}

/** Values go by the runtime's environment and never by its arguments, which anybody on the machine can read. */
export function contain(runtime: Runtime, launch: Launch, containment: Containment): Launch {
  const mounts = [launch.workDir, containment.checkpointDir];
  const unmountable = mounts.find((dir) => /[:,]/.test(dir));
  if (unmountable)
    throw new Error(`${unmountable} cannot be mounted in a container, because its path has a colon or a comma`);
  return runtime.name === "apptainer"
    ? inApptainer(runtime, launch, containment, mounts)
    : inEngine(runtime, launch, containment, mounts);
}

function inApptainer(
  { file }: Runtime,
  launch: Launch,
  { image, run, scratchDir, cards }: Containment,
  mounts: string[],
): Launch {
  const hasBackend = (backend: string) => cards.some((card) => card.backend === backend);
  const argv = [
    ...[file, "exec", "--cleanenv", "--no-eval", "--contain", "--workdir", scratchDir, "--pwd", launch.workDir],
    ...mounts.flatMap((dir) => ["--bind", dir]),
    ...(hasBackend("nvidia") ? ["--nv"] : []),
    ...(hasBackend("amd") ? ["--rocm"] : []),
    needsApptainer(image) || image.startsWith("docker://") ? image : `docker://${image}`,
    ...launch.argv,
  ];
  const env = Object.fromEntries(Object.entries(launch.env).map(([name, value]) => [`APPTAINERENV_${name}`, value]));
  return { ...launch, argv, env: { ...env, LABQ_RUN: run } };
}

function inEngine({ name, file }: Runtime, launch: Launch, containment: Containment, mounts: string[]): Launch {
  const { image, run, cards, memoryMiB, uid, gid } = containment;
  const nvidia = cards.filter(({ backend }) => backend === "nvidia").map(({ id }) => id);
  // Docker reads the option as CSV, hence the inner quotes. Podman names devices by the Container Device Interface.
  const nvidiaFlags =
    name === "docker"
      ? ["--gpus", `"device=${nvidia.join(",")}"`]
      : nvidia.flatMap((id) => ["--device", `nvidia.com/gpu=${id}`]);
  const env = {
    ...launch.env,
    // The container has only its own cards, numbered afresh.
    CUDA_VISIBLE_DEVICES: nvidia.map((_, index) => index).join(","),
    // CUDA images ask for every card through this variable, and get them where NVIDIA's is the default runtime.
    ...(nvidia.length === 0 && { NVIDIA_VISIBLE_DEVICES: "void" }),
  };
  const [program = "", ...args] = launch.argv;
  const argv = [
    ...[
      file,
      "run",
      "--rm",
      "--init",
      "--name",
      `labq-${run}`,
      "--network",
      "host",
      "--ipc",
      "host",
      "--workdir",
      launch.workDir,
    ],
    ...(name === "podman" && uid !== 0 ? ["--userns", "keep-id"] : ["--user", `${uid}:${gid}`]),
    ...(memoryMiB === undefined ? [] : ["--memory", `${memoryMiB}m`]),
    ...mounts.flatMap((dir) => ["--volume", `${dir}:${dir}`]),
    ...(nvidia.length > 0 ? nvidiaFlags : []),
    ...(cards.some(({ backend }) => backend === "amd")
      ? ["--device", "/dev/kfd", "--device", "/dev/dri", "--group-add", "video"]
      : []),
    ...Object.keys(env).flatMap((variable) => ["--env", variable]),
    ...["--entrypoint", program, image.replace(/^docker:\/\//, ""), ...args],
  ];
  return {
    ...launch,
    argv,
    env,
    sweep: [
      ...(launch.dropPrivileges ?? []),
      file,
      "rm",
      "--force",
      ...(name === "podman" ? ["--ignore"] : []),
      `labq-${run}`,
    ],
  };
}
