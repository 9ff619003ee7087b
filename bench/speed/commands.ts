// What people wait for: a whole command, beside the start of a bare Node.

import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { promisify } from "node:util";
import { LABQ_BIN } from "../../scripts/build.ts";
import type { Figure, Scale } from "./figure.ts";
import { Labq, SECRETS } from "./labq.ts";
import { alternate, median, timeMs } from "./sampling.ts";
import { Workbench } from "./workbench.ts";

const FILES = 300;
const FOLDERS = 15;
const LISTED_JOBS = 20;

export async function measureCommands(scale: Scale): Promise<Figure[]> {
  await using bench = new Workbench();
  const labq = await Labq.start(bench);
  await labq.addAgent(4);
  const cwd = bench.newFolder();
  const env = {
    ...process.env,
    LABQ_URL: labq.admin.url,
    LABQ_TOKEN: SECRETS.LABQ_ADMIN_TOKEN,
    XDG_CACHE_HOME: bench.newFolder(),
    // Reading these would slow the bare Node too, and so flatter every ratio.
    NODE_EXTRA_CA_CERTS: undefined,
  };
  const run = async (file: string, ...args: string[]) => {
    const running = promisify(execFile)(file, args, { cwd, env });
    running.child.stdin?.end();
    await running;
  };
  const command = (...args: string[]) => run(process.execPath, LABQ_BIN, ...args);

  writeProject(cwd);
  const author = ["-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "commit.gpgsign=false"];
  for (const args of [["init"], ["add", "."], [...author, "commit", "-m", "all"]]) await run("git", ...args);
  const bin = bench.newFolder();
  await command("slurm", "install", bin);
  const sbatch = () => run(path.join(bin, "sbatch"), "--hold", "--wrap", "true");
  for (let count = 0; count < LISTED_JOBS; count++) await sbatch();
  await labq.submitMany(2, () => ({ command: "true", jobSet: "sweep" }));

  const figures: Figure[] = [];
  const measure = async (what: string, work: () => Promise<void>, ratio: number) => {
    const [own, bare] = await alternate(
      { warmUp: 2, rounds: scale(21) },
      () => timeMs(work),
      () => timeMs(() => run(process.execPath, "-e", "0")),
    );
    const peer = { name: "node -e 0", value: median(bare) };
    figures.push({ what: `${what}, median`, unit: "ms", value: median(own), peer, target: ["at most", ratio] });
  };
  await measure(`labq ls of ${LISTED_JOBS} jobs and a set`, () => command("ls"), 2);
  await measure(`squeue of ${LISTED_JOBS} jobs`, () => run(path.join(bin, "squeue")), 2);
  await measure("labq show", () => command("show", "1"), 2);
  await measure(`sacct of ${LISTED_JOBS} jobs`, () => run(path.join(bin, "sacct")), 2);
  await measure("sbatch --wrap true", sbatch, 2);
  await measure(`labq run -- true, with ${FILES} unchanged files`, () => command("run", "--", "true"), 3);
  return figures;
}

function writeProject(dir: string): void {
  fs.writeFileSync(path.join(dir, ".gitignore"), "*.pyc\nout/\n");
  for (let index = 1; index < FILES; index++) {
    const folder = path.join(dir, `package${index % FOLDERS}`);
    fs.mkdirSync(folder, { recursive: true });
    fs.writeFileSync(path.join(folder, `module${index}.py`), randomBytes(2000).toString("hex"));
  }
}
