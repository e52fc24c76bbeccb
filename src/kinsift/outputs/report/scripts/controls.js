// The counts, the search, the headings and the pager. They are made once, so that the focus stays on them.

import { batch, PAGE_SIZE } from "./batch.js";
import { byId, el, setText } from "./elements.js";
import { VERDICTS } from "./given.js";
import { ask, asked, chose, chosen, fold, listed, listing } from "./listing.js";
import { model } from "./model.js";
import { chosenRow, focusTable } from "./rows.js";
import { counted, grouped } from "./words.js";

const COLUMNS = { id: "sample", verdict: "verdict", nearest: "nearest family", cluster: "cluster", score: "score" };
const ALWAYS_COUNTED = ["known", "ambiguous", "unknown", "opaque", "error"];
const headings = byId("samples").tHead.rows[0];

const submittedHolders = () => batch.submitted.filter((file) => file.members.length);

function drawCounts() {
  for (const button of byId("counts").children) {
    const count = listing.counts[button.value] ?? 0;
    setText(button.firstChild, listing.trouble ? "–" : grouped(count));
    button.hidden = !count && !ALWAYS_COUNTED.includes(button.value) && asked.verdict !== button.value;
    button.setAttribute("aria-pressed", asked.verdict === button.value);
  }
  const files = listing.isBatch && model?.takesFiles ? batch.submitted : [];
  const named = files.filter((file) => file.verdict === "known" || file.held?.families.length).length;
  const outcome = `${grouped(named)} ${named === 1 ? "is or holds" : "are or hold"} a known family`;
  setText(byId("submitted"), files.length ? `Of ${counted(files.length, "submitted file")}, ${outcome}.` : "");
}

function drawFilters() {
  const filters = [];
  if (asked.verdict) filters.push(`the verdict ${asked.verdict}`);
  if (asked.cluster) filters.push(`the cluster ${asked.cluster}`);
  const which = asked.search.trim() ? "more that match the search" : "more";
  const hidden = listing.hidden
    ? `${grouped(listing.hidden)} ${which} ${listing.hidden === 1 ? "is" : "are"} hidden.`
    : "";
  byId("filters").hidden = !filters.length;
  setText(byId("filters").firstChild, `Only samples of ${filters.join(" and ")} are shown. ${hidden}`);
  if (byId("search").value !== asked.search) byId("search").value = asked.search;
}

function drawHeadings() {
  const direction = asked.descending ? "descending" : "ascending";
  for (const heading of headings.cells) {
    heading.setAttribute("aria-sort", heading.dataset.key === asked.sort ? direction : "none");
  }
  const holders = listing.isBatch && listing.isTree ? submittedHolders() : [];
  byId("fold").hidden = !holders.length;
  setText(byId("fold"), holders.every((holder) => holder.isFolded) ? "Unfold all" : "Fold all");
}

function drawPager() {
  const { first, total, samples, counts, trouble } = listing;
  const last = first + samples.length;
  const empty = trouble ?? (Object.keys(counts).length ? "no samples match" : "no samples yet");
  setText(byId("page"), total ? `${grouped(first + 1)} to ${grouped(last)} of ${grouped(total)}` : empty);
  // A button that is really disabled would drop the focus.
  byId("previous").setAttribute("aria-disabled", first === 0);
  byId("next").setAttribute("aria-disabled", last >= total);
  byId("previous").hidden = byId("next").hidden = Boolean(trouble);
  byId("pager").classList.toggle("floating", total > PAGE_SIZE);
  byId("seek").hidden = !chosen || Boolean(chosenRow());
}

function countButton(verdict) {
  const onclick = () => ask({ verdict: asked.verdict === verdict ? null : verdict, seek: true });
  return el("button", { class: verdict, value: verdict, onclick }, el("b"), verdict);
}

// Clicks go from ascending to descending, and then back to the order of arrival.
function sortBy(key) {
  const isAgain = asked.sort === key;
  ask({ sort: isAgain && asked.descending ? null : key, descending: isAgain && !asked.descending });
}

async function turnPage(button, step) {
  if (button.getAttribute("aria-disabled") === "true") return;
  await ask({ first: listing.first + step });
  const margin = Number.parseFloat(getComputedStyle(document.documentElement).scrollPaddingTop);
  if (byId("samples").getBoundingClientRect().top < margin) byId("samples").scrollIntoView({ block: "start" });
}

export function setUpControls() {
  byId("counts").append(...VERDICTS.map(countButton));
  for (const [key, title] of Object.entries(COLUMNS)) {
    headings.append(el("th", { "data-key": key, scope: "col" }, el("button", { onclick: () => sortBy(key) }, title)));
  }
  byId("search").oninput = () => ask({ search: byId("search").value, seek: true });
  byId("filters").lastChild.onclick = () => {
    byId("search").focus();
    ask({ verdict: null, cluster: null, seek: true });
  };
  byId("fold").onclick = () => {
    const isAnyOpen = submittedHolders().some((holder) => !holder.isFolded);
    fold(isAnyOpen ? submittedHolders() : batch.rows, isAnyOpen);
  };
  byId("previous").onclick = () => turnPage(byId("previous"), -PAGE_SIZE);
  byId("next").onclick = () => turnPage(byId("next"), PAGE_SIZE);
  byId("seek").onclick = () => ask({ seek: true }).then(focusTable);
  for (const draw of [drawCounts, drawFilters, drawHeadings]) listed.listen(draw);
  chose.listen(drawPager);
}
