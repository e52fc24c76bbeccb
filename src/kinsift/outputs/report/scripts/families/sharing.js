// The map of shared code: a card for each group of linked families, with an arc for each link.

import { el, faint, smallButton } from "../elements.js";
import { grouped } from "../words.js";
import { railed } from "./rails.js";

const MARGIN = 96;
const GROUPS_AT_ONCE = 24;

// `nameOf` gives a family's element. The map's `mark` lights the links of a family.
export function sharingMap({ groups, links, sizes }, nameOf) {
  const linksOf = new Map(groups.flat().map((family) => [family, []]));
  for (const link of links) linksOf.get(link[0]).push(link);
  const cards = new Map();
  const grid = el("div", { class: "groups" });
  const more = smallButton("", () => showMore()?.querySelector("button")?.focus());
  let marked = null;

  function cardOf(group) {
    if (!cards.has(group)) {
      const groupLinks = group.flatMap((family) => linksOf.get(family));
      const card = groupCard(group, groupLinks, nameOf, () => marked);
      cards.set(group, card);
      grid.append(card);
      more.textContent = `Show more (${grouped(groups.length - cards.size)} groups left)`;
      more.hidden = cards.size === groups.length;
    }
    return cards.get(group);
  }

  function showMore() {
    const next = groups.filter((group) => !cards.has(group)).slice(0, GROUPS_AT_ONCE);
    return next.map(cardOf)[0];
  }

  function mark(family) {
    marked = family;
    const group = groups.find((each) => each.includes(family));
    if (group) cardOf(group);
    for (const card of cards.values()) card.light();
  }

  showMore();
  const alone = sizes.filter((_, family) => !linksOf.has(family)).length;
  const nothing = faint(`${sizes.length === 1 ? "It shares" : "They share"} code with no other family.`);
  const rest = alone > 0 && faint(`Families that share code with no other, and are left out here: ${grouped(alone)}.`);
  return Object.assign(el("div", {}, groups.length ? [grid, el("nav", {}, more), rest] : nothing), { mark });
}

function groupCard(group, links, nameOf, marked) {
  const rows = new Map(group.map((family, row) => [family, row]));
  let pointedAt = null;
  const pointAt = (family) => () => {
    pointedAt = family;
    drawing.redraw();
  };
  const itemOf = (family) => {
    const item = el("li", { onpointerenter: pointAt(family), onpointerleave: pointAt(null) }, nameOf(family));
    item.addEventListener("focusin", pointAt(family));
    item.addEventListener("focusout", pointAt(null));
    return item;
  };
  const items = group.map(itemOf);
  const edge = MARGIN - 12;
  const draw = (heights) => {
    const isLit = (link) => link.slice(0, 2).includes(pointedAt ?? marked());
    const arc = (link) => {
      const [top, bottom] = [heights[rows.get(link[0])], heights[rows.get(link[1])]].sort((a, b) => a - b);
      const radius = (bottom - top) / 2;
      const reach = (edge - 6) * Math.tanh(radius / edge);
      const course = `M${edge} ${top}A${reach} ${radius} 0 0 0 ${edge} ${bottom}`;
      return el("path", { d: course, class: isLit(link) && "lit", style: `stroke-width: ${1 + 6 * link[2]}` });
    };
    const litLast = links.toSorted((a, b) => isLit(a) - isLit(b));
    return [litLast.map(arc), heights.map((y) => el("circle", { cx: edge, cy: y, r: 4.5 }))];
  };
  const drawing = railed(items, MARGIN, draw);
  const light = () => {
    for (const [row, item] of items.entries()) item.setAttribute("aria-current", group[row] === marked());
    drawing.redraw();
  };
  return Object.assign(el("article", {}, drawing), { light });
}
