"use strict";
// Strings are only ever appended as text nodes, so nothing from a sample can become markup.

const byId = (id) => document.getElementById(id);
const { report: REPORT, verdicts: VERDICTS } = JSON.parse(byId("data").textContent);
const SHAPES = new Set(["svg", "g", "rect", "line", "text", "title"]);

// All that the parts of the page share. `batch` is the report's samples, or those dropped on the served page.
const page = {
  model: REPORT?.model ?? null,
  batch: REPORT ?? { samples: [], known: [], clusters: [] },
  view: "batch",
  chosen: null,
  service: null,
};

const present = (value) => value !== null && value !== undefined && value !== false;

function el(tag, attributes, ...children) {
  const node = SHAPES.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children.filter(present));
  return node;
}

const fill = (node, ...children) => node.replaceChildren(...children.filter(present));
const grouped = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
const when = (moment) => `${moment.slice(0, 10)} ${moment.slice(11, 16)} UTC`;
const faint = (...children) => el("p", { class: "faint" }, ...children);
const failure = (error) => el("p", { class: "error", role: "alert" }, error.message);
const tint = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

// The cell at `wide`, by default the last, takes the spare width and keeps its spaces.
function rows(cells, wide = -1) {
  const cell = (value, at, all) => (at === (wide + all.length) % all.length ? el("td", { class: "wide text" }, value) : el("td", {}, el("span", {}, value)));
  return el("table", { class: "facts" }, ...cells.map((values) => el("tr", {}, ...values.map(cell))));
}

const titled = (title, items, draw) => (items?.length ? [el("h3", {}, title), draw(items)] : []);

function copyButton(what, text, words = "Copy") {
  const button = el("button", { class: "small", "aria-label": `Copy the ${what}` }, words);
  button.onclick = async () => {
    button.textContent = (await copied(text)) ? "Copied" : "Not copied";
    button.focus({ preventScroll: true });
    setTimeout(() => (button.textContent = words), 1500);
  };
  return button;
}

async function copied(text) {
  // Browsers offer the clipboard's own interface only on loopback and over HTTPS.
  if (navigator.clipboard) return navigator.clipboard.writeText(text).then(() => true, () => false);
  const field = el("textarea", { class: "offstage" }, text);
  document.body.append(field);
  field.select();
  const done = document.execCommand("copy");
  field.remove();
  return done;
}
