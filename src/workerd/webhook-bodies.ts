// A message as each service takes it. Names and logs are people's text, which must mention nobody and format nothing.
import { plural } from "../protocol/format.ts";
import type { Message, Notice, WebhookFormat } from "../protocol/webhooks.ts";

/** `slack-text` is a queue's default: only the field that every receiver of Slack's format reads. */
export type BodyFormat = WebhookFormat | "slack-text";

export interface Body {
  /** JSON, unless it is a string. */
  content: object | string;
  /** Added to the URL, where the URL does not have them already. */
  query?: Record<string, string>;
}

const SLACK_SECTION_LENGTH_MAX = 3000;
const DISCORD_CONTENT_LENGTH_MAX = 2000;
/** ntfy turns a message of 4,096 bytes into an attachment, and cuts what it pushes to phones a little before that. */
const NTFY_MESSAGE_BYTES_MAX = 3500;
const DISCORD_SUPPRESS_EMBEDS = 1 << 2;
/** Notices give way to this much of a log. */
const LOG_LENGTH_KEPT = 800;
const ZERO_WIDTH_SPACE = "\u200b";

export const BODIES: Record<BodyFormat, (message: Message) => Body> = {
  "slack-text": (message) => ({ content: { text: slackTextOf(message) } }),

  slack(whole) {
    const message = shortenUntil(whole, (each) => slackTextOf(each).length <= SLACK_SECTION_LENGTH_MAX);
    const { log } = message;
    const sections = [
      { type: "plain_text", text: escapeForSlack(linesOf(message)), emoji: false },
      ...(log ? [{ type: "mrkdwn", text: escapeForSlack(fence(log.text)), verbatim: true }] : []),
    ];
    const blocks = sections.map((text) => ({ type: "section", text }));
    return { content: { text: slackTextOf(message), blocks, unfurl_links: false, unfurl_media: false } };
  },

  discord(whole) {
    const message = shortenUntil(whole, (each) => discordTextOf(each).length <= DISCORD_CONTENT_LENGTH_MAX);
    return {
      content: { content: discordTextOf(message), allowed_mentions: { parse: [] }, flags: DISCORD_SUPPRESS_EMBEDS },
      // Without this, Discord reports success for a message that it did not save.
      query: { wait: "true" },
    };
  },

  ntfy(whole) {
    const textOf = (message: Message) => [linesOf(message), message.log?.text ?? []].flat().join("\n");
    const message = shortenUntil(whole, (each) => new Blob([textOf(each)]).size <= NTFY_MESSAGE_BYTES_MAX);
    return {
      content: textOf(message),
      query: { title: "labq", ...(whole.notices.some(isBad) && { tags: "warning" }) },
    };
  },

  json: (message) => ({ content: { text: slackTextOf(message), ...message } }),
};

function linesOf({ notices, omitted, omittedFailures, log }: Message): string {
  const failures = omittedFailures > 0 ? `, with ${plural(omittedFailures, "failure")}` : "";
  const lines = notices.map(({ text }) => text);
  if (omitted > 0) lines.push(`And ${omitted} more${failures}.`);
  if (log) lines.push(`The end of the log of job ${log.jobId}:`);
  return lines.join("\n");
}

function slackTextOf(message: Message): string {
  const lines = breakFences(linesOf(message));
  return escapeForSlack(message.log ? `${lines}\n${fence(message.log.text)}` : lines);
}

function discordTextOf(message: Message): string {
  const lines = linesOf(message).replace(/[\\*_~|`<>[\]]/g, "\\$&");
  return breakMentions(message.log ? `${lines}\n${fence(message.log.text)}` : lines);
}

/** Otherwise a job named `<!channel>` would notify the whole channel. */
function escapeForSlack(text: string): string {
  return breakMentions(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** Mattermost and Discord take Slack's format too, and in it a plain `@here` is a mention. */
function breakMentions(text: string): string {
  return text.replace(/(?<![a-z\d])@(?=\S)|@(?=everyone|here)/gi, `@${ZERO_WIDTH_SPACE}`);
}

function breakFences(text: string): string {
  return text.replace(/`(?=`)/g, `\`${ZERO_WIDTH_SPACE}`);
}

function fence(text: string): string {
  return `\`\`\`\n${breakFences(text)}\n\`\`\``;
}

function isBad({ kind }: Notice): boolean {
  return kind === "failure" || kind === "warning";
}

/** The text is cut before it is escaped, so that no cut falls inside an escape or takes off a fence. */
function shortenUntil(whole: Message, fits: (message: Message) => boolean): Message {
  let message = whole;
  while (!fits(message)) message = shorten(message);
  return message;
}

function shorten(message: Message): Message {
  const { notices, omitted, omittedFailures, log } = message;
  if (log && (log.text.length > LOG_LENGTH_KEPT || notices.length === 1)) {
    const rest = [...log.text].slice(Math.ceil(log.text.length / 10)).join("");
    // Starts at a whole line, unless the line is long.
    const text = rest.replace(/^.{0,100}\n/, "");
    return { ...message, log: text ? { ...log, text } : undefined };
  }
  if (notices.length === 1) {
    const halve = (text: string) => `${text.slice(0, text.length / 2).toWellFormed()}…`;
    return { ...message, notices: notices.map((notice) => ({ ...notice, text: halve(notice.text) })) };
  }
  const dropped =
    notices.findLast((notice) => !isBad(notice)) ??
    notices.findLast(({ kind }) => kind === "failure") ??
    notices.at(-1);
  return {
    ...message,
    notices: notices.filter((notice) => notice !== dropped),
    omitted: omitted + 1,
    omittedFailures: omittedFailures + Number(dropped?.kind === "failure"),
  };
}
