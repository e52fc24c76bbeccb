// Where the workbench starts.

import { setUpParts } from "../parts.js";
import { clusterService } from "./cards.js";
import { setUpDropping } from "./dropping.js";
import { setUpNamings } from "./naming.js";
import { setUpQueue } from "./queue.js";
import { panelExtras } from "./remembered.js";
import { drawBatch, setUpViews } from "./views.js";
import { watch } from "./watch.js";

setUpParts({ panelExtras, clusterService });
setUpViews();
setUpQueue();
setUpDropping();
setUpNamings();
drawBatch();
watch();
