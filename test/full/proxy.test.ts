import { execFileSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import tls from "node:tls";
import { expect, test } from "vitest";
import { startLab } from "../support/lab.ts";
import { freePort } from "../support/processes.ts";
import { eventually } from "../support/scratch.ts";

/** Puts the lab behind TLS with a private CA, and keeps the head of every request. */
async function behindTls(lab) {
  const [key, cert] = [lab.path("key.pem"), lab.path("cert.pem")];
  const subject = ["-subj", "/CN=labq test", "-addext", "subjectAltName=IP:127.0.0.1"];
  execFileSync("openssl", ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", cert, ...subject], {
    stdio: "ignore",
  });
  const heads = [];
  let connections = 0;
  const server = tls.createServer({ key: fs.readFileSync(key), cert: fs.readFileSync(cert) }, (near) => {
    connections++;
    const far = net.connect(lab.port, "127.0.0.1");
    near.on("data", (bytes) => heads.push(...(`${bytes}`.match(/^(GET|PUT|POST|DELETE) \/v1.*?\r\n\r\n/gms) ?? [])));
    for (const [from, to] of [
      [near, far],
      [far, near],
    ])
      from.on("error", () => to.destroy()).pipe(to);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  lab.closeWith(() => server.close());
  return { heads, connections: () => connections, url: `https://127.0.0.1:${server.address().port}`, cert };
}

async function startTinyproxy(lab) {
  const port = await freePort();
  const proxy = lab.start("tinyproxy", [
    "-d",
    "-c",
    lab.write("tinyproxy.conf", `Port ${port}\nListen 127.0.0.1\nLogLevel Info\n`),
  ]);
  await eventually("tinyproxy", () => proxy.stdout.includes("Accepting connections"));
  return { url: `http://127.0.0.1:${port}`, tunnels: () => proxy.stdout.match(/Request .*CONNECT/g)?.length ?? 0 };
}

test("sockets and transfers go through HTTPS_PROXY, trust a custom CA, and carry Access headers", async (context) => {
  const lab = await startLab(context);
  const [site, proxy] = [await behindTls(lab), await startTinyproxy(lab)];
  const env = {
    LABQ_URL: site.url,
    HTTPS_PROXY: proxy.url,
    NODE_EXTRA_CA_CERTS: site.cert,
    CF_ACCESS_CLIENT_ID: "id.access",
    CF_ACCESS_CLIENT_SECRET: "shh",
  };

  await lab.addAgent("behind", { env });
  const run = lab.labq(["run", "--no-code", "--", "sh", "-c", `seq 1 5000; ${lab.gate()}`], { env });
  await expect.poll(() => run.stdout).toMatch(/5000\n$/);
  lab.open();
  expect((await run.done).code).toBe(0);
  await lab.log((await lab.call("listJobs", { query: {} })).jobs[0]);
  for (const route of ["GET /v1/agent/socket", "GET /v1/agent/relay", "PUT /v1/agent/log", "POST /v1/jobs"])
    expect(site.heads.join()).toContain(route);
  expect(site.heads.filter((head) => !/cf-access-client-secret: shh/i.test(head))).toEqual([]);
  await expect.poll(() => site.connections() - proxy.tunnels()).toBe(0);

  const tunnels = proxy.tunnels();
  expect((await lab.run(["wait", "last"], { env: { ...env, NO_PROXY: "127.0.0.1" } })).code).toBe(0);
  expect(proxy.tunnels()).toBe(tunnels);
  const untrusting = await lab.run(["login", site.url, "token"], { env: { ...env, NODE_EXTRA_CA_CERTS: "" } });
  expect(untrusting.stderr).toContain("set NODE_EXTRA_CA_CERTS");
});
