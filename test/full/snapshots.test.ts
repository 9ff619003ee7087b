import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import * as fc from "fast-check";
import tar from "tar-stream";
import { expect, onTestFinished, test, vi } from "vitest";
import { archiveMembersOf, surveyFolder } from "../../cli/snapshot/survey.ts";
import { BadArchive, extractArchive, packArchive } from "../../src/node/archive.ts";
import { startLab } from "../support/lab.ts";
import { scratchFor } from "../support/scratch.ts";

const pathsIn = (dir, included) =>
  surveyFolder(dir, included)
    .members.map(({ path }) => path)
    .sort();

/** Runs Git in a folder of the scratch folder, which also stands in for the user's home. */
function gitIn(scratch) {
  vi.stubEnv("HOME", scratch.path("home"));
  vi.stubEnv("XDG_CONFIG_HOME", "");
  onTestFinished(() => void vi.unstubAllEnvs());
  const settings = ["user.name=test", "user.email=test@example.invalid", "protocol.file.allow=always"];
  return (dir, ...args) =>
    execFileSync("git", [...settings.flatMap((each) => ["-c", each]), ...args], {
      cwd: scratch.path(dir),
      encoding: "utf8",
      stdio: "pipe",
    });
}

test("the hidden files of the home folder are left out, since keys and logins are among them", (context) => {
  const scratch = scratchFor(context);
  gitIn(scratch);
  for (const file of [".top", "home/.ssh/key", "home/.netrc", "home/project/.python-version"]) scratch.write(file);
  expect(pathsIn(scratch.dir)).toEqual([".top", "home/project/.python-version"]);
  expect(pathsIn(scratch.path("home"), [".netrc"])).toEqual([".netrc", "project/.python-version"]);
});

test("in a repository a snapshot has what Git lists, whatever the patterns and the tracked files", async (context) => {
  const scratch = scratchFor(context);
  const git = gitIn(scratch);
  const name = fc.constantFrom("a", "b", "A", "ab", "a.py", ".h", "a b", "é", "#a", "!a", "[a]", "*", "-", "]", "1");
  const glob = fc.constantFrom(
    ...["a", "b", "A", "a b", "é", ".*", "*", "**", "?", "??", "a*", "*.*", "**b", "[ab]", "[!a]", "[^a]*", "[a-b]*"],
    ...["[b-a]", "[]]", "[a-]", "[a", "[[:upper:]]", "[[:digit:][:punct:]]", "\\#a", "\\!a", "\\[a]", "\\*"],
  );
  const rule = fc
    .tuple(
      fc.constantFrom("", "", "!", "/"),
      fc.array(glob, { minLength: 1, maxLength: 2 }),
      fc.constantFrom("", "", "/", " "),
    )
    .map(([start, globs, end]) => start + globs.join("/") + end);
  const file = fc.record({
    folder: fc.constantFrom("", "d/", "d/e/", "d/1/"),
    name,
    isTracked: fc.nat(5).map((n) => n === 0),
  });
  const ruleFiles = ["home/.config/git/ignore", "repo/.git/info/exclude", "repo/.gitignore", "repo/d/.gitignore"];
  const property = fc.property(
    fc.array(file, { minLength: 25, maxLength: 25 }),
    fc.tuple(...ruleFiles.map(() => fc.array(rule, { maxLength: 3 }))),
    (given, rules) => {
      const files = given.filter(({ folder, name }) => folder + name !== "d/1");
      fs.rmSync(scratch.path("repo"), { recursive: true, force: true });
      for (const { folder, name } of files) scratch.write(`repo/${folder}${name}`);
      git("repo", "init", "--template=");
      for (const [index, name] of ruleFiles.entries()) scratch.write(name, rules[index].join("\n"));
      const tracked = files.filter(({ isTracked }) => isTracked).map(({ folder, name }) => folder + name);
      git("repo", "--literal-pathspecs", "add", "-f", "--", ...tracked);
      const listed = git("repo", "ls-files", "-coz", "--exclude-standard").split("\0").slice(0, -1);
      expect(pathsIn(scratch.path("repo"))).toEqual(listed.sort());
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 50 });
});

