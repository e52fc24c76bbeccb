// A family's tree of variants. A line of descent runs straight down, and a fork leaves it to the right.

import { el, faint, longList, titled } from "../elements.js";
import { counted, present } from "../words.js";
import { railed } from "./rails.js";

const LANE = 16;
const WIDEST = 128;
const BEND = 10;

export function treeOf(variants) {
  const lanes = lanesOf(variants);
  const count = Math.max(...lanes) + 1;
  const step = Math.min(LANE, WIDEST / count);
  const across = (number) => 10 + step * lanes[number];
  const largest = Math.max(...variants.map((variant) => variant.size));
  const draw = (heights) => {
    const branch = ({ parent }, number) => {
      if (!present(parent)) return null;
      const [x, y] = [across(number), heights[number]];
      const bend = Math.min(BEND, x - across(parent));
      const course = `M${across(parent)} ${heights[parent]}V${y - bend}q0 ${bend} ${bend} ${bend}H${x}`;
      return el("path", { d: course });
    };
    const dot = ({ size }, number) =>
      el("circle", { cx: across(number), cy: heights[number], r: 3.5 + 3.5 * Math.sqrt(size / largest) });
    return [variants.map(branch), variants.map(dot)];
  };
  return railed(variants.map(itemOf), 10 + step * (count - 1) + 16, draw);
}

// Each variant follows its parent, and all its descendants follow it. So its last child may keep its lane.
function lanesOf(variants) {
  const lastChild = new Map(variants.map(({ parent }, number) => [parent, number]));
  const lanes = [];
  for (const [number, { parent }] of variants.entries()) {
    lanes.push(present(parent) ? lanes[parent] + (lastChild.get(parent) === number ? 0 : 1) : 0);
  }
  return lanes;
}

function itemOf({ size, samples, about, newStrings }, number) {
  const others = size > 1 && ` and ${counted(size - 1, "other")}`;
  const summary = el("summary", {}, el("b", {}, number + 1), " ", samples[0], others, el("small", {}, about));
  const details = el("details", { class: "variant" }, summary);
  const contents = () => [
    titled("Samples", samples, textList),
    size > samples.length && faint(`These are ${samples.length} of its ${counted(size, "sample")}.`),
    titled("Some new strings", newStrings, codeList),
  ];
  details.addEventListener("toggle", () => details.append(el("div", {}, contents())), { once: true });
  return el("li", {}, details);
}

const textList = (texts) => longList(texts, (text) => el("li", { class: "text" }, text), 8);
export const codeList = (texts) => el("div", { class: "code" }, textList(texts));
