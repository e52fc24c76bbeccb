// A list with a drawing in its margin. The browser lays the text out, and the drawing follows it.

import { el, fill } from "../elements.js";

const FIRST_LINE_MIDDLE = 13;

// `draw` is given the height at which each item begins, and gives the shapes.
export function railed(items, margin, draw) {
  const drawing = el("svg", { "aria-hidden": "true", style: `width: ${margin}px` });
  const list = el("ol", { style: `padding-left: ${margin}px` }, items);
  const redraw = () => fill(drawing, draw(items.map((item) => item.offsetTop + FIRST_LINE_MIDDLE)));
  new ResizeObserver(redraw).observe(list);
  return Object.assign(el("div", { class: "railed" }, drawing, list), { redraw });
}
