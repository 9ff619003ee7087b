import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";

const PAGES = ["README.md", ...fs.globSync("docs/*.md")];

const proseOf = (page) => fs.readFileSync(page, "utf8").replace(/^```.*?^```/gms, "");

/** As GitHub makes them. */
const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

const linksOf = (page) => [...proseOf(page).matchAll(/\]\((?!https?:)([^)]+)\)/g)].map(([, link]) => link);

test("every link in the manual leads to a file and a heading", () => {
  const isBroken = (page, link) => {
    const [name, anchor] = link.split("#");
    const file = name ? path.join(path.dirname(page), name) : page;
    return !fs.existsSync(file) || (anchor !== undefined && !anchorsOf(file).includes(anchor));
  };
  const links = PAGES.flatMap((page) => linksOf(page).map((link) => [page, link]));
  expect(links.filter(([page, link]) => isBroken(page, link))).toEqual([]);
});

test("the README names every page", () => {
  expect(linksOf("README.md")).toEqual(expect.arrayContaining(PAGES.slice(1)));
});
