// Wraps a command in the job's container.

import fs from "node:fs";
import { readIfExists } from "../../src/node/files.ts";
import { needsApptainer } from "../../src/protocol/job-spec.ts";
import type { Card } from "../../src/protocol/worker.ts";
import type { Runtime } from "../machine/container-runtime.ts";
import type { Launch } from "../process/job-script.ts";
import { assignments, words } from "../process/shell-text.ts";
import type { Variables } from "./environment.ts";

export interface Container {
  runtime: Runtime;
  image: string;
  /** Unique to this attempt on this machine. */
  name: string;
  /** Folders and files that have the same path inside. */
  mounts: string[];
  readOnlyMounts?: string[];
  /** Where Apptainer keeps the container's /tmp. */
  scratchDir: string;
  cards: Pick<Card, "id" | "backend">[];
  usesCdi: boolean;
  memoryMiB: number | undefined;
  uid: number;
  gid: number;
}

/**
 * `launch.env` is added to the image's variables, and `runtimeEnv` is for the runtime's own command.
 * Values reach the runtime in its environment and never in its arguments, which anybody on the machine can read.
 */
export function contain(container: Container, launch: Launch, runtimeEnv: Variables, isVisit = false): Launch {
  const unmountable = container.mounts.find((dir) => /[:,]/.test(dir));
  if (unmountable)
    throw new Error(`${unmountable} cannot be mounted in a container, because its path has a colon or a comma`);
  const viaEngine = isVisit ? intoEngine : inEngine;
  const contained = (container.runtime.name === "apptainer" ? inApptainer : viaEngine)(container, launch, runtimeEnv);
  return { ...contained, env: { ...runtimeEnv, ...contained.env } };
}

