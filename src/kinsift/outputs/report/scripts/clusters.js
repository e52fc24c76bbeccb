// A card for each cluster.

import { copyButton } from "./copying.js";
import { byId, el, factTable, faint, fill, longList, setChildren, setText } from "./elements.js";
import { ask, UNFILTERED } from "./listing.js";
import { focusTable } from "./rows.js";
import { ruleContents } from "./rule.js";
import { counted, grouped, present, when } from "./words.js";

const SHOWN_AT_FIRST = 12;
const SHOWN_NEXT = 48;
let cards = new Map();
let clusters = [];
let shownCount = SHOWN_AT_FIRST;
// The workbench fetches a card's contents when that is opened, and lists earlier members in its collection.
let service = null;

// A cluster has `size` distinct samples. In a batch, `earlier` of those are not in it, and the rest are in `rows` rows.
export function drawClusters(found, emptyWords = "No unknown samples belong together.") {
  clusters = found;
  const ids = new Set(found.map((cluster) => cluster.id));
  cards = new Map([...cards].filter(([id]) => ids.has(id)));
  setChildren(byId("clusters"), found.length ? found.slice(0, shownCount).map(cardOf) : [faint(emptyWords)]);
  byId("more-clusters").hidden = found.length <= shownCount;
  setText(byId("more-clusters"), `Show more (${grouped(found.length - shownCount)} left)`);
}

export function withRowCounts(found, samples) {
  const rows = new Map();
  for (const { cluster } of samples) rows.set(cluster, (rows.get(cluster) ?? 0) + 1);
  return found.map((cluster) => ({ ...cluster, rows: rows.get(cluster.id) ?? 0 }));
}

function showMore() {
  const next = clusters[shownCount];
  shownCount += SHOWN_NEXT;
  drawClusters(clusters);
  cardOf(next).querySelector("button").focus();
}

export function openCluster(id) {
  const cluster = clusters.find((each) => each.id === id) ?? { id };
  const isShown = clusters.slice(0, shownCount).includes(cluster);
  if (!isShown) drawClusters([cluster, ...clusters.filter((each) => each !== cluster)]);
  const card = cardOf(cluster);
  card.querySelector("details").open = true;
  card.scrollIntoView({ block: "start" });
  card.querySelector("summary").focus({ preventScroll: true });
}

// A card outlasts a change of size, so that a name that is being typed in it does too.
function cardOf(cluster) {
  if (!cards.has(cluster.id)) cards.set(cluster.id, newCard(cluster));
  const card = cards.get(cluster.id);
  const { size, rows, earlier = 0 } = cluster;
  const copies = rows > size - earlier ? ` in ${grouped(rows)} rows, with copies` : "";
  setText(card.querySelector(".members"), size ? counted(size - earlier, "sample") + copies : "Its samples");
  setText(card.querySelector(".earlier"), `${grouped(earlier)} earlier`);
  card.querySelector(".earlier").hidden = !earlier;
  const hasChanged = present(card.size) && card.size !== size;
  card.size = size;
  if (hasChanged) card.reload?.();
  return card;
}

function newCard(cluster) {
  const { id } = cluster;
  const details = el("details", { open: !service }, el("summary", {}, "What they share"));
  const earlierList = el("div");
  const showSamples = () => ask({ ...UNFILTERED, cluster: id }).then(focusTable);
  const showEarlier = () => (service ? service.listMembers(id) : toggleEarlier(earlierList, cluster));
  const heading = el(
    "h2",
    {},
    id,
    copyButton("cluster's id", id),
    el("button", { class: "small members", onclick: showSamples }),
    el("button", { class: "small earlier", onclick: showEarlier }),
  );
  const card = el("article", {}, heading, earlierList, details);
  if (!service) details.append(el("div", {}, clusterContents(cluster)));
  else card.reload = service.fillCard(details, id);
  return card;
}

function toggleEarlier(list, { earlier, earlierMembers }) {
  const line = ([seen, sha256, name]) => el("li", { class: "text" }, name, faint(`last seen ${when(seen)} `, sha256));
  const note = earlier > earlierMembers.length && faint(`These are the latest ${grouped(earlierMembers.length)}.`);
  fill(
    list,
    !list.hasChildNodes() && [el("h3", {}, "Members from before this batch"), longList(earlierMembers, line), note],
  );
}

export function clusterContents({ nearest, representative, evidence, rule, check }) {
  const closest = present(nearest) ? `Nearest to ${nearest}.` : "No known family is near.";
  return [
    el("p", { class: "faint text" }, `${closest} Representative: ${representative}`),
    factTable(evidence),
    !evidence.length && faint("Nothing stands out that other samples lack."),
    ruleContents(rule, check),
  ];
}

export function setUpClusters(clusterService = null) {
  service = clusterService;
  byId("more-clusters").onclick = showMore;
}
