// Where the report starts.

import { batch, setTrees } from "./batch.js";
import { drawClusters, withRowCounts } from "./clusters.js";
import { REPORT } from "./given.js";
import { list } from "./listing.js";
import { setModel } from "./model.js";
import { drawCharts, setUpParts } from "./parts.js";
import { Tree } from "./tree.js";
import { counted, when } from "./words.js";

const tree = new Tree();
for (const sample of REPORT.samples) tree.add(sample);
setTrees([tree]);
batch.known = REPORT.known;
setModel(REPORT.model, `${counted(REPORT.samples.length, "sample")}, judged on ${when(REPORT.written)}. `);
setUpParts();
drawClusters(withRowCounts(REPORT.clusters, batch.samples));
list().then(drawCharts);