test("submodules, worktrees, subfolders and ignored folders, with labq's own rules on top", (context) => {
  const scratch = scratchFor(context);
  const git = gitIn(scratch);
  const commit = (dir, ...names) => {
    for (const name of names) scratch.write(`${dir}/${name}`);
    for (const args of [["init"], ["add", "-f", "."], ["commit", "-m", "first"]]) git(dir, ...args);
  };
  scratch.write("dotfiles/ignore", "*.key\n");
  scratch.write("home/.gitconfig", "[core]\nexcludesFile = ~/ignore\n");
  fs.symlinkSync(scratch.path("dotfiles/ignore"), scratch.path("home/ignore"));
  commit("library", "kept.csv", "notes.md");
  scratch.write("repo/.gitignore", ".*\ndata/\nvendor/\nscratch/\n*.csv\n");
  scratch.write("repo/.labqignore", "*.md\n");
  commit("repo", ".env", "notes.md", "pkg/data/loader.py", "deleted.py");
  git("repo", "worktree", "add", "../tree");
  git("repo", "submodule", "add", "-f", scratch.path("library"), "vendor/library");
  commit("repo/clone", "kept.key");
  fs.rmSync(scratch.path("repo/deleted.py"));
  for (const folder of ["tree", "repo/pkg/data", "repo/vendor/library", "repo/clone", "repo/scratch"])
    for (const name of ["new.py", "new.csv", "new.key"]) scratch.write(`${folder}/${name}`);

  const rules = [".gitignore", ".labqignore"];
  expect(pathsIn(scratch.path("repo"))).toEqual([
    ...[".gitignore", ".gitmodules", ".labqignore", "clone/kept.key", "clone/new.csv", "clone/new.py"],
    ...["pkg/data/loader.py", "vendor/library/kept.csv", "vendor/library/new.csv", "vendor/library/new.py"],
  ]);
  expect(pathsIn(scratch.path("tree"))).toEqual([...rules, "deleted.py", "new.py", "pkg/data/loader.py"]);
  expect(pathsIn(scratch.path("repo/pkg"))).toEqual(["data/loader.py"]);
  expect(pathsIn(scratch.path("repo/scratch"))).toEqual(["new.py"]);
  scratch.write("tree/UPPER.KEY");
  git("tree", "config", "core.ignoreCase", "true");
  expect(pathsIn(scratch.path("tree"))).not.toContain("UPPER.KEY");

  // Git's own switch for its tests, since only root can give a folder away.
  vi.stubEnv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1");
  expect(() => pathsIn(scratch.path("repo"))).toThrow(/no code was sent.*dubious ownership/);
  vi.stubEnv("PATH", "");
  expect(pathsIn(scratch.path("repo/pkg"))).toEqual([]);
});

test("an unpacked snapshot has the times, the empty folders, and links to its own files", async (context) => {
  const scratch = scratchFor(context);
  const future = Date.now() / 1000 + 3600;
  const times = { zero: 0, early: 1e9 + 0.25, late: 1e9 + 0.250_005, ahead: future, twin: future, last: future + 0.01 };
  for (const [name, seconds] of Object.entries(times)) fs.utimesSync(scratch.write(`work/${name}`), 0, seconds);
  for (const name of ["logs/old/run.log", "data/set"]) scratch.write(`work/${name}`);
  scratch.write("work/.gitignore", "*.log\ndata/");
  fs.symlinkSync("work", scratch.path("alias"));
  const links = {
    file: "work/early",
    top: "work",
    aliased: "alias/logs/later",
    ignored: "work/data/set",
    beside: "work2",
  };
  fs.mkdirSync(scratch.path("work/links"));
  for (const [link, target] of Object.entries(links))
    fs.symlinkSync(scratch.path(target), scratch.path(`work/links/${link}`));

  const pack = () =>
    packArchive([
      ...archiveMembersOf(surveyFolder(scratch.path("work"))),
      { path: "timeless", read: () => Buffer.of() },
    ]);
  const archive = await pack();
  const startMs = fs.statSync(scratch.write("archive", archive)).mtimeMs;
  fs.mkdirSync(scratch.path("job"));
  await extractArchive(scratch.path("archive"), scratch.path("job"));
  const timeOf = (name) => fs.statSync(scratch.path(`job/${name}`)).mtimeMs;
  expect([timeOf("zero"), timeOf("early"), timeOf("twin")]).toEqual([1000, 1e12 + 250, timeOf("ahead")]);
  scratch.write("job/product");
  const rising = ["early", "late", "ahead", "last", "product"].map(timeOf);
  expect([...new Set(rising)].sort((a, b) => a - b)).toEqual(rising);
  expect(timeOf("timeless")).toBeGreaterThanOrEqual(startMs);
  expect([fs.readdirSync(scratch.path("job/logs/old")), fs.existsSync(scratch.path("job/data"))]).toEqual([[], false]);
  expect(Object.keys(links).map((link) => fs.readlinkSync(scratch.path(`job/links/${link}`)))).toEqual([
    ...["../early", "..", "../logs/later"],
    ...[scratch.path(links.ignored), scratch.path(links.beside)],
  ]);
  scratch.write("work/logs/old/another.log");
  expect(await pack()).toEqual(archive);
});

