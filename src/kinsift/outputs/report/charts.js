// The map, the histograms of scores and the verdicts over time. Each is drawn at the size at which it is shown.

const MOST_LABELS = 40;
const hues = new Map();

function colour(name) {
  if (!hues.has(name)) hues.set(name, (hues.size * 137.5 + 160) % 360);
  return `hsl(${hues.get(name)} 62% ${tint("lightness")})`;
}

const onMap = ([x, y]) => [30 + x * (byId("map").clientWidth - 60), 30 + y * (byId("map").clientHeight - 50)];

function drawCharts() {
  byId("charts").hidden = page.view !== "batch" || !page.batch.samples.some((sample) => present(sample.score));
  drawMap();
  drawScores();
}

function drawMap() {
  if (byId("charts").hidden) return;
  const canvas = byId("map");
  [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const count = page.batch.samples.length;
  const size = count > 2000 ? 2 : count > 200 ? 3 : 5;
  const [groups, colours] = [new Map(), new Map([[null, tint("ink")]])];
  const mark = (name, point, shape, radius = size) => {
    const [x, y] = onMap(point);
    pen.fillStyle = pen.strokeStyle = colours.get(name) ?? colours.set(name, colour(name)).get(name);
    pen.beginPath();
    if (shape === "square") pen.rect(x - radius, y - radius, 2 * radius, 2 * radius);
    else pen.arc(x, y, radius, 0, 2 * Math.PI);
    if (shape === "ring") pen.stroke();
    else pen.fill();
    if (name !== null) (groups.get(name) ?? groups.set(name, []).get(name)).push([x, y]);
  };
  [pen.lineWidth, pen.globalAlpha] = [1.2, 0.75];
  for (const [family, point] of page.batch.known) mark(family, point, "ring");
  for (const sample of listing.all ?? []) {
    const unknown = sample.verdict === "unknown";
    if (sample.at) mark(unknown ? sample.cluster ?? null : sample.nearest, sample.at, unknown ? "square" : "dot");
  }
  pen.globalAlpha = 1;
  if (page.chosen?.at) mark(null, page.chosen.at, "ring", size + 5);
  drawLabels(pen, groups, colours);
}

// A name is written whole or not at all, so that two long ones never look alike.
function drawLabels(pen, groups, colours) {
  Object.assign(pen, { font: "12px system-ui, sans-serif", textAlign: "center", strokeStyle: tint("card"), lineWidth: 3, lineJoin: "round" });
  const [taken, room] = [[], pen.canvas.clientWidth];
  for (const [name, points] of [...groups].sort((a, b) => b[1].length - a[1].length).slice(0, MOST_LABELS)) {
    const half = pen.measureText(name).width / 2;
    const [middle, y] = points.sort((a, b) => a[0] - b[0])[points.length >> 1];
    const x = Math.min(Math.max(middle, half), room - half);
    if (2 * half > room || taken.some(([u, v, reach]) => Math.abs(u - x) < half + reach + 4 && Math.abs(v - y) < 14)) continue;
    taken.push([x, y, half]);
    pen.fillStyle = colours.get(name);
    pen.strokeText(name, x, y - 14);
    pen.fillText(name, x, y - 14);
  }
}

function chooseOnMap(event) {
  let [best, least] = [null, 18];
  for (const sample of listing.all.filter((each) => each.at)) {
    const [x, y] = onMap(sample.at);
    const distance = Math.hypot(x - event.offsetX, y - event.offsetY);
    if (distance < least) [best, least] = [sample, distance];
  }
  if (!best) return;
  choose(best);
  list({ first: PAGE_SIZE * Math.floor(listing.all.indexOf(best) / PAGE_SIZE) });
  revealPanel();
}

// Bins of equal width, with the threshold on an edge. Scores far beyond it get a bar of their own, off the axis.
function binsFor(scores) {
  const { threshold, heldOut } = page.model;
  const sorted = [...scores, ...heldOut].sort((a, b) => a - b);
  const edge = threshold ?? sorted[Math.floor(0.9 * (sorted.length - 1))];
  const low = Math.min(sorted[0], edge);
  const span = edge - low || Math.abs(edge) || 1;
  const farthestNear = sorted.findLast((score) => score <= edge + 2 * span) ?? edge;
  const step = (span + Math.max(farthestNear - edge, span / 3)) / 36;
  const below = Math.floor((edge - low) / step) + 1;
  const count = below + Math.ceil(Math.max(farthestNear - edge, span / 3) / step);
  return { count, below, at: (bin) => edge + (bin - below) * step, of: (score) => Math.min(Math.ceil((score - edge) / step) + below - 1, count) };
}

function drawScores() {
  if (byId("charts").hidden) return;
  const figure = byId("scores");
  const scored = page.batch.samples.filter((sample) => present(sample.score));
  const bins = binsFor(scored.map((sample) => sample.score));
  const far = scored.filter((sample) => bins.of(sample.score) === bins.count);
  const hasFar = far.length > 0 || page.model.heldOut.some((score) => bins.of(score) === bins.count);
  const [left, tall, room] = [4, 95, figure.clientWidth];
  const width = room - 2 * left - (hasFar ? 56 : 0);
  const x = (bin) => left + (width * bin) / bins.count;
  const text = (at, y, anchor, words) => el("text", { x: at, y, "text-anchor": anchor }, words);
  const histogram = (title, base, layers) => {
    const heights = new Array(bins.count + 1).fill(0);
    const bars = layers.flatMap(([verdict, scores]) => {
      const counts = heights.map(() => 0);
      for (const score of scores) counts[Math.max(bins.of(score), 0)]++;
      return counts.map((count, bin) => ({ verdict, bin, count, top: (heights[bin] += count) })).filter((bar) => bar.count);
    });
    const unit = tall / Math.max(1, ...heights);
    const bar = ({ verdict, bin, count, top }) => el("rect",
      { x: bin < bins.count ? x(bin) : room - 30, y: base - top * unit, width: width / bins.count - 1, height: count * unit, class: `${verdict} ${bin < bins.count ? "" : "far"}` },
      el("title", {}, counted(count, "sample")));
    return [...bars.map(bar), el("line", { x1: left, x2: left + width, y1: base, y2: base }), text(left, base - tall - 6, "start", `${title} (tallest bar: ${grouped(Math.max(...heights))})`)];
  };
  const digits = Math.min(Math.max(1 - Math.floor(Math.log10(bins.at(bins.count) - bins.at(0))) + 1, 0), 10);
  const tick = (share, anchor) => text(x(share * bins.count), 280, anchor, bins.at(share * bins.count).toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay: "negative" }));
  const highest = far.reduce((best, sample) => (sample.score > best.score ? sample : best), far[0]);
  const edge = x(bins.below);
  fill(figure,
    ...histogram("this batch", 135, VERDICTS.map((verdict) => [verdict, scored.filter((s) => s.verdict === verdict).map((s) => s.score)])),
    ...histogram("held-out training samples", 265, [["opaque", page.model.heldOut]]),
    tick(0, "start"), tick(0.5, "middle"), tick(1, "end"),
    hasFar && text(room - 2, 280, "end", "far off"),
    highest && text(room - 2, 296, "end", `${grouped(far.length)} far off, up to ${highest.figures.score}`),
    ...(present(page.model.threshold)
      ? [el("line", { x1: edge, x2: edge, y1: 14, y2: 265, class: "threshold" }), text(Math.min(Math.max(edge, 55), room - 55), 10, "middle", `threshold ${page.model.thresholdText}`)]
      : []));
}

function timeline(periods) {
  const total = ({ counts }) => Object.values(counts).reduce((sum, count) => sum + count, 0);
  const most = Math.max(...periods.map(total));
  const row = (period) => {
    const held = VERDICTS.filter((verdict) => period.counts[verdict]);
    const parts = held.map((verdict) => el("span", { class: verdict, style: `flex:${period.counts[verdict]}` }));
    const words = held.map((verdict) => `${grouped(period.counts[verdict])} ${verdict}`).join(", ");
    return [period.period, el("div", {}, el("div", { class: "bar", style: `width:${(100 * total(period)) / most}%` }, ...parts), el("small", {}, words))];
  };
  return el("div", { class: "timeline" }, rows(periods.map(row)));
}
