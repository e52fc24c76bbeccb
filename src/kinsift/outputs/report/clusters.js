// A card for each cluster. The served page fetches a card's contents when it is opened.

const CLUSTERS_AT_ONCE = 12;
const cards = new Map();
let clusterList = [];
let clustersShown = CLUSTERS_AT_ONCE;

function drawClusters(clusters = clusterList) {
  clusterList = clusters;
  const wanted = clusters.slice(0, clustersShown).map(cardOf);
  const shown = [...byId("clusters").children];
  // Cards that stay are left in place, with what has been opened or typed in them.
  if (!wanted.length) fill(byId("clusters"), faint("No unknown samples belong together."));
  else if (wanted.length !== shown.length || wanted.some((card, at) => card !== shown[at])) fill(byId("clusters"), ...wanted);
  byId("more-clusters").hidden = clusters.length <= clustersShown;
  byId("more-clusters").textContent = `Show more (${grouped(clusters.length - clustersShown)} left)`;
}

function showMoreClusters() {
  const next = clusterList[clustersShown];
  clustersShown += 4 * CLUSTERS_AT_ONCE;
  drawClusters();
  cardOf(next).querySelector("button").focus();
}

function openCluster(id) {
  const cluster = clusterList.find((each) => each.id === id) ?? { id };
  if (!clusterList.slice(0, clustersShown).includes(cluster)) drawClusters([cluster, ...clusterList.filter((each) => each !== cluster)]);
  const card = cardOf(cluster);
  card.querySelector("details").open = true;
  card.scrollIntoView({ block: "start" });
  card.querySelector("summary").focus({ preventScroll: true });
}

function cardOf(cluster) {
  const key = `${page.view} ${cluster.id} ${cluster.size}`;
  if (cards.has(key)) return cards.get(key);
  const contents = el("div", {}, ...(cluster.evidence ? clusterContents(cluster) : []));
  const details = el("details", cluster.evidence ? { open: "" } : {}, el("summary", {}, "What they share"), contents);
  details.ontoggle = () => details.open && !cluster.evidence && !contents.querySelector("table") && loadCluster(cluster.id, contents);
  const showSamples = async () => {
    byId("search").value = "";
    await filter({ search: "", verdict: null, cluster: cluster.id });
    backToTable();
  };
  const size = cluster.size ? counted(cluster.size, "sample") : "Its samples";
  const heading = el("h2", {}, cluster.id, copyButton("cluster's id", cluster.id), el("button", { class: "small members", onclick: showSamples }, size));
  return cards.set(key, el("article", {}, heading, details)).get(key);
}

function clusterContents(cluster) {
  const rule = cluster.rule && `${cluster.rule.join("\n")}\n`;
  return [
    el("p", { class: "faint text" }, `Nearest to ${cluster.nearest}. ${cluster.earlier ? `${grouped(cluster.earlier)} of its samples came before this batch. ` : ""}Representative: ${cluster.representative}`),
    rows(cluster.evidence),
    !cluster.evidence.length && faint("Nothing stands out that other samples lack."),
    rule && el("details", { class: "rule" }, el("summary", {}, `Draft YARA rule: ${cluster.check}`), el("pre", { tabindex: 0 }, rule)),
    rule && el("p", {}, copyButton("rule", rule, "Copy the rule")),
  ].filter(present);
}