test("a stale product stays stale though it is an output, and a key ignores times but not contents", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("cpu");
  fs.utimesSync(lab.write("work/product", "old"), 0, 1e9);
  fs.utimesSync(lab.write("work/source", "new"), 0, 1e9 + 0.5);
  const script = "find source -newer product -exec cp source product ';'";
  const submit = () =>
    lab.labq(["submit", "--code", "work", "--key", "k", "--output", "*", "--", "sh", "-c", script]).done;
  const { stdout: id } = await submit();
  await lab.run(["get", id.trim(), "--to", "got"]);
  expect([fs.readdirSync(lab.path("got")), fs.readFileSync(lab.path("got/product"), "utf8")]).toEqual([
    ["product"],
    "new",
  ]);
  lab.write("work/source", "new");
  expect((await submit()).stdout).toBe(id);
  lab.write("work/source", "newer");
  expect((await submit()).stderr).toContain("this key and another spec");
});

test("outside a repository a snapshot has what git would have, for any nest of rules, saved on any system", async (context) => {
  const scratch = scratchFor(context);
  const rule = fc
    .tuple(
      fc.constantFrom("", "", "!"),
      fc.constantFrom("a", "b/", "/a", "*.x", "a/b", "**/b", "a/*", "*", "*/", "B", "a/**/f.x", "f*"),
    )
    .map((parts) => parts.join(""));
  const folders = ["", "a/", "b/", "a/b/", "b/a/", "a/b/a/"];
  const property = fc.property(
    fc.array(fc.array(rule, { maxLength: 3 }), { minLength: 4, maxLength: 4 }),
    fc.boolean(),
    (ruleFiles, isWindows) => {
      fs.rmSync(scratch.path("repo"), { recursive: true, force: true });
      for (const folder of folders) for (const name of ["f.x", "g"]) scratch.write(`repo/${folder}${name}`);
      for (const [index, rules] of ruleFiles.entries())
        scratch.write(
          `repo/${folders[index]}.gitignore`,
          isWindows ? `\ufeff${rules.join("\r\n")}\r\n` : rules.join("\n"),
        );
      const outsideRepository = pathsIn(scratch.path("repo"));
      const git = (...args) =>
        execFileSync("git", ["-c", "core.excludesFile=/dev/null", ...args], {
          cwd: scratch.path("repo"),
          encoding: "utf8",
          stdio: "pipe",
        });
      git("init");
      expect(outsideRepository).toEqual(
        git("ls-files", "-co", "--exclude-standard").split("\n").filter(Boolean).sort(),
      );
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 150 });
});

test("what is always left out, what .labqignore changes, and what is forced in", (context) => {
  const scratch = scratchFor(context);
  const names = [
    "train.py",
    ".env",
    ".env.local",
    ".env.example",
    "env/pyvenv.cfg",
    "data/big",
    "data/small",
    "notes.md",
    "config.local",
    "x.log",
  ];
  for (const name of names) scratch.write(`repo/project/${name}`);
  scratch.write("repo/.git/info/exclude", "*.log");
  scratch.write("repo/.gitignore", "project/\ndata/\n*.local");
  scratch.write("repo/project/.labqignore", "*.md\r!config.local\r.labqignore");
  const dir = scratch.path("repo/project");
  for (const [link, target] of [
    ["inside", "train.py"],
    ["outside", "../.gitignore"],
    ["absolute", "/etc"],
  ])
    fs.symlinkSync(target, `${dir}/${link}`);
  expect(pathsIn(dir)).toEqual([".env.example", "absolute", "config.local", "inside", "train.py"]);
  expect(surveyFolder(dir).leftOut).toEqual(expect.arrayContaining(["data/", "env/", "outside", ".env"]));
  expect(pathsIn(dir, ["data/small", ".env"])).toEqual([
    ".env",
    ".env.example",
    "absolute",
    "config.local",
    "data/small",
    "inside",
    "train.py",
  ]);
  for (const bad of ["../.gitignore", "absolute/passwd", "missing"])
    expect(() => pathsIn(dir, [bad])).toThrow("--include");
});

