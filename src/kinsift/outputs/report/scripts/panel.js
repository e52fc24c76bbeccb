// The panel on the chosen sample.

import { openCluster } from "./clusters.js";
import { copyButton } from "./copying.js";
import { byId, el, factTable, faint, fill, longList, notice, smallButton, titled } from "./elements.js";
import { evidenceOf } from "./evidence.js";
import { chose, chosen, isSame, turnTo, userAsked } from "./listing.js";
import { model } from "./model.js";
import { describeHeld, focusTable } from "./rows.js";
import { holdersOf, nameWithin, trueName, withMembers } from "./tree.js";
import { counted, present } from "./words.js";

const panel = byId("detail");
// What only the workbench adds, above and below the evidence.
let extras = { above: () => null, below: () => null };
let drawn = { sample: undefined, state: null };

const stateOf = (sample) =>
  JSON.stringify([model?.digest, sample?.model, sample?.verdict, sample?.cluster, sample?.held, sample?.isLost]);

export function drawPanel() {
  const hadFocus = panel.contains(document.activeElement);
  const scrolled = isSame(drawn.sample, chosen) ? panel.scrollTop : 0;
  drawn = { sample: chosen, state: stateOf(chosen) };
  fill(panel, chosen ? partsOf(chosen) : faint("No sample is chosen."));
  panel.scrollTop = scrolled;
  if (hadFocus) panel.focus({ preventScroll: true });
}

function partsOf(sample) {
  const isOutdated = sample.model && present(sample.score) && model && sample.model !== model.digest;
  return [
    el("button", { class: "small back", onclick: focusTable }, "Back to the table"),
    heading(sample),
    copyable("name", sample.id, trueName(sample)),
    copyable("hash", sample.sha256, sample.sha256),
    el("p", { class: "text reason" }, sample.isBare ? "A plain archive. Only its members are judged." : sample.reason),
    isOutdated && notice("An earlier model gave this verdict."),
    facts(sample),
    sample.members && relativesInBatch(sample),
    extras.above(sample),
    evidenceOf(sample),
    extras.below(sample),
  ];
}

function heading(sample) {
  const { score, p_value, confidence } = sample.figures ?? {};
  const figures = Object.entries({ score, "p-value": p_value, confidence }).filter(([, figure]) => figure);
  const families = sample.held?.families ?? [];
  return el(
    "h2",
    {},
    el("span", { class: sample.verdict }, sample.verdict),
    present(sample.family) && el("span", { class: "text" }, sample.family),
    families.length > 0 && el("span", { class: "text known" }, `holds ${families.join(", ")}`),
    figures.length > 0 && el("small", {}, figures.map((pair) => pair.join(" ")).join(", ")),
  );
}

function copyable(what, shown, copied) {
  return shown && el("p", { class: "text" }, el("span", { class: what }, shown), " ", copyButton(what, copied));
}

function facts(sample) {
  const { size, held, cluster, shares } = sample;
  const all = {
    type: sample.type,
    size: present(size) && counted(size, "byte"),
    "unpacked from": sample.packer,
    inside: sample.parent,
    "submitted file": sample.submitted_sha256,
    contains: held && (held.families.join(", ") || "no known family"),
    members: (held && describeHeld(held)) || null,
    "shares code": shares?.length > 0 && shares.join(", "),
    cluster: cluster && smallButton(cluster, () => openCluster(cluster)),
  };
  return factTable(Object.entries(all).filter(([, value]) => present(value)));
}

function relativesInBatch(sample) {
  const named = (each) => [each.id, each];
  return relatives(sample, holdersOf(sample).map(named), withMembers(sample).slice(1).map(named));
}

// Links to what holds a sample and to what it holds. Each is a name and a sample, and follows its own holder.
export function relatives(sample, holders, members) {
  const draw = (outermost) => (links) => el("div", { class: "relatives" }, longList(nested(links, outermost), link));
  return [titled("It came in", holders, draw([])), titled("It holds", members, draw([sample.id]))];
}

function nested(links, outermost) {
  const open = [...outermost];
  return links.map(([name, sample]) => {
    while (open.length > outermost.length && !name.startsWith(`${open.at(-1)}!`)) open.pop();
    const line = {
      sample,
      name: open.length ? nameWithin(name, open.at(-1)) : name,
      depth: open.length - outermost.length,
    };
    open.push(name);
    return line;
  });
}

function link({ sample, name, depth }) {
  const onclick = () => {
    userAsked.send();
    turnTo(sample);
  };
  const outcome = [sample.verdict, sample.family].filter(present).join(" ");
  const button = el("button", { class: "link text", onclick }, name);
  return el("li", { style: `--depth:${depth}` }, button, " ", el("span", { class: sample.verdict }, outcome));
}

export function setUpPanel(workbenchExtras = extras) {
  extras = workbenchExtras;
  chose.listen(() => {
    if (!isSame(drawn.sample, chosen) || drawn.state !== stateOf(chosen)) drawPanel();
  });
  panel.onkeydown = (event) => {
    if (event.key === "Escape") focusTable();
  };
}
