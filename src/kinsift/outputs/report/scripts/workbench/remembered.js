// The panel's parts that the service is asked for: comparisons, similar samples and sightings.

import { byId, el, factTable, faint, notice, smallButton, titled } from "../elements.js";
import { hasEvidence } from "../evidence.js";
import { model } from "../model.js";
import { drawPanel, relatives } from "../panel.js";
import { trueName } from "../tree.js";
import { grouped, present, when } from "../words.js";
import { awaiting, get } from "./client.js";
import { enqueue } from "./queue.js";
import { view } from "./views.js";

let pinned = null; // the sample that others are compared with

const isRemembered = (sample) => Boolean(sample.key) && !sample.isLost;

export const panelExtras = {
  above: (sample) => [readAgainPart(sample), isRemembered(sample) && present(sample.score) && comparisonPart(sample)],
  below: (sample) => isRemembered(sample) && rememberedPart(sample),
};

function readAgainPart(sample) {
  if (!sample.explained) return null;
  const button = smallButton("Read its file again", () => enqueue([sample.job], trueName(sample)));
  if (sample.isLost)
    return notice("The service no longer holds this sample, so its verdict is not kept up to date. ", button);
  if (!hasEvidence(sample)) return notice("Its verdict has changed, and its evidence was for the old one. ", button);
  return sample.readWith !== model.digest && faint("Its evidence is from before the model changed. ", button);
}

function rememberedPart(sample) {
  const asked = get("sample", { view, key: sample.key });
  return awaiting(asked, ({ holders, members, similar, sightings }) => [
    relatives(sample, holders, members),
    titled("Most similar samples", similar.map(matchRow), factTable),
    titled("Seen", sightings.map(sightingRow), factTable),
    !sample.explained && present(sample.score) && faint("Its file was not kept. Drop it again to see its evidence."),
  ]);
}

const sightingRow = ([seen, name, verdict]) => [when(seen), verdict, name];

function matchRow(match) {
  const attributes = { class: "small", "aria-label": `Compare with ${match.id}`, onclick: () => pin(match) };
  const action = match.key ? el("button", attributes, "Compare") : el("small", {}, "(in the model)");
  return [match.distance, match.family ?? match.cluster ?? match.verdict, [`${match.id} `, action]];
}

function pin(sample) {
  pinned = sample;
  drawPanel();
  byId("comparison")?.querySelector("button").focus();
}

function comparisonPart(sample) {
  const part = (...children) => el("div", { id: "comparison" }, children);
  const button = (words, target) => smallButton(words, () => pin(target));
  if (!pinned) return part(button("Compare with another sample", sample));
  if (pinned.key === sample.key)
    return part(notice("Now choose the other sample in the table. ", button("Cancel", null)));
  const title = el("h3", { class: "text" }, `Compared with ${pinned.id} `, button("Close", null));
  return part(title, awaiting(get("compare", { first: sample.key, second: pinned.key }), comparison));
}

function comparison({ distance, channels, shared, features }) {
  const pieces = channels.map(([name, ...counts]) => [name, ...counts.map(grouped)]);
  return [
    el("p", {}, `Distance ${distance}`),
    channels.length > 0 && factTable([["rare pieces", "only here", "in both", "only there"], ...pieces], 0),
    features.length > 0 && factTable([["scaled feature", "here", "there"], ...features], 0),
    titled("In both, and in no known family", shared, factTable),
  ];
}