/** The image's name as this runtime wants it. */
export function referenceOf({ name }: Runtime, image: string): string {
  if (name === "apptainer") return needsApptainer(image) || image.startsWith("docker://") ? image : `docker://${image}`;
  const reference = image.replace(/^docker:\/\//, "");
  // Docker takes a bare name to be Docker Hub's. Podman refuses one, or wants a terminal to ask on.
  return name === "podman" && !/^(localhost|[^/]*[.:][^/]*)\//.test(reference) ? `docker.io/${reference}` : reference;
}

/** Apptainer has no way into a running container. So a visit gets a second one, with the same image, mounts and /tmp. */
function inApptainer(
  { runtime, image, mounts, readOnlyMounts = [], scratchDir, cards }: Container,
  launch: Launch,
): Launch {
  const hasBackend = (backend: string) => cards.some((card) => card.backend === backend);
  const argv = [
    ...[runtime.file, "exec", "--cleanenv", "--no-eval", "--contain", "--workdir", scratchDir, "--pwd", launch.workDir],
    ...mounts.flatMap((dir) => ["--bind", dir]),
    ...readOnlyMounts.flatMap((dir) => ["--bind", `${dir}:${dir}:ro`]),
    ...(hasBackend("nvidia") ? ["--nv"] : []),
    ...(hasBackend("amd") ? ["--rocm"] : []),
    referenceOf(runtime, image),
    ...launch.argv,
  ];
  const env = Object.fromEntries(Object.entries(launch.env).map(([name, value]) => [`APPTAINERENV_${name}`, value]));
  return { ...launch, argv, env: { ...env, LABQ_RUN: launch.env.LABQ_RUN ?? "" } };
}

function inEngine(container: Container, launch: Launch, runtimeEnv: Variables): Launch {
  const { runtime, image, name, mounts, readOnlyMounts = [], cards, usesCdi, memoryMiB, uid, gid } = container;
  const isPodman = runtime.name === "podman";
  const isRootless = isPodman && uid !== 0;
  const nvidia = cards.filter(({ backend }) => backend === "nvidia").map(({ id }) => id);
  const env = {
    ...launch.env,
    // The container has only its own cards, numbered afresh.
    CUDA_VISIBLE_DEVICES: nvidia.map((_, index) => index).join(","),
    // CUDA images ask for every card through this variable, and get them where NVIDIA's is the default runtime.
    ...((nvidia.length === 0 || usesCdi) && { NVIDIA_VISIBLE_DEVICES: "void" }),
  };
  const [program = "", ...args] = launch.argv;
  const argv = [
    ...[runtime.file, "run", "--init", "--name", name, ...inputFlags(launch)],
    ...["--network", "host", "--ipc", "host", "--workdir", launch.workDir],
    // Under SELinux a labelled container can open neither the job's folders nor the cards.
    ...(isPodman ? ["--security-opt", "label=disable"] : []),
    ...(!isPodman && uid !== 0 ? missingAccountFlags(env) : []),
    ...(isRootless ? ["--userns", "keep-id"] : ["--user", `${uid}:${gid}`]),
    // The second is memory and swap together, and would otherwise be twice the first.
    ...(memoryMiB === undefined ? [] : ["--memory", `${memoryMiB}m`, "--memory-swap", `${memoryMiB}m`]),
    ...rdmaFlags(),
    ...mounts.flatMap((dir) => ["--volume", `${dir}:${dir}`]),
    ...readOnlyMounts.flatMap((dir) => ["--volume", `${dir}:${dir}:ro`]),
    ...(nvidia.length > 0 ? nvidiaFlags(nvidia, usesCdi) : []),
    ...(cards.some(({ backend }) => backend === "amd") ? amdFlags(isRootless) : []),
    ...Object.keys(env).flatMap((variable) => ["--env", variable]),
    ...["--entrypoint", program, referenceOf(runtime, image), ...args],
  ];
  const engine = words([...(launch.dropPrivileges ?? []), runtime.file]);
  // Not `--rm`, because only the engine's record tells its own failure, or a kill for memory, from the job's exit.
  const removeContainer = `export ${assignments(runtimeEnv)}
for _ in 1 2 3 4 5 6; do
  ${engine} container inspect --format '{{json .State}}' ${name}
  ${engine} rm --force ${isPodman ? "--ignore " : ""}${name} && echo removed && break
  sleep 5
done`;
  return { ...launch, argv, env, removeContainer };
}

/** The container has the job's user and variables already. */
function intoEngine({ runtime, name }: Container, launch: Launch): Launch {
  const { LABQ_RUN = "", TERM } = launch.env;
  const flags = ["--env", "LABQ_RUN", ...inputFlags(launch)];
  const argv = [runtime.file, "exec", "--workdir", launch.workDir, ...flags, name, ...launch.argv];
  return { ...launch, argv, env: { LABQ_RUN, ...(TERM && { TERM }) } };
}

function inputFlags({ input, files }: Launch): string[] {
  // The default keys for detaching begin with Ctrl-P, which shells and editors need.
  const ofTerminal = ["--tty", "--env", "TERM", "--detach-keys", "ctrl-^,ctrl-^,ctrl-^"];
  return input || files?.stdin ? ["--interactive", ...(input === "terminal" ? ofTerminal : [])] : [];
}

/** Without the devices NCCL quietly falls back to TCP, and with the engine's limit on locked memory it fails. */
function rdmaFlags(): string[] {
  const limit = /^Max locked memory +\S+ +(\S+)/m
    .exec(readIfExists("/proc/self/limits") ?? "")?.[1]
    ?.replace("unlimited", "-1");
  return [
    ...(fs.globSync("/dev/infiniband/*").length > 0 ? ["--device", "/dev/infiniband"] : []),
    ...(limit ? ["--ulimit", `memlock=${limit}:${limit}`] : []),
  ];
}

function nvidiaFlags(cardIds: string[], usesCdi: boolean): string[] {
  // Docker reads `--gpus` as CSV, hence the inner quotes.
  return usesCdi
    ? cardIds.flatMap((id) => ["--device", `nvidia.com/gpu=${id}`])
    : ["--gpus", `"device=${cardIds.join(",")}"`];
}

/**
 * Docker adds no account for `--user`. PyTorch then fails for want of a user name, and caches for want of a home.
 * These are in the arguments because Docker's own command needs the real HOME.
 */
function missingAccountFlags(env: Variables): string[] {
  return Object.entries({ USER: "labq", HOME: "/tmp" }).flatMap(([variable, value]) =>
    variable in env ? [] : ["--env", `${variable}=${value}`],
  );
}

/**
 * The devices belong to `render` or `video`, and a group's name would be looked up in the image, so these go by number.
 * Rootless Podman cannot grant a group of the host's, only keep the user's own.
 */
function amdFlags(isRootless: boolean): string[] {
  const files = ["/dev/kfd", ...fs.globSync("/dev/dri/renderD*")];
  const gids = files.map((file) => fs.statSync(file, { throwIfNoEntry: false })?.gid).filter(Boolean);
  const groups = isRootless ? ["keep-groups"] : [...new Set(gids)];
  return ["--device", "/dev/kfd", "--device", "/dev/dri", ...groups.flatMap((group) => ["--group-add", `${group}`])];
}
