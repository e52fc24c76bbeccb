// Watching the service: whether it answers, and whether its model or its collection has changed.

import { byId, setText } from "../elements.js";
import { setModel } from "../model.js";
import { Signal } from "../signal.js";
import { when } from "../words.js";
import { get, request, setToken } from "./client.js";

const PAUSE_MILLISECONDS = 3000;
const PATIENCE_MILLISECONDS = 8000;

export const changed = new Signal();
export const signedIn = new Signal();
export let service = null;
export let trouble = null;
let latestTurn = 0;
let shownTurn = 0;

export async function refreshState() {
  const turn = ++latestTurn;
  const before = stamp();
  const answer = await get("state", {}, { signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) }).catch((error) => error);
  if (turn < shownTurn) return;
  shownTurn = turn;
  trouble = answer instanceof Error ? answer : null;
  if (!trouble) {
    service = answer;
    setModel(service.model);
    drawKeeping();
  }
  drawBanner();
  if (!trouble && stamp() !== before) changed.send();
}

const stamp = () => JSON.stringify([Boolean(trouble), service?.model.digest, service?.collection.revision]);

function drawBanner() {
  const { stale, fault, model } = service ?? {};
  const problems = [
    fault && `No file can be taken: ${fault}.`,
    stale && `The model's file cannot be used: ${stale}. Answers still come from the model of ${when(model.written)}.`,
  ];
  const message = trouble?.message ?? problems.filter(Boolean).join(" ");
  setText(byId("trouble"), message);
  byId("trouble").hidden = !message;
  if (trouble?.status === 401) byId("sign-in").hidden = false;
}

function drawKeeping() {
  const { name, written, revision } = service.collection;
  const kept = written
    ? `${name} remembers their names, hashes, features and verdicts for all who use this service, but not their bytes.`
    : "No one else sees them, and the service forgets them when you close this page.";
  setText(byId("keeping"), `They are read, never run. ${kept}`);
  if (revision) offerView("collection");
  if (service.knowsCode) offerView("families");
}

function offerView(view) {
  byId("views").hidden = false;
  byId("views").querySelector(`[data-view=${view}]`).hidden = false;
}

// A token counts once it is whole: when it is entered, or a file is dropped.
export const takeToken = () => setToken(byId("token").value);

export async function watch() {
  byId("token").onchange = takeToken;
  byId("sign-in").onsubmit = async (event) => {
    event.preventDefault();
    takeToken();
    await refreshState();
    if (!trouble) signedIn.send();
  };
  // The banner stays at the top of the window, so all that is scrolled into view must leave room for it.
  const leaveRoom = () => document.documentElement.style.setProperty("--banner", `${byId("trouble").offsetHeight}px`);
  new ResizeObserver(leaveRoom).observe(byId("trouble"));
  addEventListener("pagehide", ({ persisted }) => {
    if (!persisted) request("close", {}, { method: "POST", keepalive: true }).catch(() => null);
  });
  for (;;) {
    await refreshState();
    await new Promise((resume) => setTimeout(resume, PAUSE_MILLISECONDS));
  }
}
