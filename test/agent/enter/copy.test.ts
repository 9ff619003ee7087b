import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { buffer } from "node:stream/consumers";
import tar from "tar-stream";
import { expect, test } from "vitest";
import { startWaitingJob } from "../../support/entering.ts";
import { startLab } from "../../support/lab.ts";

const listingOf = (dir) =>
  execFileSync("sh", ["-c", "find . -printf '%p %y %m %l\\n' | sort; find . -type f -exec cksum {} + | sort"], {
    cwd: dir,
    encoding: "latin1",
  });

test("files and folders go both ways as cp -r would put them, whatever their names", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("cpu");
  for (const dir of ["remote", "home"]) fs.mkdirSync(lab.path(dir));
  await startWaitingJob(lab, { workdir: lab.path("remote"), env: { HOME: lab.path("home") } });
  const cp = async (...args) => {
    const { code, stderr } = await lab.run(["cp", "--", ...args]);
    return code === 0 ? 0 : stderr;
  };
  lab.write("tree/large", randomBytes(3_000_000));
  for (const name of ["-n", "$(x) 'y'\nz", `${"é".repeat(120)}/deep`]) lab.write(`tree/${name}`, name, 0o755);
  fs.writeFileSync(Buffer.from(lab.path("tree/caf\xe9"), "latin1"), "");
  fs.mkdirSync(lab.path("tree/empty"), 0o700);
  fs.symlinkSync("large", lab.path("tree/latest"));
  fs.linkSync(lab.path("tree/large"), lab.path("tree/twin"));

  expect(await Promise.all([cp("tree", "last:"), cp("tree", "last:-renamed"), cp("tree/-n", "last:new/")])).toEqual([
    0, 0, 0,
  ]);
  expect(
    await Promise.all([
      cp("last:tree", "back"),
      cp("last:-renamed/", "into/"),
      cp("last:tree/latest", "."),
      cp("last:new/-n", "one"),
    ]),
  ).toEqual([0, 0, 0, 0]);
  for (const copy of ["remote/tree", "remote/-renamed", "back", "into/-renamed"])
    expect(listingOf(lab.path(copy))).toBe(listingOf(lab.path("tree")));
  expect([fs.lstatSync(lab.path("latest")).size, lab.lines("one")]).toEqual([3_000_000, ["-n"]]);

  execFileSync("mkfifo", [lab.path("pipe"), lab.path("remote/pipe")]);
  fs.symlinkSync("one", lab.path("link"));
  expect(await Promise.all([cp("last:tree/large", "link"), cp("tree/-n", "last:~/at-home")])).toEqual([0, 0]);
  expect([fs.statSync(lab.path("one")).size, lab.lines("home/at-home")]).toEqual([3_000_000, ["-n"]]);
  for (const refusal of await Promise.all([cp("last:new/-n", "pipe"), cp("one", "last:pipe"), cp("last:pipe", "x")]))
    expect(refusal).toContain("not a file");

  expect(
    await Promise.all([cp("last:absent", "."), cp("absent", "last:"), cp("a", "b"), cp("last:tree", "one")]),
  ).toEqual([
    expect.stringContaining("there is no absent"),
    "labq: there is no absent\n",
    expect.stringContaining("as JOB:PATH"),
    expect.stringContaining("one, which is a file"),
  ]);
});

test("what a worker sends cannot write outside the destination, and a file that is cut short does not appear", async (context) => {
  const lab = await startLab(context);
  await lab.addAgent("cpu");
  const outside = lab.path("outside");
  lab.write("outside/kept", "mine");
  const [folder, file] = [{ name: "./", type: "directory" }, (name) => ({ name })];
  const link = (name, linkname, type = "symlink") => ({ name, linkname, type });
  const archives = {
    dots: [folder, file("./../../outside/kept")],
    absolute: [folder, file(`${outside}/kept`)],
    throughLink: [folder, link("./up", outside), file("./up/kept")],
    overLink: [folder, link("./kept", `${outside}/kept`), file("./kept")],
    hardLink: [folder, link("./up", outside), link("./twin", "./up/kept", "link"), file("./twin")],
    second: [file("./asked"), file("./other")],
    linkedAlready: [folder, file("./kept")],
    cutShort: [file("./cutShort")],
  };
  for (const [name, headers] of Object.entries(archives)) {
    const pack = tar.pack();
    for (const header of headers) pack.entry(header, header.type ? undefined : "theirs");
    pack.finalize();
    lab.write(`remote/${name}/archive`, (await buffer(pack)).subarray(0, name === "cutShort" ? 515 : undefined));
  }
  lab.write("bin/tar", "#!/bin/sh\ncat archive", 0o755);
  await startWaitingJob(lab, { workdir: lab.path("remote"), env: { PATH: `${lab.path("bin")}:/usr/bin:/bin` } });
  fs.mkdirSync(lab.path("to"));
  fs.symlinkSync(outside, lab.path("to/linkedAlready"));

  const names = Object.keys(archives);
  const results = await Promise.all(names.map((name) => lab.run(["cp", `last:${name}`, "to"])));
  expect(names.filter((_, index) => results[index].code === 0)).toEqual(["overLink"]);
  for (const { stderr } of results) expect(stderr).toMatch(/^$|labq: the copy is not complete: .*\n$/);
  expect([fs.readdirSync(outside), lab.lines("outside/kept")]).toEqual([["kept"], ["mine"]]);
  expect(fs.readdirSync(lab.path("to")).filter((name) => /cutShort|part|other/.test(name))).toEqual([]);
});
