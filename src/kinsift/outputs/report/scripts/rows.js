// The table's rows. They are made once and only updated, so that the focus stays on them.

import { byId, el, fill } from "./elements.js";
import { VERDICTS } from "./given.js";
import { choose, chose, chosen, fold, isSame, listed, listing } from "./listing.js";
import { holdersOf, nameWithin } from "./tree.js";
import { grouped, present } from "./words.js";

const EXPLAINED_IN_THE_ROW = new Set(["error", "opaque", "unsupported", "ambiguous"]);
const MOST_FAMILIES = 3;
const body = byId("samples").tBodies[0];

export function describeHeld({ counts }) {
  const verdicts = VERDICTS.filter((verdict) => counts[verdict]);
  return verdicts.map((verdict) => `${grouped(counts[verdict])} ${verdict}`).join(", ");
}

// Under its holder's row a member goes by its own name. Elsewhere it has its whole id.
function nameCell(sample, isUnderHolder) {
  const outer = sample.holder?.id ?? sample.parent;
  const own = outer ? nameWithin(sample.id, outer) : sample.id;
  const path = !isUnderHolder && own !== sample.id && el("span", { class: "path" }, `${outer}!`);
  const areMembersBelow = listing.isTree && sample.members?.every((member) => listing.samples.includes(member));
  const contents = sample.held && !areMembersBelow && describeHeld(sample.held);
  const hasReason = EXPLAINED_IN_THE_ROW.has(sample.verdict);
  const reasonClass = sample.verdict === "error" ? "note error" : "note";
  return [
    listing.isTree && sample.members?.length > 0 && foldButton(sample),
    el("span", { class: "name" }, path, own),
    hasReason && el("span", { class: reasonClass }, sample.reason),
    contents && el("span", { class: "note" }, `inside: ${contents}`),
  ];
}

function foldButton(sample) {
  const state = { "aria-label": "Members", "aria-expanded": String(!sample.isFolded) };
  return el("button", { class: "fold", tabindex: -1, ...state });
}

function familyCell(sample) {
  const families = sample.held?.families ?? [];
  const more = families.length > MOST_FAMILIES ? ` and ${families.length - MOST_FAMILIES} more` : "";
  const [shared] = sample.verdict === "known" ? [] : (sample.shares ?? []);
  return [
    present(sample.nearest) &&
      el("span", { class: sample.verdict === "known" ? "nearest" : "nearest faint" }, sample.nearest),
    shared && el("span", { class: "note" }, `shares ${shared}`),
    families.length > 0 &&
      el("b", { class: "holds known" }, `holds ${families.slice(0, MOST_FAMILIES).join(", ")}${more}`),
  ];
}

function drawRow(row, sample) {
  const depth = listing.isTree ? holdersOf(sample).length : 0;
  const isUnderHolder = depth > 0 && listing.samples.includes(sample.holder);
  const cells = [
    el("td", { class: "wide text" }, nameCell(sample, isUnderHolder)),
    el("td", { class: sample.isBare ? "opaque" : sample.verdict }, sample.verdict),
    el("td", { class: "family text" }, familyCell(sample)),
    el("td", {}, sample.cluster),
    el("td", { class: "number" }, sample.figures?.score || null),
  ];
  row.sample = sample;
  row.style.setProperty("--depth", depth);
  // An unchanged row is left alone, with any text that is marked in it.
  if (!cells.every((cell, at) => cell.isEqualNode(row.cells[at]))) fill(row, cells);
}

function drawRows() {
  const hadFocus = body.contains(document.activeElement);
  listing.samples.forEach((sample, at) => {
    drawRow(body.rows[at] ?? body.insertRow(), sample);
  });
  while (body.rows.length > listing.samples.length) body.deleteRow(-1);
  body.classList.toggle("tree", Boolean(listing.isTree) && listing.samples.some((each) => each.holder || each.held));
  markChosen();
  if (hadFocus) entryRow()?.focus({ preventScroll: true });
}

export const chosenRow = () => [...body.rows].find((row) => isSame(row.sample, chosen));
const entryRow = () => chosenRow() ?? body.rows[0];

// The table is one stop for the Tab key.
function markChosen() {
  const [current, entry] = [chosenRow(), entryRow()];
  for (const row of body.rows) {
    row.setAttribute("aria-current", row === current);
    row.tabIndex = row === entry ? 0 : -1;
  }
}

export function focusTable() {
  const target = entryRow() ?? byId("search");
  target.focus({ preventScroll: true });
  target.scrollIntoView({ block: "nearest" });
}

// Only when it must be, since scrolling would spoil a double click.
export function revealPanel() {
  const { top } = byId("detail").getBoundingClientRect();
  if (top < 0 || top > innerHeight - 100) byId("detail").scrollIntoView({ block: "start" });
}

function moveTo(row) {
  row?.focus();
  if (row) choose(row.sample);
}

function enterPanel(row) {
  choose(row.sample);
  byId("detail").focus({ preventScroll: true });
  revealPanel();
}

function setFolded({ sample }, isFolded) {
  if (!listing.isTree || !sample.members) return;
  const holder = isFolded && (sample.isFolded || !sample.members.length) ? sample.holder : sample;
  if (!holder?.members.length) return;
  choose(holder);
  fold([holder], isFolded);
}

const KEYS = {
  ArrowDown: (row) => moveTo(row.nextElementSibling),
  ArrowUp: (row) => moveTo(row.previousElementSibling),
  Home: () => moveTo(body.firstElementChild),
  End: () => moveTo(body.lastElementChild),
  ArrowLeft: (row) => setFolded(row, true),
  ArrowRight: (row) => setFolded(row, false),
  Enter: enterPanel,
  " ": enterPanel,
};

function onKey(event) {
  if (!(event.key in KEYS) || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  KEYS[event.key](event.target.closest("tr"));
}

function onClick(event) {
  const row = event.target.closest("tr");
  if (!row) return;
  choose(row.sample);
  if (event.target.matches(".fold")) setFolded(row, !row.sample.isFolded);
  else if (getSelection().isCollapsed) revealPanel(); // otherwise a name is being marked for copying
}

export function setUpRows() {
  listed.listen(drawRows);
  chose.listen(markChosen);
  body.onkeydown = onKey;
  body.onclick = onClick;
}