test("a folder that is too large is refused with its largest parts", (context) => {
  const scratch = scratchFor(context);
  for (const [name, megabytes] of [
    ["data/a", 60],
    ["data/b", 20],
    ["weights.pt", 11],
  ])
    fs.truncateSync(scratch.write(name), megabytes * 2 ** 20);
  expect(() => surveyFolder(scratch.dir)).toThrow(
    "The largest are data/ (80 MB, 2 files), weights.pt (11 MB, 1 file).",
  );
});

test("no archive, whole or damaged, writes outside its folder", async (context) => {
  const scratch = scratchFor(context);
  const name = fc
    .array(fc.constantFrom("a", "b", "..", ".", ""), { minLength: 1, maxLength: 3 })
    .map((parts) => parts.join("/") || "a");
  const entry = fc.record({
    name,
    type: fc.constantFrom("file", "file", "directory", "symlink", "link"),
    linkname: fc.constantFrom("..", scratch.path("box"), "a"),
  });
  const property = fc.property(
    fc.array(entry, { maxLength: 4 }),
    fc.option(fc.nat(120), { freq: 2 }),
    async (entries, cutAt) => {
      fs.rmSync(scratch.path("box"), { recursive: true, force: true });
      fs.mkdirSync(scratch.path("box/job"), { recursive: true });
      const pack = tar.pack();
      for (const header of entries) pack.entry(header, header.type === "file" ? "x" : undefined, () => {});
      pack.finalize();
      const file = scratch.write("archive", gzipSync(await buffer(pack)).subarray(0, cutAt ?? undefined));
      await extractArchive(file, scratch.path("box/job")).catch((error) => expect(error).toBeInstanceOf(BadArchive));
      expect(fs.readdirSync(scratch.path("box"))).toEqual(["job"]);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 300 });
  const bomb = scratch.write("bomb", await packArchive([{ path: "zeros", read: () => Buffer.alloc(91 * 2 ** 20) }]));
  await expect(extractArchive(bomb, scratch.path("box"))).rejects.toThrow("larger than a snapshot may be");
});

test("run bits, links and odd names reach the worker, and a sweep uploads and downloads its code once", async (context) => {
  const lab = await startLab(context);
  const names = ["sp ace", "-dash", "@at", "new\nline", "back\\slash", "模型".repeat(40), "quo'te\""];
  for (const name of names) lab.write(`work/d/${name}`, name);
  lab.write("work/run.sh", `#!/bin/sh\ncp -a . ${lab.path("seen")}-$LABQ_ARRAY_INDEX\n`, 0o755);
  fs.symlinkSync("run.sh", lab.path("work/link"));
  const submit = () =>
    lab.run(["submit", "--array", "0-2", "--job-set", "s", "--", "./link"], { cwd: lab.path("work") });
  expect((await submit()).stderr).toMatch(/code: 9 files, \d+ B\n/);
  await lab.addAgent("cpu");
  expect((await lab.run(["watch", "s"])).code).toBe(0);
  expect(names.map((name) => fs.readFileSync(lab.path(`seen-2/d/${name}`), "utf8"))).toEqual(names);
  expect(fs.readlinkSync(lab.path("seen-0/link"))).toBe("run.sh");

  await lab.setR2("down");
  expect((await submit()).stderr).toContain("uploaded before");
  expect([(await lab.run(["watch", "s"])).code, (await lab.inspect()).r2Writes]).toEqual([0, 1]);
});

test("code is its owner's, is checked against its hash, and an outage only delays the start", async (context) => {
  const lab = await startLab(context);
  lab.write("work/hello", "hello\n");
  const job = JSON.parse((await lab.run(["submit", "--json", "--code", "work", "--", "cat", "hello"])).stdout);
  const { client, token } = await lab.person("ben");
  await expect(client.submit({ command: "true", code: job.spec.code })).rejects.toThrow("code: ben has no snapshot");
  expect((await lab.request("GET", `/v1/jobs/${job.id}/code`, { token })).status).toBe(403);
  expect((await lab.request("PUT", `/v1/snapshots/${job.spec.code}`, { token, body: "other bytes" })).status).toBe(400);

  await lab.setR2("down");
  await lab.addAgent("cpu");
  const doomed = await lab.until(await lab.submit({ ...job.spec, key: undefined }), "starting");
  await lab.cancel(doomed);
  await lab.until(doomed, "cancelled");
  await lab.setR2("up");
  expect([await lab.log(job), (await lab.job(job)).attempt]).toEqual(["hello\n", 1]);
});
