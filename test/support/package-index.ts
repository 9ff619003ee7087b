import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { zipSync } from "fflate";

/** `files` maps each path in the wheel to its text or bytes. */
export function wheelOf(name, version, files, entryPoints = "") {
  const info = `${name}-${version}.dist-info`;
  const all = {
    ...files,
    [`${info}/METADATA`]: `Metadata-Version: 2.1\nName: ${name}\nVersion: ${version}\n`,
    [`${info}/WHEEL`]: "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    [`${info}/entry_points.txt`]: entryPoints,
  };
  all[`${info}/RECORD`] = [...Object.keys(all), `${info}/RECORD`].map((file) => `"${file}",,\n`).join("");
  const bytes = zipSync(Object.fromEntries(Object.entries(all).map(([file, data]) => [file, Buffer.from(data)])));
  return { name: name.replaceAll("_", "-"), file: `${name}-${version}-py3-none-any.whl`, bytes };
}

/** The setuptools of a conda environment, so that projects can be built without PyPI. */
export function setuptoolsOf(prefix) {
  const [info] = fs.globSync(`${prefix}/lib/python3.12/site-packages/setuptools-*-info`);
  const cwd = path.dirname(info);
  const files = fs
    .globSync(["{setuptools,_distutils_hack}/**", "distutils-precedence.pth"], { cwd })
    .filter((file) => !file.includes("__pycache__") && fs.statSync(path.join(cwd, file)).isFile())
    .map((file) => [file, fs.readFileSync(path.join(cwd, file))]);
  const [version] = /\d+(\.\d+)+/.exec(path.basename(info));
  return wheelOf("setuptools", version, Object.fromEntries(files), fs.readFileSync(`${info}/entry_points.txt`));
}

/** A Python package index on loopback. Under /private it wants the password `swordfish`. */
export async function startIndex(lab, wheels) {
  const index = { requests: 0 };
  const server = http.createServer(({ url, headers }, response) => {
    index.requests++;
    const [, area, name] = url.split("/");
    if (area === "private" && !atob(headers.authorization?.slice(6) ?? "").endsWith(":swordfish"))
      return response.writeHead(401).end();
    const wheel = wheels.find(({ file }) => file === name);
    if (wheel) return response.end(wheel.bytes);
    const links = wheels.filter((each) => each.name === name).map(({ file }) => `<a href="../${file}">${file}</a>`);
    response.writeHead(links.length > 0 ? 200 : 404, { "content-type": "text/html" }).end(links.join(""));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  lab.closeWith(() => server.close().closeAllConnections());
  return Object.assign(index, { host: `127.0.0.1:${server.address().port}` });
}
