// Requests to the service, with every failure put in a user's words.

import { el, failure, faint, fill } from "../elements.js";
import { present } from "../words.js";

export const UNREACHABLE = "The service does not answer. Has it been stopped?";
const SILENT = "The service is not answering: it may be busy or frozen. This page goes on trying.";
// What is dropped here is shown to no other page.
const PAGE_ID = crypto.getRandomValues(new Uint32Array(4)).join("-");
let token = "";

class Refused extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export function setToken(entered) {
  token = entered.trim();
}

export async function request(path, query = {}, options = {}) {
  const headers = { ...options.headers, "Page-Id": PAGE_ID };
  // A header holds bytes, so the token goes as its UTF-8.
  if (token) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`;
  const values = new URLSearchParams(
    Object.entries(query).filter(([, value]) => value !== null && value !== undefined),
  );
  const reply = await fetch(`page/${path}?${values}`, { ...options, headers }).catch(unanswered);
  if (!reply.ok) throw new Refused(await reasonIn(reply, present(headers.Authorization)), reply.status);
  return reply;
}

function unanswered(error) {
  throw error.name === "TimeoutError" ? new Refused(SILENT, "silent") : new Refused(UNREACHABLE, "unreachable");
}

// The service's words stay as they are, since they may begin with a path or a name.
async function reasonIn(reply, hadToken) {
  if (reply.status === 401) {
    return hadToken ? "That is not the service's token. Enter it again above." : "Enter the service's token above.";
  }
  const problem = await reply.json().catch(() => ({}));
  return problem.detail
    ? `Refused: ${problem.detail}.`
    : `The service failed with status ${reply.status}. Its log may say why.`;
}

export async function get(path, query, options) {
  const reply = await request(path, query, options);
  return reply.json().catch(unanswered);
}

export function post(path, query, body) {
  return get(path, query, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
}

export async function* linesOf(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

// A part of the page that is filled in when its answer comes.
export function awaiting(answer, draw) {
  const part = el("div", {}, faint("Looking …"));
  answer.then(draw, failure).then((contents) => fill(part, contents));
  return part;
}
