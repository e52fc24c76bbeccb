// Putting together the parts that the report and the workbench both have.

import { batch } from "./batch.js";
import { setUpClusters } from "./clusters.js";
import { setUpControls } from "./controls.js";
import { byId } from "./elements.js";
import { chose, listing } from "./listing.js";
import { chooseOnMap, drawMap } from "./map.js";
import { setUpPanel } from "./panel.js";
import { setUpRows } from "./rows.js";
import { drawScores } from "./scores.js";
import { present } from "./words.js";

export function drawCharts() {
  byId("charts").hidden = !listing.isBatch || !batch.samples.some((sample) => present(sample.score));
  drawMap();
  drawScores();
}

export function setUpParts({ panelExtras, clusterService } = {}) {
  setUpRows();
  setUpControls();
  setUpPanel(panelExtras);
  setUpClusters(clusterService);
  chose.listen(drawMap);
  byId("map").onclick = chooseOnMap;
  addEventListener("resize", drawCharts);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
}
