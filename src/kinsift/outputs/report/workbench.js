// What only the served page has: the service's state, the collection, comparing, and naming a cluster.

const POLL_MILLISECONDS = 5000;
let pinned = null; // the sample that others are compared with

async function refreshState() {
  try {
    const earlier = page.model?.digest;
    page.service = await get("state");
    [page.model, page.trouble] = [page.service.model, null];
    drawAbout();
    drawService();
    if (earlier && earlier !== page.model.digest) drawPanel();
  } catch (error) {
    page.trouble = error;
  }
  const stale = page.service?.stale && `The model's file cannot be used: ${page.service.stale}. Answers still come from the model of ${when(page.model.written)}.`;
  showTrouble(page.trouble?.message ?? page.service?.fault ?? stale);
}

function showTrouble(message) {
  byId("trouble").hidden = !message;
  if (message && byId("trouble").textContent !== message) byId("trouble").textContent = message;
}

const reporting = (promise) => promise.catch((error) => showTrouble(error.message));

function drawService() {
  const { collection } = page.service;
  byId("keeping").textContent = collection.written
    ? `They are read, never run. ${collection.name} remembers their hashes, features and verdicts, but not their bytes.`
    : "They are read, never run, and not kept. To remember them, start the service with --collection.";
  byId("views").hidden = !collection.exists;
}

async function showView(view) {
  page.view = view;
  for (const button of byId("views").children) button.setAttribute("aria-pressed", button.dataset.view === view);
  Object.assign(asked, { verdict: null, cluster: null, first: 0 });
  byId("search").placeholder = `Names, hashes, families, reasons${view === "batch" ? ", evidence" : ""}`;
  byId("status").hidden = view === "batch";
  await (view === "batch" ? drawBatch() : drawCollection());
}

const listCollection = (query) => reporting(get("samples", query));

async function drawCollection() {
  drawCharts();
  const [status] = await Promise.all([reporting(get("status")), list()]);
  if (!status || page.view !== "collection") return;
  fill(byId("status"),
    el("h2", {}, "Verdicts over time", el("small", {}, `As samples got them on arrival. ${page.service.collection.name} holds ${counted(status.samples, "sample")}.`)),
    ...status.warnings.map(({ message }) => el("p", { class: "notice error" }, message)),
    ...status.notes.map((note) => el("p", { class: "notice" }, note)),
    timeline(status.periods),
    !status.warnings.length && faint("No sign of drift or of a surge."));
  drawClusters(status.clusters);
}

// Clusters and the map come once the queue is empty. A verdict that has changed loses its evidence, which was for the old one.
let latestOverview = 0;
async function refreshBatch() {
  const turn = ++latestOverview;
  if (page.view === "batch") await drawBatch();
  const keys = [...new Set(page.batch.samples.map((sample) => sample.key).filter(Boolean))];
  const overview = keys.length && (await reporting(post("overview", {}, { keys })));
  if (!overview || turn !== latestOverview) return;
  page.batch.samples = page.batch.samples.map((sample) => {
    const latest = overview.samples[sample.key];
    if (!latest || !present(sample.score)) return sample;
    const [same, at] = [latest.model === sample.model, overview.places[sample.key]];
    const updated = same ? { ...sample, cluster: latest.cluster, at } : { ...latest, id: sample.id, job: sample.job, at };
    if (sample === page.chosen) page.chosen = updated;
    return updated;
  });
  Object.assign(page.batch, { known: overview.known, clusters: overview.clusters });
  if (page.view !== "batch") return;
  drawPanel();
  await drawBatch();
}

// A part of the page that is filled in when its answer comes.
function awaiting(promise, draw) {
  const part = el("div", {}, faint("Looking …"));
  promise.then((answer) => fill(part, ...draw(answer)), (error) => fill(part, failure(error)));
  return part;
}

function rememberedPart(sample) {
  const compareWith = (match) => el("button", { class: "small", "aria-label": `Compare with ${match.id}`, onclick: () => pin(match) }, "Compare");
  const match = (each) => [each.distance, each.family ?? each.cluster ?? each.verdict, el("span", {}, `${each.id} `, each.key ? compareWith(each) : el("small", {}, "(in the model)"))];
  return awaiting(get("sample", { view: page.view, key: sample.key }), ({ similar, sightings }) => [
    ...titled("Most similar samples", similar.map(match), rows),
    ...titled("Seen", sightings.map(([seen, name, verdict]) => [when(seen), verdict, name]), rows),
    !sample.neighbours && present(sample.score) && faint("Its file was not kept. Drop it again to see its evidence."),
  ]);
}

