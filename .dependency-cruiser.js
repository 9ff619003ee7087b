// Which folder may import which. `npm run lint` holds these rules, for dynamic and type-only imports too.

/** What each top folder may import, besides itself and packages. */
const MAY_IMPORT = {
  "src/protocol": [],
  "src/scheduling": ["src/protocol"],
  "src/workerd": ["src/protocol"],
  "src/durable": ["src/workerd", "src/scheduling", "src/protocol"],
  "src/routes": ["src/durable", "src/workerd", "src/protocol"],
  "src/client": ["src/protocol"],
  "src/node": ["src/client", "src/protocol"],
  agent: ["src/node", "src/client", "src/protocol"],
  cli: ["agent", "src/node", "src/client", "src/protocol"],
  web: ["src/client", "src/protocol"],
};

/** Inside these folders, a room may import only the rooms listed after it. */
const LAYERS = {
  "src/scheduling": "explain pass sharing state.ts placement limits lifecycle model",
  "src/durable": "objects engine operations restore access workers jobs trees expiry views state storage host.ts",
};

const anyOf = (paths) => `^(${paths.join("|")})(/|$)`;
const rule = (name, from, to) => ({ name, severity: "error", from, to });

export default {
  forbidden: [
    rule("no-circles", {}, { circular: true }),
    ...Object.entries(MAY_IMPORT).map(([folder, allowed]) =>
      rule(
        `${folder}-imports`,
        { path: anyOf([folder]) },
        { dependencyTypes: ["local"], pathNot: anyOf([folder, ...allowed, "package.json"]) },
      ),
    ),
    ...Object.entries(LAYERS).flatMap(([folder, names]) => {
      const rooms = names.split(" ").map((name) => `${folder}/${name}`);
      return rooms
        .slice(1)
        .map((room, index) =>
          rule(`${room}-layer`, { path: anyOf([room]) }, { path: anyOf(rooms.slice(0, index + 1)) }),
        );
    }),
    rule(
      "routes-take-only-types-from-durable",
      { path: "^src/routes/" },
      { path: "^src/durable/", dependencyTypesNot: ["type-only"] },
    ),
    rule("scheduling-uses-no-package", { path: "^src/scheduling/" }, { dependencyTypesNot: ["local"] }),
    rule(
      "cli-imports-the-agent-only-to-run-or-install-one",
      { path: "^cli/", pathNot: anyOf(["cli/machine", "cli/commands/deployment", "cli/loadtest/simulated-worker.ts"]) },
      { path: "^agent/" },
    ),
  ],
  options: { tsPreCompilationDeps: true, doNotFollow: { path: "node_modules" } },
};
