// Putting the parts together.

function drawAbout() {
  const { name, written, digest, families, takes, method } = page.model;
  const model = `${name ? `Model ${name} of ${when(written)}` : "A model in memory"} (${digest.slice(0, 8)})`;
  const batch = REPORT ? `${counted(REPORT.samples.length, "sample")}, judged on ${when(REPORT.written)}. ` : "";
  const text = `${batch}${model}: ${grouped(families)} ${families === 1 ? "family" : "families"} of ${takes}, method ${method}.`;
  if (byId("about").textContent !== text) byId("about").textContent = text;
}

async function drawBatch() {
  await list();
  drawCharts();
  drawClusters(page.batch.clusters);
}

setUpTable();
byId("map").onclick = chooseOnMap;
byId("more-clusters").onclick = showMoreClusters;
onresize = drawCharts;
matchMedia("(prefers-color-scheme: dark)").onchange = drawCharts;
if (REPORT) drawAbout();
else setUpWorkbench();
drawBatch();
