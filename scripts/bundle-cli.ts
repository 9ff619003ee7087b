import fs from "node:fs";
import { type BuildOptions, build as bundle, type Plugin } from "esbuild";

const textImports: Plugin = {
  name: "text",
  setup: (build) =>
    build.onLoad({ filter: /\.(sh|awk|py)$/ }, ({ path }) => ({ contents: fs.readFileSync(path), loader: "text" })),
};

/** Returns the paths of the files that it wrote. */
export async function bundleCli(common: BuildOptions): Promise<string[]> {
  const { metafile } = await bundle({
    ...common,
    metafile: true,
    outdir: "dist",
    entryPoints: { cli: "cli/main.ts" },
    platform: "node",
    target: "node22",
    splitting: true,
    // V8 keeps the source in memory. Names stay, for stack traces.
    minifyWhitespace: true,
    minifySyntax: true,
    chunkNames: "chunks/[name]-[hash]",
    external: ["miniflare"],
    plugins: [textImports],
    // The CommonJS packages in the bundle load Node's own modules with `require`.
    banner: {
      js: 'import { createRequire as requireAt } from "node:module"; const require = requireAt(import.meta.url);',
    },
  });
  return Object.keys(metafile.outputs);
}
