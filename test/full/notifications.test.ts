import fs from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { ADMIN_TOKEN, Lab } from "../support/lab.ts";
import { startReceiver } from "../support/webhooks.ts";

const lab = new Lab();
const NO_WEBHOOK = /you have no webhook.*labq notify set/;
const HOSTILE = "@everyone <!channel> ``` \r\nX-Click: a";

beforeAll(async () => {
  await lab.startScheduler();
  await Promise.all([lab.addAgent("a"), lab.run(["slurm", "install", "bin"])]);
});
afterAll(() => lab.close());

async function personWith(name, service) {
  const person = await lab.person(name);
  const receiver = await startReceiver(lab, service);
  const labq = (args, input) => lab.run(args, { env: person.env, input });
  return { ...person, receiver, labq };
}

describe.concurrent("notifications", () => {
  test.for(["slack", "discord", "ntfy", "json"])(
    "%s hears of a failure, with the end of a long log",
    async (service, { expect }) => {
      const { client, receiver } = await personWith(service, service);
      const body = { url: receiver.url, format: service === "ntfy" ? service : undefined };
      expect((await client.call("putWebhook", { body })).format).toBe(service);
      await client.call("putSecret", { params: { name: "KEY" }, body: { value: "not-for-chat" } });
      const command = 'seq 5000; echo "$TEXT"; echo "key $KEY"; exit 3';
      const { id } = await client.submit({
        command,
        name: HOSTILE,
        env: { TEXT: HOSTILE },
        secrets: ["KEY"],
        notify: true,
      });
      await expect.poll(() => receiver.texts).toHaveLength(1);
      expect(receiver.texts[0]).toMatch(
        new RegExp(`^Job ${id} .* exited with code 3\n[\\s\\S]+\n5000\n[\\s\\S]+\nkey \\*{12}`),
      );
    },
  );

  test("a URL is set, tested, shown and removed, and never comes back", async ({ expect }) => {
    const { receiver, labq, client } = await personWith("ana", "slack");
    const results = [];
    const run = async (args, input) => results[results.push(await labq(args, input)) - 1];
    expect(await run(["submit", "--no-code", "--held", "--notify", "true"])).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(NO_WEBHOOK),
    });
    expect((await run(["notify", "set", "http://hooks.example/password"])).stderr).toContain("starts with https://");
    expect((await run(["notify", "set"], `\uFEFF${receiver.url}\r\n`)).stdout).toContain("Slack's format");
    expect((await run(["notify", "test"])).stdout).toBe("your webhook accepted the message\n");
    expect(receiver.texts).toEqual([expect.stringContaining("for ana")]);

    receiver.refusals.push([404], [429, { "retry-after": "1" }]);
    expect(await run(["notify", "test"])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/did not accept.*404/),
    });
    expect((await run(["submit", "--no-code", "--notify", "--array", "1-5", "true"])).stderr).not.toMatch(NO_WEBHOOK);
    await expect.poll(() => receiver.texts.slice(1)).toEqual([expect.stringMatching(/has finished: 5 succeeded$/)]);
    expect((await run(["notify", "show"])).stdout).toMatch(/last failed +20\S+Z: the answer had status 429/);

    await lab.call("putWebhook", { body: { url: receiver.url } });
    const stored = fs
      .readdirSync(lab.path("scheduler"), { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile() && entry.name.includes(".sqlite"))
      .map(({ parentPath, name }) => fs.readFileSync(`${parentPath}/${name}`, "latin1"))
      .join("");
    expect(stored).toContain("sealedUrl");
    const shown = [results.map(({ stdout, stderr }) => stdout + stderr), await lab.call("listAudit", { query: {} })];
    expect(JSON.stringify(shown)).not.toContain("/password");
    expect(stored.includes("/password")).toBe(false);

    expect((await run(["notify", "remove"])).code).toBe(0);
    await expect(client.call("testWebhook")).rejects.toThrow("ana has no webhook");
  });

  test("sbatch --mail-type asks for them, and only warns a person who has no webhook", async ({ expect }) => {
    const { receiver, client, env } = await personWith("ben", "discord");
    const sbatch = (...args) => lab.start(lab.path("bin/sbatch"), ["--parsable", ...args], { env }).done;
    const held = await sbatch("-H", "--mail-type=fail,TIME_LIMIT_90", "--wrap", "true");
    expect(held.stderr).toMatch(/warning: .*TIME_LIMIT_90\n.*warning: .*you have no webhook/);
    expect((await lab.job({ id: held.stdout.trim() })).spec).toMatchObject({ notify: true, notifyOn: ["failure"] });

    await client.call("putWebhook", { body: { url: receiver.url } });
    await sbatch("--mail-type=END,NONE", "--wrap", "false");
    const { stdout, stderr } = await sbatch(
      "--mail-type=ALL",
      "-a",
      "0-3",
      "--wrap",
      "echo task; exit $SLURM_ARRAY_TASK_ID",
    );
    const title = `Job array ${stdout.trim()} \\(wrap\\)`;
    await expect
      .poll(() => receiver.texts)
      .toEqual([
        expect.stringMatching(new RegExp(`^${title}: job .* is starting on a$`)),
        expect.stringMatching(new RegExp(`^${title} has finished: 1 succeeded, 3 failed.*\n.*\n\`\`\`\ntask\n`)),
      ]);
    expect(stderr).toBe("");
  });
});

test("under another signing key, a person is told to set the URL again", async () => {
  const receiver = await startReceiver(lab, "json");
  await lab.call("putWebhook", { body: { url: receiver.url } });
  await lab.stopScheduler();
  await lab.startScheduler({ LABQ_ADMIN_TOKEN: ADMIN_TOKEN, LABQ_SIGNING_KEY: "another-signing-key-0123456789" });
  const failure = expect.stringMatching(/another LABQ_SIGNING_KEY.*set again/);
  expect(await lab.call("testWebhook")).toEqual({ isAccepted: false, failure });
  await lab.cancel(await lab.submit({ command: "true", held: true, notify: true }));
  await expect
    .poll(() => lab.call("getWebhook"))
    .toMatchObject({ waitingNotices: 1, lastFailure: { message: failure } });
  expect(receiver.requests).toEqual([]);
});
