// The view of the collection.

import { drawClusters } from "../clusters.js";
import { byId, el, factTable, failure, faint, fill, notice } from "../elements.js";
import { VERDICTS } from "../given.js";
import { list } from "../listing.js";
import { describeHeld } from "../rows.js";
import { counted } from "../words.js";
import { get } from "./client.js";
import { service } from "./watch.js";

const TYPING_MILLISECONDS = 250;
let latestSearch = "";

export async function listCollection(asked, chosen) {
  if (asked.search !== latestSearch) {
    latestSearch = asked.search;
    await new Promise((resume) => setTimeout(resume, TYPING_MILLISECONDS));
    if (asked.search !== latestSearch) throw new Error("A later search takes its place.");
  }
  const found = await get("samples", { ...asked, chosen: chosen?.key });
  const isTree = !asked.search && !asked.verdict && !asked.cluster && !asked.sort;
  if (isTree) found.samples.forEach(noteHolder);
  return { ...found, isTree };
}

// The innermost of those that are above it on this page.
function noteHolder(sample, at, samples) {
  const holds = (other) =>
    (other.submitted_sha256 ?? other.sha256) === sample.submitted_sha256 && sample.id.startsWith(`${other.id}!`);
  sample.holder = samples.slice(0, at).findLast(holds);
}

export async function drawCollection(isStillShown) {
  const [status] = await Promise.all([get("status").catch((error) => error), list()]);
  if (!isStillShown()) return;
  const hasFailed = status instanceof Error;
  fill(byId("status"), hasFailed ? failure(status) : statusParts(status)).hidden = false;
  if (hasFailed) drawClusters([], status.message);
  else drawClusters(status.clusters);
}

function statusParts({ samples, submitted, rejudged, warnings, notes, periods }) {
  const files = service.model.takesFiles ? ` from ${counted(submitted, "submitted file")}` : "";
  const size = `${service.collection.name} holds ${counted(samples, "sample")}${files}.`;
  return [
    el("h2", {}, "Verdicts over time", el("small", {}, `As samples got them on arrival. ${size}`)),
    warnings.map(({ message }) => el("p", { class: "notice error" }, message)),
    notes.map((note) => notice(note)),
    rejudged > 0 &&
      faint(`The table has today's verdicts for ${counted(rejudged, "such sample")}, which are not stored.`),
    timeline(periods),
    !warnings.length && faint("No sign of drift or of a surge."),
  ];
}

function timeline(periods) {
  const total = ({ counts }) => Object.values(counts).reduce((sum, count) => sum + count, 0);
  const most = Math.max(...periods.map(total));
  const row = (period) => {
    const verdicts = VERDICTS.filter((verdict) => period.counts[verdict]);
    const parts = verdicts.map((verdict) => el("span", { class: verdict, style: `flex:${period.counts[verdict]}` }));
    const bar = el("div", { class: "bar", style: `width:${(100 * total(period)) / most}%` }, parts);
    return [period.period, el("div", {}, bar, el("small", {}, describeHeld(period)))];
  };
  return el("div", { class: "timeline" }, factTable(periods.map(row)));
}
