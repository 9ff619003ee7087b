import * as fc from "fast-check";
import { expect, test } from "vitest";
import { detectFormat, WEBHOOK_FORMATS, webhookUrl } from "../../src/protocol/webhooks.ts";
import { requestFor } from "../../src/workerd/webhook-requests.ts";
import { SERVICES } from "../support/webhooks.ts";

const URL = "https://hooks.example/topic";
const PIECES = [
  "```",
  "`",
  "``",
  "<!channel>",
  "<@U1>",
  "@everyone",
  "a@here",
  "&",
  "&lt;",
  "\\",
  "*",
  "😀",
  "語",
  " ",
];
const textOf = (pieces, maxLength) =>
  fc.array(fc.constantFrom(...pieces), { minLength: 1, maxLength, size: "max" }).map((parts) => parts.join(""));
const line = fc.oneof(textOf(PIECES, 60), fc.constantFrom("&".repeat(600), "語".repeat(600), "😀".repeat(300)));
const messages = fc.record({
  notices: fc.array(fc.record({ kind: fc.constantFrom("end", "failure", "warning"), text: line }), {
    minLength: 1,
    maxLength: 20,
  }),
  omitted: fc.nat(1000),
  omittedFailures: fc.constant(0),
  log: fc.option(fc.record({ jobId: fc.nat(), text: textOf([...PIECES, "\n"], 1000) }), { nil: undefined }),
});

test.for(WEBHOOK_FORMATS)("whatever names and logs hold, %s gets a body that keeps its rules", (format) => {
  const property = fc.property(messages, (message) => {
    expect(SERVICES[format](requestFor(URL, format, message))).not.toBe("");
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
});

test.for(["slack", "discord", "ntfy"])(
  "a message cut for %s keeps the failure, the log's end and the count",
  (format) => {
    const successes = Array.from({ length: 10 }, () => ({ kind: "end", text: `succeeded ${"x".repeat(500)}` }));
    const message = {
      notices: [...successes, { kind: "failure", text: "Job 7 failed" }],
      ...{ omitted: 90, omittedFailures: 0 },
      log: { jobId: 7, text: `${"y".repeat(4000)}\nValueError` },
    };
    const shown = SERVICES[format](requestFor(URL, format, message));
    expect(shown).toMatch(/Job 7 failed\nAnd \d+ more.\nThe end of the log of job 7:\n[\s\S]+y\nValueError/);
    expect(shown.match(/succeeded/g).length + Number(/And (\d+)/.exec(shown)[1])).toBe(100);
  },
);

test("a URL's own query wins, and its user and password become a header", () => {
  const message = { notices: [{ kind: "test", text: "a" }], omitted: 0, omittedFailures: 0 };
  expect(requestFor("https://ana:p%40ss%é@ntfy.example/t?title=mine&priority=5", "ntfy", message)).toMatchObject({
    url: "https://ntfy.example/t?title=mine&priority=5",
    headers: { authorization: `Basic ${Buffer.from("ana:p@ss%é").toString("base64")}` },
  });
});

test.for([
  ["https://hooks.slack.com/services/T0/B0/x", "slack"],
  ["https://discord.com/api/webhooks/1/a-b_c?thread_id=2", "discord"],
  ["https://discordapp.com/api/v10/webhooks/1/a", "discord"],
  ["https://discord.com/api/webhooks/1/a/slack", "json"],
  ["https://ntfy.sh/topic", "ntfy"],
  ["https://ntfy.lab.example/topic", "ntfy"],
  ["https://ntfy.sh/topic?tpl=yes&m={{.text}}", "json"],
  ["https://chat.example/hooks/ntfy", "json"],
])("%s is %s", ([url, format]) => expect(detectFormat(url)).toBe(format));

test("a URL is https, or http to this machine", () => {
  const refused = [
    "",
    "ntfy.sh/a",
    "http://a.example/",
    "http://localhost:1@a.example/",
    "ftp://a.example/",
    `${URL}\n${URL}`,
  ];
  expect(refused.filter((url) => webhookUrl.safeParse(url).success)).toEqual([]);
  expect([`\uFEFF${URL}\r\n\n`, "http://localhost:8/a"].map((url) => webhookUrl.parse(url))).toEqual([
    URL,
    "http://localhost:8/a",
  ]);
});
