// The map of the samples. It is drawn at the size at which it is shown.

import { batch } from "./batch.js";
import { byId, tint } from "./elements.js";
import { chosen, listing, turnTo, userAsked } from "./listing.js";
import { revealPanel } from "./rows.js";

const MOST_LABELS = 40;
const LABEL_HEIGHT = 14;
const CLICK_REACH = 18;
const GOLDEN_ANGLE = 137.5;
const canvas = byId("map");
const hues = new Map();

function colour(name) {
  if (name === null) return tint("ink");
  if (!hues.has(name)) hues.set(name, (hues.size * GOLDEN_ANGLE + 160) % 360);
  return `hsl(${hues.get(name)} 62% ${tint("lightness")})`;
}

const placedSamples = () => (listing.passing ?? []).filter((sample) => sample.at);

function projection() {
  const { clientWidth, clientHeight } = canvas;
  return ([x, y]) => [30 + x * (clientWidth - 60), 30 + y * (clientHeight - 50)];
}

// By family or cluster. Unknown samples that are in no cluster are under null.
function marksByName() {
  const onMap = projection();
  const groups = new Map();
  const add = (name, point, shape) => {
    if (!groups.has(name)) groups.set(name, []);
    groups.get(name).push({ point: onMap(point), shape });
  };
  for (const [family, point] of batch.known) add(family, point, "ring");
  for (const { verdict, cluster, nearest, at } of placedSamples()) {
    if (verdict === "unknown") add(cluster ?? null, at, "square");
    else add(nearest, at, "dot");
  }
  return groups;
}

export function drawMap() {
  if (byId("charts").hidden) return;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const count = batch.samples.length;
  const radius = count > 2000 ? 2 : count > 200 ? 3 : 5;
  const groups = marksByName();
  Object.assign(pen, { lineWidth: 1.2, globalAlpha: 0.75 });
  for (const [name, marks] of groups) {
    pen.fillStyle = pen.strokeStyle = colour(name);
    for (const mark of marks) drawMark(pen, mark, radius);
  }
  Object.assign(pen, { strokeStyle: colour(null), globalAlpha: 1 });
  if (chosen?.at) drawMark(pen, { point: projection()(chosen.at), shape: "ring" }, radius + 5);
  groups.delete(null);
  drawLabels(pen, groups);
}

function drawMark(pen, { point: [x, y], shape }, radius) {
  pen.beginPath();
  if (shape === "square") pen.rect(x - radius, y - radius, 2 * radius, 2 * radius);
  else pen.arc(x, y, radius, 0, 2 * Math.PI);
  if (shape === "ring") pen.stroke();
  else pen.fill();
}

// A name is written whole or not at all, so that two long ones never look alike.
function drawLabels(pen, groups) {
  Object.assign(pen, { font: "12px system-ui, sans-serif", textAlign: "center" });
  Object.assign(pen, { strokeStyle: tint("card"), lineWidth: 3, lineJoin: "round" });
  const room = canvas.clientWidth;
  const taken = [];
  const largest = [...groups].sort((a, b) => b[1].length - a[1].length).slice(0, MOST_LABELS);
  for (const [name, marks] of largest) {
    const half = pen.measureText(name).width / 2;
    const [middle, y] = marks.map((mark) => mark.point).sort((a, b) => a[0] - b[0])[marks.length >> 1];
    const x = Math.min(Math.max(middle, half), room - half);
    const overlaps = (other) => Math.abs(other.x - x) < half + other.half + 4 && Math.abs(other.y - y) < LABEL_HEIGHT;
    if (2 * half > room || taken.some(overlaps)) continue;
    taken.push({ x, y, half });
    pen.fillStyle = colour(name);
    pen.strokeText(name, x, y - LABEL_HEIGHT);
    pen.fillText(name, x, y - LABEL_HEIGHT);
  }
}

export function chooseOnMap({ offsetX, offsetY }) {
  const onMap = projection();
  let nearest = { sample: null, distance: CLICK_REACH };
  for (const sample of placedSamples()) {
    const [x, y] = onMap(sample.at);
    const distance = Math.hypot(x - offsetX, y - offsetY);
    if (distance < nearest.distance) nearest = { sample, distance };
  }
  if (!nearest.sample) return;
  userAsked.send();
  turnTo(nearest.sample).then(revealPanel);
}
