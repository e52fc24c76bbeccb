// Making elements. Strings only ever become text nodes, so nothing from a sample can become markup.

import { present } from "./words.js";

const SHAPES = new Set(["svg", "g", "rect", "line", "path", "circle", "text", "title"]);
const RIGHT_TO_LEFT = "[\\u0590-\\u08ff\\ufb1d-\\ufdff\\ufe70-\\ufefc\\u{10800}-\\u{10fff}\\u{1e800}-\\u{1efff}]+";
const RIGHT_TO_LEFT_WORDS = new RegExp(`(${RIGHT_TO_LEFT}(?: ${RIGHT_TO_LEFT})*)`, "u");

export const byId = (id) => document.getElementById(id);

export function el(tag, attributes = {}, ...children) {
  const isShape = SHAPES.has(tag);
  const node = isShape ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (present(value)) node.setAttribute(name, value);
  }
  return fill(node, children);
}

// A child is a node, a text, a list of children, or nothing.
export function fill(node, ...children) {
  const content = document.createDocumentFragment();
  for (const child of children.flat(Number.POSITIVE_INFINITY).filter(present)) {
    content.append(typeof child === "string" && node instanceof HTMLElement ? isolated(child) : child);
  }
  node.replaceChildren(content);
  return node;
}

// Words that run from right to left would otherwise drag the numbers and punctuation beside them along.
function isolated(text) {
  const parts = text.split(RIGHT_TO_LEFT_WORDS);
  if (parts.length === 1) return text;
  const line = document.createElement("span");
  line.append(...parts.map((part, at) => (at % 2 ? Object.assign(el("bdi"), { textContent: part }) : part)));
  return line;
}

// Text that stays is left alone, or a screen reader would read it out again.
export function setText(node, text) {
  if (node.textContent !== text) fill(node, text);
}

// Children that stay are left in place, with the focus and all that has been opened or typed in them.
export function setChildren(node, wanted) {
  const kept = new Set(wanted);
  for (const child of [...node.children]) if (!kept.has(child)) child.remove();
  let next = node.firstElementChild;
  for (const child of wanted) {
    if (child === next) next = next.nextElementSibling;
    else node.insertBefore(child, next);
  }
}

export const faint = (...children) => el("p", { class: "faint" }, children);
export const notice = (...children) => el("p", { class: "notice" }, children);
export const failure = (error) => el("p", { class: "error", role: "alert" }, error.message);
export const smallButton = (words, onclick) => el("button", { type: "button", class: "small", onclick }, words);
export const titled = (title, items, draw) => items?.length > 0 && [el("h3", {}, title), draw(items)];
export const tint = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

// The cell at `wide`, by default the last, takes the spare width and keeps its spaces.
export function factTable(rows, wide = -1) {
  const cell = (value, at, all) => {
    const isWide = at === (wide + all.length) % all.length;
    return isWide ? el("td", { class: "wide text" }, value) : el("td", {}, el("span", {}, value));
  };
  const lines = rows.map((values) => el("tr", {}, values.map(cell)));
  return el("table", { class: "facts" }, lines);
}

// A list whose later items wait behind a button.
export function longList(items, draw, atFirst = 30) {
  const list = el("ul", { class: "plain", tabindex: -1 }, items.slice(0, atFirst).map(draw));
  const showAll = () => fill(list, items.map(draw)).focus({ preventScroll: true });
  if (items.length > atFirst) list.append(el("li", {}, smallButton(`Show all ${items.length}`, showAll)));
  return list;
}
