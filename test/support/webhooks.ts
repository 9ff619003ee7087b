// Receivers that hold a request to each service's documented rules.
import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { text } from "node:stream/consumers";

const MENTION = /@(everyone|here|channel)\b/;

function assertFenced(body) {
  assert.match(body.replaceAll("\\`", ""), /^((?!```)[\s\S])*(```\n((?!```)[\s\S])+\n```)?$/);
}

function assertSlackText(body) {
  assert.doesNotMatch(body, /[<>]|&(?!(amp|lt|gt);)/);
  assert.doesNotMatch(body, MENTION);
  assertFenced(body);
}

function parseJson({ headers, body }) {
  assert.equal(headers["content-type"], "application/json");
  assert.doesNotMatch(body, /(?<!\\)\\ud[89a-f]/, "a surrogate is alone");
  return JSON.parse(body);
}

/** Each throws if its service would refuse the request or let it mention somebody, and returns the text shown. */
export const SERVICES = {
  slack(request) {
    const { text, blocks, ...rest } = parseJson(request);
    assert.deepEqual(rest, { unfurl_links: false, unfurl_media: false });
    assert.ok(text.length <= 4000);
    for (const { type, text: section } of blocks) {
      assert.ok(type === "section" && section.text.length >= 1 && section.text.length <= 3000);
      if (section.type === "mrkdwn") assert.ok(section.verbatim && section.text.startsWith("```"));
      assertSlackText(section.type === "mrkdwn" ? section.text : section.text.replaceAll("`", ""));
    }
    assertSlackText(text);
    return text;
  },
  discord(request) {
    const { content, ...rest } = parseJson(request);
    assert.deepEqual(rest, { allowed_mentions: { parse: [] }, flags: 4 });
    assert.ok(content.length >= 1 && content.length <= 2000);
    assert.doesNotMatch(content, MENTION);
    assertFenced(content);
    return content;
  },
  ntfy({ url, headers, body }) {
    assert.match(headers["content-type"], /^text\/plain/);
    assert.match(url, /\?title=labq(&tags=warning)?$/);
    assert.ok(body.isWellFormed() && Buffer.byteLength(body) < 4096);
    return body;
  },
  json(request) {
    const { text } = parseJson(request);
    assertSlackText(text);
    return text;
  },
};

const PATHS = {
  slack: "/services/T000/B000/password",
  discord: "/api/webhooks/123/password",
  ntfy: "/password",
  json: "/hook/password",
};

/** On loopback. `refusals` are the next answers, as [status, headers]. */
export async function startReceiver(lab, service, port = 0) {
  const receiver = { texts: [], requests: [], refusals: [] };
  const server = http.createServer(async (incoming, response) => {
    const request = { url: incoming.url, headers: incoming.headers, body: await text(incoming) };
    receiver.requests.push(request);
    if (receiver.refusals.length > 0) return response.writeHead(...receiver.refusals.shift()).end(incoming.url);
    try {
      receiver.texts.push(SERVICES[service](request));
      response.end("ok");
    } catch (error) {
      receiver.texts.push(`refused: ${error.message}`);
      response.writeHead(400).end();
    }
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  lab.closeWith(() => server.close().closeAllConnections());
  return Object.assign(receiver, { url: `http://127.0.0.1:${server.address().port}${PATHS[service]}` });
}
