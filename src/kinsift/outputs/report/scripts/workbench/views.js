// The views of the dropped files, the collection and the families, and keeping the one that is shown up to date.

import { batch, listBatch } from "../batch.js";
import { drawClusters, withRowCounts } from "../clusters.js";
import { byId } from "../elements.js";
import { list, setSource } from "../listing.js";
import { drawCharts } from "../parts.js";
import { drawCollection, listCollection } from "./collection.js";
import { isReading, updateVerdicts } from "./dropped.js";
import { drawFamilyView } from "./family-view.js";
import { changed, service } from "./watch.js";

const REST_PER_WORK = 3;

export let view = "batch";
let running = null;
let waiting = null;
let following = null;
let restsUntil = 0;

const isCollectionShown = () => view === "collection";

export function showView(wanted) {
  view = wanted;
  for (const button of byId("views").children) button.setAttribute("aria-pressed", button.dataset.view === view);
  byId("families").hidden = view !== "families";
  document.querySelector("main").hidden = view === "families";
  if (view === "families") return drawFamilyView();
  byId("search").placeholder = `Names, hashes, families, reasons${view === "batch" ? ", evidence" : ""}`;
  byId("status").hidden = true;
  setSource(view === "batch" ? listBatch : listCollection);
  drawCharts();
  drawClusters([], "Looking …");
  if (view === "collection") return drawCollection(isCollectionShown);
  refresh();
  return drawBatch();
}

export async function drawBatch(trouble) {
  if (view !== "batch") return;
  await list();
  if (view !== "batch") return;
  drawCharts();
  drawClusters(withRowCounts(batch.clusters, batch.samples), trouble);
}

async function refreshView() {
  if (view === "families") return drawFamilyView();
  if (view === "collection") return drawCollection(isCollectionShown);
  // Clusters and the map come once the queue is empty.
  const trouble = isReading() ? undefined : await updateVerdicts(service?.model.digest).catch((error) => error.message);
  await drawBatch(trouble);
}

// One at a time, and one more for all that changes meanwhile.
export function refresh() {
  waiting ??= Promise.resolve(running).then(() => {
    waiting = null;
    running = refreshView().catch(reportError);
    return running;
  });
  return waiting;
}

// A busy feed changes the collection all the time, and listing a large one must not take the service's whole time.
function followChange() {
  if (following) return;
  following = setTimeout(async () => {
    following = null;
    const start = performance.now();
    await refresh();
    restsUntil = performance.now() + REST_PER_WORK * (performance.now() - start);
  }, restsUntil - performance.now());
}

export function setUpViews() {
  for (const button of byId("views").children) button.onclick = () => showView(button.dataset.view);
  changed.listen(followChange);
}
