// Makes some imports of the command's bundle act as `import defer` will: the module starts when an export is first used.
// Building schemas and loading libraries would otherwise take most of a short command's time.
import { isDeepStrictEqual } from "node:util";
import type { Plugin } from "esbuild";

/** Import these by their exports' names. */
const LIBRARIES = /^(node:(child_process|crypto|readline|tls|zlib|stream\/\w+)|ws|yaml)$/;
/** Their exports that are plain data are written into the bundle, and so start nothing. */
const OWN_MODULES = /\/(protocol\/.+|archive|routes|width)\.ts$/;

export const deferredImports: Plugin = {
  name: "deferred",
  setup(build) {
    build.onResolve({ filter: /./ }, async ({ path, importer, resolveDir, kind }) => {
      if (kind !== "import-statement" || importer.includes("/src/protocol/")) return undefined;
      if (LIBRARIES.test(path)) return { path, namespace: "deferred" };
      if (importer.includes("/node_modules/") || !OWN_MODULES.test(path)) return undefined;
      return { path: (await build.resolve(path, { resolveDir, kind: "require-call" })).path, namespace: "deferred" };
    });
    build.onLoad({ filter: /./, namespace: "deferred" }, async ({ path }) => {
      const entries = Object.entries(await import(path)).map(([name, value]) =>
        !LIBRARIES.test(path) && isPlainData(value)
          ? `${name}: ${JSON.stringify(value)}`
          : `get ${JSON.stringify(name)}() { return load()[${JSON.stringify(name)}]; }`,
      );
      return {
        contents: `let real; const load = () => (real ??= require(${JSON.stringify(path)})); module.exports = { ${entries} };`,
        resolveDir: import.meta.dirname,
      };
    });
  },
};

function isPlainData(value: unknown): boolean {
  try {
    return isDeepStrictEqual(JSON.parse(JSON.stringify(value)), value);
  } catch {
    return false;
  }
}
