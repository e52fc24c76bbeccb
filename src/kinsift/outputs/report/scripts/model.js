// The model that the page speaks of.

import { byId, setText } from "./elements.js";
import { grouped, when } from "./words.js";

export let model = null;

export function setModel(facts, introduction = "") {
  model = facts;
  const { name, written, digest, families, takes, method } = facts;
  const called = name ? `Model ${name} of ${when(written)}` : "A model in memory";
  const size = `${grouped(families)} ${families === 1 ? "family" : "families"} of ${takes}`;
  setText(byId("about"), `${introduction}${called} (${digest.slice(0, 8)}): ${size}, method ${method}.`);
}
