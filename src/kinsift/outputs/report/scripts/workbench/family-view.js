// The workbench's view of the model's families.

import { byId, el, failure, faint, fill, smallButton } from "../elements.js";
import { drawFamilies } from "../families/families.js";
import { ruleContents } from "../rule.js";
import { awaiting, get } from "./client.js";
import { service } from "./watch.js";

let drawnModel = null;
let chosenName = () => null;

// They are drawn again only when the model has changed.
export async function drawFamilyView() {
  const model = service?.model.digest;
  if (model && model === drawnModel) return;
  drawnModel = model;
  const holder = fill(byId("families"), el("section", {}, faint("Looking …")));
  try {
    const overview = await get("families");
    const ask = (place, rule) => get("family", { place, model: overview.model, rule });
    const extras = (place) => ruleOnRequest(() => ask(place, true));
    chosenName = drawFamilies(holder, overview, (place) => ask(place, false), { first: chosenName(), extras });
  } catch (error) {
    drawnModel = null;
    fill(holder, el("section", {}, failure(error)));
  }
}

// A rule is tried on every training file, which takes a while.
function ruleOnRequest(ask) {
  const holder = el("div", { class: "rule", tabindex: -1 });
  const draft = () => {
    const answer = awaiting(ask(), ({ rule, check }) => ruleContents(rule, check));
    fill(holder, answer).focus();
  };
  return fill(holder, smallButton("Draft a YARA rule", draft));
}
