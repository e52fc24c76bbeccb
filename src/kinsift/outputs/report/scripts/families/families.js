// The families of a model: a way to choose one, all that is known of it, and the map of shared code.

import { el, failure, faint, fill, notice, titled } from "../elements.js";
import { ruleContents } from "../rule.js";
import { counted, grouped } from "../words.js";
import { codeList, treeOf } from "./descent.js";
import { sharingMap } from "./sharing.js";

const NAMES_SHOWN = 40;

// `load` gives a family by its place among the overview's names. `extras` may add to what is shown of it.
// Gives a function that tells the name of the chosen family.
export function drawFamilies(holder, overview, load, { first = null, extras = () => null } = {}) {
  const { names, sizes } = overview;
  if (!sizes.length) {
    fill(holder, el("section", {}, faint("The model has no families yet.")));
    return () => null;
  }
  const places = new Map(names.map((name, place) => [name, place]));
  const shown = el("div", { id: "family", class: "columns", tabindex: -1 });
  let chosen = null;

  const linkTo = (place) =>
    place < sizes.length
      ? el("button", { class: "link", onclick: () => choose(place, true) }, names[place])
      : el("span", { class: "text" }, names[place]);
  const map = sharingMap(overview, linkTo);
  const picker = pickerOf(overview, (place) => choose(place, true));

  async function choose(place, takesFocus) {
    chosen = place;
    picker.mark(place);
    map.mark(place);
    fill(shown, el("section", {}, faint("Looking …")));
    const contents = await Promise.resolve(load(place)).then(
      (family) => familySections(family, (name) => (places.has(name) ? linkTo(places.get(name)) : name), extras(place)),
      (error) => el("section", {}, failure(error)),
    );
    if (chosen !== place) return;
    fill(shown, contents);
    if (takesFocus) shown.focus({ preventScroll: true });
    if (takesFocus) shown.querySelector("section").firstElementChild.scrollIntoView({ block: "nearest" });
  }

  const hint = el("small", {}, "An arc joins two families that hold the same code. The thicker, the more.");
  fill(holder, sizes.length > 1 && picker, shown, el("section", {}, el("h2", {}, "Shared code", hint), map));
  choose(places.get(first) ?? 0, false);
  return () => names[chosen];
}

function pickerOf({ names, sizes }, choose) {
  const search = el("input", {
    id: "family-search",
    type: "search",
    "aria-label": "Find a family",
    placeholder: "Find",
  });
  const [buttons, count] = [el("div", { class: "names" }), el("p", { class: "faint", role: "status" })];
  let marked = null;
  const matching = () => [...sizes.keys()].filter((at) => names[at].toLowerCase().includes(search.value.toLowerCase()));
  const button = (place) =>
    el(
      "button",
      { "aria-pressed": String(place === marked), onclick: () => choose(place) },
      names[place],
      " ",
      el("small", {}, grouped(sizes[place])),
    );
  const draw = () => {
    const found = matching();
    fill(buttons, found.slice(0, NAMES_SHOWN).map(button));
    const rest = found.length > NAMES_SHOWN && `And ${grouped(found.length - NAMES_SHOWN)} more: type a name.`;
    fill(count, found.length ? rest : "No family has such a name.");
  };
  search.oninput = draw;
  search.onkeydown = ({ key }) => {
    const found = key === "Enter" ? matching() : [];
    if (found.length) choose(found.find((place) => names[place] === search.value) ?? found[0]);
  };
  const mark = (place) => {
    marked = place;
    draw();
  };
  const heading = el("h2", {}, `${grouped(sizes.length)} families`, search);
  return Object.assign(el("section", {}, heading, buttons, count), { mark });
}

function familySections(family, linkTo, extra) {
  const { name, size, variants, order, hallmarks, representative, functions, strings, shares, notes } = family;
  const about = `${counted(size, "sample")} in ${counted(variants.length, "variant")}`;
  const shareItem = ([other, words]) => el("li", {}, linkTo(other), `: ${words}`);
  return [
    el(
      "section",
      {},
      el("h2", {}, name, el("small", {}, variants.length > 1 ? `${about}; ${order}.` : `${about}.`)),
      treeOf(variants),
      titled("Shares code with", shares, (found) => el("ul", { class: "plain" }, found.map(shareItem))),
    ),
    el(
      "section",
      {},
      el(
        "h2",
        {},
        "Only in this family",
        el("small", {}, `${hallmarks} that all its samples hold, and no other family.`),
      ),
      notes.map((note) => notice(`${note[0].toUpperCase()}${note.slice(1)}.`)),
      titled("Strings", strings, codeList),
      titled("Functions", functions, (found) => [
        el("p", { class: "faint text" }, `In ${representative}`),
        codeList(found),
      ]),
      family.isCut && faint("The page holds only the first of them. `kinsift family --format jsonl` lists all."),
      ruleContents(family.rule, family.check),
      extra,
    ),
  ];
}
