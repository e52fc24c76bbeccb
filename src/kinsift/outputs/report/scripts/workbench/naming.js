// Naming a cluster as a family, and taking that back.

import { byId, el, failure, faint, fill, setText } from "../elements.js";
import { list } from "../listing.js";
import { spelled } from "../words.js";
import { awaiting, post } from "./client.js";
import { refresh } from "./views.js";
import { refreshState } from "./watch.js";

const STORED = "kinsift namings"; // so that they can still be undone after a reload
let namings = [];

export function namingForm(view, cluster) {
  const field = el("input", { required: "", size: 14, autocomplete: "off" });
  const outcome = el("div", { role: "status" });
  const enrol = async (family, previewed) => {
    field.focus();
    fill(outcome, faint("Enrolling …"));
    try {
      const { lines, receipt } = await post("name", { view }, { cluster, family, previewed });
      fill(outcome);
      await noteNaming({ cluster, family: spelled(family.trim()), lines, receipt });
    } catch (error) {
      fill(outcome, failure(error));
    }
  };
  const preview = (family, { lines, outcome: previewed }) => [
    el(
      "ul",
      {},
      lines.map((line) => el("li", { class: "text" }, line)),
    ),
    faint("The model's file will keep these samples' names, hashes and features."),
    el("button", { type: "button", onclick: () => enrol(family, previewed) }, `Enrol as ${spelled(family)}`),
  ];
  const onsubmit = (event) => {
    event.preventDefault();
    const family = field.value;
    const answer = post("preview", { view }, { cluster, family });
    fill(
      outcome,
      awaiting(answer, (found) => preview(family, found)),
    );
  };
  field.oninput = () => fill(outcome);
  const label = el("label", {}, "Name it as a family ", field);
  return el("form", { class: "naming", onsubmit }, label, " ", el("button", {}, "Preview"), outcome);
}

async function noteNaming(naming) {
  keep([...namings, naming]);
  drawNaming(naming).focus();
  await showChange();
}

// Each naming has a line and a button of its own, so that no click can reach another.
function drawNaming(naming) {
  const { cluster, family, lines, receipt } = naming;
  const words = el(
    "span",
    {},
    `${cluster} was named ${family} (${lines.map((line) => line.replace(/\.$/, "")).join("; ")}).`,
  );
  const button = el("button", { class: "small undo" }, `Undo naming ${family}`);
  const line = el("p", { class: "notice", tabindex: -1 }, words, " ", receipt && button);
  button.onclick = async ({ detail: clicks }) => {
    if (clicks > 1) return; // the first click may have moved another line's button here
    line.focus();
    button.hidden = true;
    try {
      await post("undo", {}, { receipt });
      setText(words, `Undone: ${cluster} is no longer named ${family}.`);
      keep(namings.filter((each) => each !== naming));
    } catch (error) {
      setText(words, `Naming ${cluster} ${family} was not undone. ${error.message}`);
      button.hidden = false;
    }
    await showChange();
  };
  return byId("namings").appendChild(line);
}

async function showChange() {
  await refreshState();
  await list({ cluster: null, seek: true });
  await refresh();
}

// A browser may refuse to store anything. The namings then last as long as the page.
function keep(latest) {
  namings = latest;
  try {
    sessionStorage.setItem(STORED, JSON.stringify(namings));
  } catch {}
}

export function setUpNamings() {
  try {
    namings = JSON.parse(sessionStorage.getItem(STORED)) ?? [];
  } catch {}
  namings.forEach(drawNaming);
}
