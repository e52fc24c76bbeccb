// The files that wait to be sent, a few at a time. A job is "waiting", "reading", "done" or "failed".

import { byId, el, setChildren, setText } from "../elements.js";
import { chosen, list, turnTo, UNFILTERED, userAsked } from "../listing.js";
import { drawPanel } from "../panel.js";
import { chosenRow } from "../rows.js";
import { Tree, trueName, withMembers } from "../tree.js";
import { counted, grouped, spelled } from "../words.js";
import { addJobs, gatherSamples, jobs } from "./dropped.js";
import { addPassword, isLocked, send } from "./sending.js";
import { drawBatch, refresh, showView, view } from "./views.js";
import { refreshState, signedIn, takeToken } from "./watch.js";

const SENT_AT_ONCE = 3;
const REDRAW_MILLISECONDS = 300;
const waiting = [];
let senders = 0;
let stopper = new AbortController();
let redrawing = null;
// The jobs whose first row is to be shown when it comes, unless the user turns to something else before.
let followed = null;

const jobsThatAre = (state) => jobs.filter((job) => job.state === state);

// Each file has a name, an identity, and a function that gives its content.
export function addFiles(files) {
  if (!files.length) return;
  const newJobs = files.map((file) => ({ ...file, tree: new Tree() }));
  addJobs(newJobs);
  gatherSamples();
  if (view !== "batch") showView("batch");
  list({ ...UNFILTERED, sort: null, first: 0 });
  byId("drop").scrollIntoView({ block: "nearest" });
  enqueue(newJobs);
}

// With a `name`, that member is shown when it comes.
export function enqueue(chosenJobs, name = null) {
  const idle = chosenJobs.filter((job) => job.state !== "waiting" && job.state !== "reading");
  takeToken();
  addPassword(byId("password").value);
  for (const job of idle) waiting.push(Object.assign(job, { state: "waiting", formerTree: job.tree }));
  followed = idle.length ? { jobs: idle, name } : followed;
  const needed = Math.min(SENT_AT_ONCE - senders, waiting.length);
  for (let started = 0; started < needed; started++) keepSending();
  drawQueue();
}

async function keepSending() {
  senders++;
  await refreshState(); // so that no file is sent only to be refused for its size or for the token
  while (waiting.length) await work(waiting.shift());
  if (--senders) return;
  await redraw();
  await refresh();
  if (!senders && chosen?.job) drawPanel(); // its most similar samples may have come after it
}

async function work(job) {
  const { signal } = stopper;
  job.state = "reading";
  redrawSoon();
  try {
    await send(job, signal, redrawSoon);
    job.state = "done";
  } catch (error) {
    Object.assign(job, { state: "failed", reason: signal.aborted ? "Stopped." : error.message });
  }
  redrawSoon();
}

function redrawSoon() {
  redrawing ??= setTimeout(redraw, REDRAW_MILLISECONDS);
}

async function redraw() {
  clearTimeout(redrawing);
  redrawing = null;
  gatherSamples();
  drawQueue();
  await drawBatch();
  if (view === "batch") await showFollowed();
}

async function showFollowed() {
  const hasAnswer = (job) => job.tree !== job.formerTree && job.tree.samples.length;
  const job = followed?.jobs.find(hasAnswer);
  if (!job || (followed.name && job.state === "reading")) return;
  const rows = job.tree.submitted.flatMap(withMembers);
  const row = rows.find((each) => trueName(each) === followed.name) ?? rows[0];
  followed = null;
  await turnTo(row);
  // Not away from a failure that the user must see.
  if (!jobsThatAre("failed").length) chosenRow()?.scrollIntoView({ block: "nearest" });
}

function lineOf(job) {
  const count = job.tree.samples.length;
  const progress = count ? `reading, ${counted(count, "sample")} so far …` : "reading …";
  job.line ??= el("li");
  job.line.className = job.state === "failed" ? "text error" : "text";
  setText(job.line, `${spelled(job.name)}: ${job.state === "failed" ? job.reason : progress}`);
  return job.line;
}

function drawQueue() {
  const [done, failed, reading] = ["done", "failed", "reading"].map(jobsThatAre);
  const left = jobs.length - done.length - failed.length;
  const words = [`${grouped(done.length)} of ${counted(jobs.length, "file")} read`];
  if (failed.length) words.push(`${grouped(failed.length)} failed`);
  if (left) words.push(`${grouped(left)} to go`);
  setText(byId("queue-state"), words.join(", "));
  Object.assign(byId("progress"), { max: jobs.length || 1, value: jobs.length - left });
  byId("queue").hidden = !jobs.length;
  byId("stop").hidden = !left;
  byId("retry").hidden = !failed.length;
  setChildren(byId("reading"), reading.map(lineOf));
  setChildren(byId("failures"), failed.map(lineOf));
  byId("failures").hidden = !failed.length;
}

function stop() {
  byId("pick-files").focus();
  for (const job of waiting.splice(0)) Object.assign(job, { state: "failed", reason: "Stopped." });
  stopper.abort();
  stopper = new AbortController();
  drawQueue();
}

export function setUpQueue() {
  byId("stop").onclick = stop;
  byId("retry").onclick = () => {
    byId("pick-files").focus();
    enqueue(jobsThatAre("failed"));
  };
  byId("unlock").onsubmit = (event) => {
    event.preventDefault();
    enqueue(jobsThatAre("failed").filter(isLocked));
  };
  signedIn.listen(() => enqueue(jobsThatAre("failed")));
  userAsked.listen(() => {
    followed = null;
  });
}
