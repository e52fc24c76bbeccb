// Which samples are listed, and which one is chosen.

import { listBatch } from "./batch.js";
import { Signal } from "./signal.js";
import { holdersOf } from "./tree.js";

export const UNFILTERED = { search: "", verdict: null, cluster: null };
const NOTHING = { samples: [], first: 0, total: 0, hidden: 0, counts: {} };

export const asked = { ...UNFILTERED, sort: null, descending: false, first: 0 };
export const listed = new Signal();
export const chose = new Signal();
export const userAsked = new Signal();
export let listing = NOTHING;
export let chosen = null;
let source = listBatch;
let remembered = null; // the chosen sample, also while a search finds nothing
let latestTurn = 0;

// Nothing of the old source stays on the page, even if the new one never answers.
export function setSource(newSource) {
  source = newSource;
  remembered = null;
  latestTurn++;
  Object.assign(asked, { verdict: null, cluster: null, first: 0 });
  show({ ...NOTHING, trouble: "Looking …" });
}

// With `seek`, it turns to the chosen sample's page. That sample stays chosen for as long as it is listed.
export async function list({ seek = false, ...changes } = {}) {
  Object.assign(asked, changes);
  const turn = ++latestTurn;
  const before = remembered;
  let found;
  try {
    found = await source({ ...asked, seek }, before);
  } catch (error) {
    found = { ...NOTHING, trouble: error.message };
  }
  if (turn !== latestTurn) return;
  if (!found.trouble) asked.first = found.first;
  show(remembered === before ? found : { ...found, chosen: remembered });
}

function show(found) {
  listing = found;
  chosen = found.chosen ?? found.samples[0] ?? null;
  remembered = chosen ?? remembered;
  listed.send();
  chose.send();
}

export function ask(changes) {
  userAsked.send();
  return list({ first: 0, ...changes });
}

export function choose(sample) {
  userAsked.send();
  chosen = remembered = sample;
  chose.send();
}

// Chooses a sample and turns to its row, whatever has hidden that.
export async function turnTo(sample) {
  remembered = sample;
  for (const holder of holdersOf(sample)) holder.isFolded = false;
  await list({ seek: true });
  if (isSame(chosen, sample)) return;
  remembered = sample;
  await list({ ...UNFILTERED, seek: true });
}

export function fold(holders, isFolded) {
  for (const holder of holders) holder.isFolded = isFolded;
  remembered = (chosen && holdersOf(chosen).find((holder) => holder.isFolded)) ?? remembered;
  return ask({ seek: true });
}

// A batch has a row for each copy. The collection has one for each key, and sends it anew with every listing.
export const isSame = (a, b) => a === b || Boolean(a?.first_seen && b?.first_seen && a.key === b.key);
