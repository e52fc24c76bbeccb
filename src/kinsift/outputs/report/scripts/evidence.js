// The panel's part that `kinsift explain` prints.

import { el, factTable, faint, titled } from "./elements.js";
import { REPORT } from "./given.js";
import { model } from "./model.js";
import { counted, present } from "./words.js";

const BOX = { width: 150, height: 30, gap: 35, step: 36, letters: 23 };

// Evidence speaks for one verdict, so it is put away while a changed model gives another.
export const hasEvidence = ({ explained, verdict, family }) =>
  Boolean(explained) && explained.verdict === verdict && explained.family === family;

export function evidenceOf(sample) {
  const madeOf = titled("What it is made of", sample.explained?.composition, composition);
  if (!hasEvidence(sample)) return madeOf;
  const { nearest, picture, neighbours, evidence, new: novel, graph, attended, aside } = sample.explained;
  const withSpread = ([weight, kind, text, families]) => [
    weight,
    kind,
    families > 1 ? `${text} [in ${families} families]` : text,
  ];
  const common = Object.entries(aside).filter(([, count]) => count);
  const isSharing = sample.verdict !== "known" && sample.shares_code_with?.some(({ family }) => family === nearest);
  const forNearest = isSharing ? `What it shares with ${nearest}` : `Evidence for ${nearest}`;
  const limit = `Up to ${model.top} pieces of each kind are shown${REPORT ? "; kinsift explain --top lists more" : ""}. `;
  return [
    madeOf,
    picture && el("img", { src: `data:image/png;base64,${picture}`, alt: "Saliency" }),
    titled("Nearest known samples", neighbours, factTable),
    titled(isSharing ? "What differs" : "What is new in it", novel, factTable),
    titled(present(nearest) ? forNearest : "Evidence", evidence.map(withSpread), factTable),
    titled("Callers and callees of the best match (green ones match too)", graph, neighbourhood),
    titled("Calls attended to", attended, factTable),
    common.length > 0 &&
      faint(`Set aside as common: ${common.map(([kind, count]) => counted(count, kind)).join(", ")}.`),
    evidence.length + novel.length > 0 && faint(limit, REPORT?.note),
  ];
}

function composition(parts) {
  const grey = (at) => `color-mix(in srgb, var(--faint) ${Math.max(70 - 20 * at, 15)}%, var(--card))`;
  const bar = parts.map(([name, share], at) => {
    const colour = name === "own code" ? "var(--accent)" : grey(at);
    return el("span", { style: `flex:${share};background:${colour}`, title: name });
  });
  const words = parts.map(([, , described]) => described).join(", ");
  return el("div", { class: "composition" }, el("div", { class: "bar" }, bar), el("p", {}, words));
}

function neighbourhood(nodes) {
  const withRole = (roles) => nodes.filter(([role]) => roles.includes(role));
  const columns = [["caller"], ["centre"], ["callee", "import"]].map(withRole);
  const height = BOX.step * Math.max(...columns.map((column) => column.length));
  const shapes = columns.map((column, side) =>
    column.map((node, at) => {
      const x = side * (BOX.width + BOX.gap);
      const y = height / 2 + (at - (column.length - 1) / 2) * BOX.step;
      const [x1, x2] = side ? [x - BOX.gap, x] : [x + BOX.width + BOX.gap, x + BOX.width];
      return [side !== 1 && el("line", { x1, y1: height / 2, x2, y2: y }), box(node, x, y)];
    }),
  );
  const viewBox = `0 0 ${3 * BOX.width + 2 * BOX.gap} ${height}`;
  return el("svg", { viewBox, class: "graph", role: "img", "aria-label": "Call-graph neighbourhood" }, shapes);
}

function box([role, text, counterpart], x, y) {
  const shortened = (line) => (line.length > BOX.letters ? `${line.slice(0, BOX.letters - 1)}…` : line);
  const label = (line, dy) => el("text", { x: x + BOX.width / 2, y: y + dy, "text-anchor": "middle" }, shortened(line));
  const place = { x: x + 1, y: y - BOX.height / 2, width: BOX.width - 2, height: BOX.height, rx: 5 };
  const frame = el("rect", { ...place, class: counterpart ? `${role} matched` : role });
  const labels = counterpart ? [label(text, -2), label(`= ${counterpart}`, 10)] : label(text, 4);
  return el("g", {}, el("title", {}, text), frame, labels);
}
