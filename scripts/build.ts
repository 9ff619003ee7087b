import fs from "node:fs";
import path from "node:path";
import { build as bundle } from "esbuild";
import { buildOpenApiDocument } from "../src/routes/openapi.ts";
import { bundleCli } from "./bundle-cli.ts";
import { writeTarball, writeWheel } from "./installers.ts";

const ROOT = path.join(import.meta.dirname, "..");
/** The Worker's static assets. */
export const PUBLIC_DIR = path.join(ROOT, "dist", "public");
export const LABQ_BIN = path.join(ROOT, "bin", "labq.js");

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
    entryPoints: { "no-eval": "web/no-eval.ts", dashboard: "web/main.tsx" },
    splitting: true,
    chunkNames: "chunks/[name]-[hash]",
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
  const cliFiles = await bundleCli(COMMON);
  fs.mkdirSync(path.join(PUBLIC_DIR, "install"), { recursive: true });
  writeWheel(ROOT, PUBLIC_DIR);
  await writeTarball(ROOT, PUBLIC_DIR, cliFiles);
}

if (import.meta.main) await build();
