import path from "node:path";
import { DEPS_TOOLS, type DepsTool } from "../../src/protocol/deps.ts";
import { lookUp } from "../paths/lookup.ts";
import type { CommonUser } from "./account.ts";
import { USUAL_ROOTS } from "./conda.ts";

/** Where the tools' installers put them, in a home. A service's PATH has none of these. */
const USUAL_FOLDERS = [".local", ".cargo", ".pixi", ...USUAL_ROOTS].map((root) => path.join(root, "bin"));

/** The program that builds environments for this user. It passes over a dead mount. */
export async function findDepsTool(tool: DepsTool, { account, home }: CommonUser): Promise<string | undefined> {
  const { PATH = "", MAMBA_EXE, CONDA_EXE } = process.env;
  const folders = [
    ...PATH.split(":"),
    ...[MAMBA_EXE, CONDA_EXE].flatMap((file) => (file ? path.dirname(file) : [])),
    ...(home ? USUAL_FOLDERS.map((folder) => path.join(home, folder)) : []),
    "/opt/conda/bin",
  ];
  for (const program of DEPS_TOOLS[tool])
    for (const file of folders.map((folder) => path.resolve("/", folder, program)))
      if ((await lookUp(file, account).catch(() => undefined))?.kind === "program") return file;
  return undefined;
}
