// Requests to the service, with every failure put in a user's words.

const UNREACHABLE = "The service does not answer. Has kinsift serve been stopped?";

class Refused extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function request(path, query = {}, options = {}) {
  const token = byId("token").value.trim();
  // A header holds bytes, so the token goes as its UTF-8.
  const bearer = token && { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}` };
  const values = new URLSearchParams(Object.entries(query).filter(([, value]) => present(value)));
  const reply = await fetch(`page/${path}?${values}`, { ...options, headers: { ...options.headers, ...bearer } }).catch(() => {
    throw new Refused(UNREACHABLE, 0);
  });
  if (reply.ok) return reply;
  if (reply.status === 401) throw new Refused(token ? "That is not the service's token. Enter it again above." : "Enter the service's token above.", 401);
  const detail = await reply.json().then((problem) => problem.detail, () => `the service failed with status ${reply.status}; its log may say why`);
  throw new Refused(`${detail[0].toUpperCase()}${detail.slice(1)}.`, reply.status);
}

const get = async (path, query) => (await request(path, query)).json();

async function post(path, query, body = {}) {
  return (await request(path, query, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) })).json();
}

async function* linesOf(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}
