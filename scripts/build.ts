import fs from "node:fs";
import path from "node:path";
import { build as bundle, type Plugin } from "esbuild";
import { buildOpenApiDocument } from "../src/routes/openapi.ts";
import { writeTarball, writeWheel } from "./installers.ts";

const ROOT = path.join(import.meta.dirname, "..");
/** The Worker's static assets. */
export const PUBLIC_DIR = path.join(ROOT, "dist", "public");
export const LABQ_BIN = path.join(ROOT, "bin", "labq.js");

const textImports: Plugin = {
  name: "text",
  setup: (build) =>
    build.onLoad({ filter: /\.(sh|awk|py)$/ }, ({ path }) => ({ contents: fs.readFileSync(path), loader: "text" })),
};

const COMMON = { absWorkingDir: ROOT, bundle: true, format: "esm", logLevel: "warning" } as const;

export async function bundleWorker(entry: string, outfile: string): Promise<void> {
  await bundle({
    ...COMMON,
    entryPoints: [entry],
    outfile,
    target: "es2024",
    conditions: ["workerd"],
    external: ["cloudflare:*"],
  });
}

async function bundleDashboard(): Promise<void> {
  await bundle({
    ...COMMON,
    entryPoints: { dashboard: "web/main.tsx" },
    outdir: PUBLIC_DIR,
    target: ["chrome123", "firefox120", "safari17.5"],
    minify: true,
  });
  fs.cpSync(path.join(ROOT, "web", "public"), PUBLIC_DIR, { recursive: true });
}

/** Files in dist/ are replaced and never removed, since a labq may be running from them. */
export async function build(): Promise<void> {
  await bundleWorker("src/worker.ts", "dist/worker.js");
  await bundleDashboard();
  fs.writeFileSync(path.join(PUBLIC_DIR, "openapi.json"), JSON.stringify(buildOpenApiDocument()));
  const { metafile } = await bundle({
    ...COMMON,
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
  fs.mkdirSync(path.join(PUBLIC_DIR, "install"), { recursive: true });
  writeWheel(ROOT, PUBLIC_DIR);
  await writeTarball(ROOT, PUBLIC_DIR, Object.keys(metafile.outputs));
}

if (import.meta.main) await build();
