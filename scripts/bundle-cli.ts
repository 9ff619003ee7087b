// Bundles the command as one script, which bin/run-bundle.js runs. A module in it starts only when it is imported.
import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { type BuildOptions, build as bundle, type Plugin } from "esbuild";
import { deferredImports } from "./deferred-imports.ts";

const OUTFILE = "dist/cli.js";

const textImports: Plugin = {
  name: "text",
  setup: (build) =>
    build.onLoad({ filter: /\.(sh|awk|py)$/ }, ({ path }) => ({ contents: fs.readFileSync(path), loader: "text" })),
};

/** Returns the paths of the files that it wrote. */
export async function bundleCli(common: BuildOptions): Promise<string[]> {
  const { outputFiles } = await bundle({
    ...common,
    write: false,
    entryPoints: ["cli/main.ts"],
    format: "cjs",
    platform: "node",
    target: "node22",
    // A script that is run from cached bytecode cannot import.
    supported: { "dynamic-import": false },
    // ws would search the disk for an addon that labq does not ship.
    define: { "import.meta.dirname": "__dirname", "process.env.WS_NO_BUFFER_UTIL": "true" },
    banner: { js: "(function (require, __dirname) {" },
    footer: { js: "})" },
    // V8 keeps the source in memory. Names stay, for stack traces, and Node prints the line that threw.
    minifyWhitespace: true,
    minifySyntax: true,
    lineLimit: 500,
    legalComments: "eof",
    external: ["miniflare"],
    plugins: [textImports, deferredImports],
  });
  const code = outputFiles.map(({ text }) => text).join("");
  const hash = createHash("sha256").update(code).digest("hex").slice(0, 16);
  const file = path.join(common.absWorkingDir ?? "", OUTFILE);
  // Through a rename, since a labq may be starting from it.
  fs.writeFileSync(`${file}.${process.pid}`, `// ${hash}\n${code}`);
  fs.renameSync(`${file}.${process.pid}`, file);
  return [OUTFILE];
}
