// The histograms of scores. They are drawn at the size at which they are shown.

import { batch } from "./batch.js";
import { byId, el, fill } from "./elements.js";
import { VERDICTS } from "./given.js";
import { model } from "./model.js";
import { counted, grouped, present } from "./words.js";

const BINS = 36;
const MARGIN = 4;
const TALLEST = 95;
const ROOM_FOR_FAR = 56;
const LINES = { batch: 135, heldOut: 265, ticks: 280, farNote: 296 };
const figure = byId("scores");

const text = (x, y, anchor, words) => el("text", { x, y, "text-anchor": anchor }, words);

// Bins of equal width, with the threshold on an edge. Scores far beyond it get the bin `count`, off the axis.
function binsFor(scores) {
  const sorted = [...scores, ...model.heldOut].sort((a, b) => a - b);
  const edge = model.threshold ?? sorted[Math.floor(0.9 * (sorted.length - 1))];
  const low = Math.min(sorted[0], edge);
  const span = edge - low || Math.abs(edge) || 1;
  const farthestNear = sorted.findLast((score) => score <= edge + 2 * span) ?? edge;
  const beyond = Math.max(farthestNear - edge, span / 3);
  const step = (span + beyond) / BINS;
  const below = Math.floor((edge - low) / step) + 1;
  const count = below + Math.ceil(beyond / step);
  const of = (score) => Math.max(Math.min(Math.ceil((score - edge) / step) + below - 1, count), 0);
  const hasFar = of(sorted.at(-1)) === count;
  const binWidth = (figure.clientWidth - 2 * MARGIN - (hasFar ? ROOM_FOR_FAR : 0)) / count;
  const scoreAt = (bin) => edge + (bin - below) * step;
  return { count, below, hasFar, binWidth, of, scoreAt, x: (bin) => MARGIN + bin * binWidth };
}

// Each layer is a verdict, which gives its colour, and scores.
function histogram(bins, title, base, layers) {
  const heights = new Array(bins.count + 1).fill(0);
  const bars = [];
  for (const [verdict, scores] of layers) {
    const counts = heights.map(() => 0);
    for (const score of scores) counts[bins.of(score)]++;
    counts.forEach((count, bin) => {
      heights[bin] += count;
      if (count) bars.push({ verdict, bin, count, top: heights[bin] });
    });
  }
  const unit = TALLEST / Math.max(1, ...heights);
  const rectangle = ({ verdict, bin, count, top }) => {
    const x = bin < bins.count ? bins.x(bin) : figure.clientWidth - 30;
    const place = { x, y: base - top * unit, width: bins.binWidth - 1, height: count * unit };
    return el("rect", { ...place, class: verdict }, el("title", {}, counted(count, "sample")));
  };
  return [
    bars.map(rectangle),
    el("line", { x1: MARGIN, x2: bins.x(bins.count), y1: base, y2: base }),
    text(MARGIN, base - TALLEST - 6, "start", `${title} (tallest bar: ${grouped(Math.max(...heights))})`),
  ];
}

function ticks(bins) {
  const magnitude = Math.floor(Math.log10(bins.scoreAt(bins.count) - bins.scoreAt(0)));
  const digits = Math.min(Math.max(2 - magnitude, 0), 10);
  const format = { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay: "negative" };
  const tick = (bin, anchor) => text(bins.x(bin), LINES.ticks, anchor, bins.scoreAt(bin).toLocaleString("en", format));
  return [tick(0, "start"), tick(bins.count / 2, "middle"), tick(bins.count, "end")];
}

function farNotes(far) {
  const right = figure.clientWidth - 2;
  const highest = far.reduce((best, sample) => (sample.score > best.score ? sample : best), far[0]);
  const note = highest && `${grouped(far.length)} far off, up to ${highest.figures.score}`;
  return [text(right, LINES.ticks, "end", "far off"), note && text(right, LINES.farNote, "end", note)];
}

function threshold(x) {
  const middle = Math.min(Math.max(x, 55), figure.clientWidth - 55);
  const line = el("line", { x1: x, x2: x, y1: 14, y2: LINES.heldOut, class: "threshold" });
  return [line, text(middle, 10, "middle", `threshold ${model.thresholdText}`)];
}

export function drawScores() {
  if (byId("charts").hidden) return;
  const scored = batch.samples.filter((sample) => present(sample.score));
  const bins = binsFor(scored.map((sample) => sample.score));
  const scoresOf = (verdict) => scored.filter((sample) => sample.verdict === verdict).map((sample) => sample.score);
  const layers = VERDICTS.map((verdict) => [verdict, scoresOf(verdict)]);
  fill(
    figure,
    histogram(bins, "this batch", LINES.batch, layers),
    histogram(bins, "held-out training samples", LINES.heldOut, [["opaque", model.heldOut]]),
    ticks(bins),
    bins.hasFar && farNotes(scored.filter((sample) => bins.of(sample.score) === bins.count)),
    present(model.threshold) && threshold(bins.x(bins.below)),
  );
}
