import fs from "node:fs";
import { XMLParser } from "fast-xml-parser";
import { expect, test } from "vitest";
import { launchdPlist } from "../../cli/machine/service-files.ts";
import { startLab } from "../support/lab.ts";
import { fakeNvidiaSmi } from "../support/nvidia.ts";

test("an agent is upgraded in place while its job runs on, and stays upgraded", async (context) => {
  const lab = await startLab(context);
  const agent = await lab.addAgent("gpu");
  const job = await lab.until(await lab.submit({ command: `echo before; ${lab.gate()}; echo after` }), "running");
  const runsRelease = ({ pid }) =>
    fs.readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(lab.path("agent-gpu/releases"));
  for (const connections of [2, 3]) {
    expect((await lab.run(["agent", "upgrade", "--state", "agent-gpu"], { env: { LABQ_URL: "" } })).stdout).toContain(
      "is restarting as version",
    );
    await expect.poll(() => agent.stderr.match(/is connected/g)).toHaveLength(connections);
  }
  expect([runsRelease(agent), (await lab.run(["workers"])).stdout]).toEqual([
    true,
    expect.stringMatching(/gpu +online .* \d+\.\d+\.\d+/),
  ]);
  lab.open();
  expect([await lab.log(job), (await lab.job(job)).attempt]).toEqual(["before\nafter\n", 1]);
  await agent.kill();
  expect(runsRelease(await lab.addAgent("gpu"))).toBe(true);
});

test("doctor passes a sound machine, and says how to mend a token, a GPU tool and a proxy", async (context) => {
  const lab = await startLab(context);
  const smi = fakeNvidiaSmi(lab, [{}]);
  const doctor = async (env) => {
    const { code, stdout } = await lab.run(["doctor", "--json", "--state", "state"], {
      env: { ...smi.agentOptions.env, ...env },
    });
    return {
      code,
      ...Object.fromEntries(
        JSON.parse(stdout).checks.map(({ name, state, remedy }) => [name, remedy ? `${state}: ${remedy}` : state]),
      ),
    };
  };
  expect(await doctor()).toEqual({
    code: 0,
    URL: "ok",
    proxy: "ok",
    token: "ok",
    socket: "ok",
    clock: "ok",
    versions: "ok",
    "GPU tools": "ok",
    "--deps tools": expect.stringMatching(/^(ok|skipped)/),
    disk: "ok",
  });
  smi.behave("echo 'Driver/library version mismatch'; exit 18");
  expect(await doctor({ LABQ_TOKEN: "wrong" })).toMatchObject({
    code: 1,
    token: expect.stringContaining("labq login"),
    "GPU tools": expect.stringContaining("reboot"),
  });
  const dead = await lab.cable();
  dead.close();
  expect(await doctor({ HTTP_PROXY: dead.url })).toMatchObject({ URL: "ok", proxy: "ok", socket: "ok" });
  expect((await doctor({ HTTP_PROXY: dead.url, LABQ_URL: "http://labq.test" })).proxy).toContain("NO_PROXY");
});

test("doctor says whether the machine's agent runs", async (context) => {
  const lab = await startLab(context);
  const agent = await lab.addAgent("gpu");
  const doctor = async () => (await lab.run(["doctor", "--state", "agent-gpu"])).stdout;
  expect(await doctor()).toMatch(new RegExp(`^ok +agent +it runs as pid ${agent.pid}$`, "m"));
  await agent.kill();
  expect(await doctor()).toMatch(/^warning +agent +it is not running/m);
});

test("a launchd plist keeps its arguments as text, and leaves jobs running, unthrottled", () => {
  const plist = launchdPlist({
    name: "mac",
    argv: ["labq", "--label", "a=<b>&c"],
    env: { PATH: "/bin" },
    logFile: "/log",
  });
  const { dict } = new XMLParser().parse(plist).plist;
  expect([dict.array.string, dict.key]).toEqual([
    ["labq", "--label", "a=<b>&c"],
    expect.arrayContaining(["AbandonProcessGroup", "KeepAlive"]),
  ]);
  expect(plist).toContain("<key>ProcessType</key><string>Interactive</string>");
});
