import { hash } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { expect, test } from "vitest";
import { createClient } from "../../src/node/network.ts";
import { downloadOutput } from "../../src/node/output-download.ts";
import { scratchFor } from "../support/scratch.ts";

const CONTENT = "0123456789";

/** From a server that ends each answer after `bytesAt(offset)` bytes, with a client that has no patience at all. */
async function download(context, bytesAt) {
  const server = http.createServer((request, response) => {
    const offset = Number(request.url.slice(1));
    response.writeHead(200, { "content-length": CONTENT.length - offset });
    response.write(CONTENT.slice(offset, offset + bytesAt(offset)));
    response.socket.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  context.onTestFinished(() => server.close().closeAllConnections());
  const client = createClient(`http://127.0.0.1:${server.address().port}`, "none").with({ patienceMs: 0 });
  const scratch = scratchFor(context);
  const file = { path: "model", sizeBytes: CONTENT.length, sha256: hash("sha256", CONTENT) };
  const paths = { partial: scratch.path("partial"), target: scratch.path("model") };
  await downloadOutput(
    client,
    (offset) => `/${offset}`,
    file,
    paths,
    () => {},
  );
  return fs.readFileSync(paths.target, "utf8");
}

test("a download goes on for as long as each try brings bytes", async (context) => {
  expect(await download(context, () => 3)).toBe(CONTENT);
});

test("a download that has stopped bringing bytes fails", async (context) => {
  await expect(download(context, (offset) => (offset < 6 ? 3 : 0))).rejects.toThrow("127.0.0.1");
});