function pin(sample) {
  pinned = sample;
  drawPanel();
  byId("comparison").querySelector("button").focus();
}

function comparisonPart(sample) {
  if (!present(sample.score)) return null;
  const part = (...children) => el("div", { id: "comparison" }, ...children);
  const button = (words, target) => el("button", { class: "small", onclick: () => pin(target) }, words);
  if (!pinned) return part(button("Compare with another sample", sample));
  if (pinned.key === sample.key) return part(el("p", { class: "notice" }, "Now choose the other sample in the table. ", button("Cancel", null)));
  const draw = ({ distance, channels, shared, features }) => [
    el("p", {}, `Distance ${distance}`),
    channels.length > 0 && rows([["rare pieces", "only here", "in both", "only there"], ...channels.map(([name, ...counts]) => [name, ...counts.map(grouped)])], 0),
    features.length > 0 && rows([["scaled feature", "here", "there"], ...features], 0),
    ...titled("In both, and in no known family", shared, rows),
  ];
  return part(el("h3", { class: "text" }, `Compared with ${pinned.id} `, button("Close", null)), awaiting(get("compare", { first: sample.key, second: pinned.key }), draw));
}

function loadCluster(id, contents) {
  const view = page.view;
  fill(contents, awaiting(get("cluster", { view, id }), (cluster) => [...clusterContents(cluster), page.service.edit && namingForm(view, cluster.id)]));
}

function namingForm(view, cluster) {
  const field = el("input", { required: "", size: 14, autocomplete: "off" });
  const outcome = el("div", { role: "status" });
  const apply = async (family, previewed) => {
    fill(outcome, faint("Enrolling …"));
    await post("name", { view }, { cluster, family, previewed }).then((named) => showNaming(cluster, family, named), (error) => fill(outcome, failure(error)));
  };
  const onsubmit = (event) => {
    event.preventDefault();
    const family = field.value;
    fill(outcome, awaiting(post("preview", { view }, { cluster, family }), ({ lines, outcome: previewed }) => [
      el("ul", {}, ...lines.map((line) => el("li", { class: "text" }, line))),
      el("button", { type: "button", onclick: () => apply(family, previewed) }, `Enrol as ${family}`),
    ]));
  };
  field.oninput = () => fill(outcome);
  return el("form", { class: "naming", onsubmit }, el("label", {}, "Name it as a family ", field), " ", el("button", {}, "Preview"), outcome);
}

// Each naming has a line and a button of its own, so no second click can reach another.
function showNaming(cluster, family, { lines, receipt }) {
  const words = el("span", {}, `${cluster} is now ${family}: ${lines.join("; ")}.`);
  const button = el("button", { class: "undo" }, `Undo naming ${family}`);
  const line = el("p", { class: "notice", tabindex: -1 }, words, " ", receipt && button);
  button.onclick = async () => {
    line.focus();
    button.hidden = true;
    words.textContent = await post("undo", {}, { receipt }).then(() => `Undone: naming ${cluster} ${family}.`, (error) => ((button.hidden = false), error.message));
    await afterEdit();
  };
  byId("namings").append(line);
  line.focus();
  return afterEdit();
}

async function afterEdit() {
  cards.clear();
  await refreshState();
  asked.cluster = null;
  await refreshBatch();
  if (page.view === "collection") await drawCollection();
}

function setUpWorkbench() {
  setUpQueue();
  for (const button of byId("views").children) button.onclick = () => showView(button.dataset.view);
  byId("views").hidden = true;
  byId("sign-in").onsubmit = async (event) => {
    event.preventDefault();
    await refreshState();
    if (!page.trouble && queue.failed.length) enqueue(queue.failed.splice(0));
  };
  refreshState();
  // Not while the token is being typed.
  setInterval(() => document.hidden || document.activeElement === byId("token") || refreshState(), POLL_MILLISECONDS);
}
