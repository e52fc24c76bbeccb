// Where the page of `diff` starts.

import { byId, el, factTable, faint, fill, longList, notice, titled } from "../elements.js";
import { grouped } from "../words.js";
import { FunctionList } from "./diff-list.js";
import { Ribbons } from "./ribbons.js";

const { changes, programs, functions, texts, cautions } = JSON.parse(byId("data").textContent);
const state = { change: null, chosen: null };
const searched = new Map(functions.map((item) => [item, wordsOf(item)]));
const list = new FunctionList(functions, choose);
const ribbons = new Ribbons(byId("ribbons"), functions, programs, choose);
const lines = (items) => longList(items, (text) => el("li", { class: "text" }, text));

function wordsOf({ places, name, came, went }) {
  return [...places, name, ...came, ...went].join("\n").toLowerCase();
}

function filter() {
  const sought = byId("search").value.trim().toLowerCase();
  return (item) => (state.change ?? item.change) === item.change && searched.get(item).includes(sought);
}

// A function that is chosen in the picture may be one that the filters hide, and then they go.
function choose(number) {
  state.chosen = number;
  if (number !== null && !filter()(functions[number])) [state.change, byId("search").value] = [null, ""];
  refresh();
}

function refresh() {
  const isListed = filter();
  const numbers = [...functions.keys()].filter((number) => isListed(functions[number]));
  if (!numbers.includes(state.chosen)) state.chosen = null;
  for (const button of byId("counts").children) button.ariaPressed = button.className === state.change;
  list.show(numbers, state.chosen);
  Object.assign(ribbons, { chosen: state.chosen, isLit: isListed }).draw();
  fill(
    byId("chosen"),
    state.chosen === null ? faint("Choose a function to see more.") : about(functions[state.chosen]),
  );
}

function about({ change, places, name, size, similarity, confidence, came, went }) {
  const facts = [
    ["Name", name],
    ["Instructions", size],
    ["Similarity", similarity],
    ["Confidence in the pair", confidence],
  ];
  return [
    el("h2", {}, el("span", { class: change }, change), places.filter(Boolean).join(" to ")),
    factTable(facts.filter(([, value]) => value)),
    titled(change === "added" ? "It uses" : "It now uses", came, lines),
    titled(change === "removed" ? "It used" : "It no longer uses", went, lines),
  ];
}

function countButton(change) {
  const count = functions.filter((item) => item.change === change).length;
  const onclick = () => {
    state.change = state.change === change ? null : change;
    refresh();
  };
  return el("button", { class: change, onclick }, el("b", {}, grouped(count)), change);
}

function heading({ id, sha256, about }, side) {
  const title = el("h2", {}, side ? "New" : "Old");
  return el("div", {}, title, el("p", { class: "text" }, id), faint(about), el("p", { class: "hash" }, sha256));
}

function textSection(kind, title) {
  const parts = ["added", "removed"].map((change) => {
    const found = texts.filter((each) => each[0] === kind && each[1] === change).map((each) => each[2]);
    return titled(el("span", { class: change }, `${grouped(found.length)} ${change}`), found, lines);
  });
  return el("section", {}, el("h2", {}, title), parts.some(Boolean) ? parts : faint("None came or went."));
}

fill(
  byId("cautions"),
  cautions.map((text) => notice(text)),
);
fill(byId("counts"), changes.map(countButton));
fill(byId("programs"), programs.map(heading));
fill(byId("texts"), textSection("string", "Strings"), textSection("import", "Imports"));
byId("search").oninput = refresh;
refresh();
