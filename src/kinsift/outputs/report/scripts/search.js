// Comparing text as people do. analysis/collection/searching.py does the same for the collection.

import { PLAIN_LETTERS, VERDICTS } from "./given.js";
import { present } from "./words.js";

const FACTS = ["sha256", "sha1", "md5", "submitted_sha256", "nearest", "cluster", "reason", "type", "packer"];
const VERDICT_NAMES = new Set(VERDICTS.map((verdict) => verdict.toUpperCase()));
const UNPLAIN_LETTERS = new RegExp(`[${Object.keys(PLAIN_LETTERS).join("")}]`, "g");
// Invisible characters reach the page spelled out, as in "a\u200bb".
const SPELLED_OUT = /\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8}|[tnr])/g;
const countingOrder = new Intl.Collator("en", { numeric: true }).compare;

// In capitals, without accents or invisible characters. It goes through the lower case, so that ẞ becomes SS.
function folded(text) {
  const capitals = text.normalize("NFKD").toLowerCase().toUpperCase();
  const visible = capitals.replace(/(?!\ufeff)\s/g, " ").replace(/[\p{Mn}\p{C}]/gu, "");
  return visible.replace(UNPLAIN_LETTERS, (letter) => PLAIN_LETTERS[letter]);
}

export const foldedWords = (text) => folded(text).split(" ").filter(Boolean);

function searchedText(sample) {
  const { evidence = [], new: novel = [] } = sample.explained ?? {};
  const families = [...(sample.held?.families ?? []), ...(sample.shares_code_with ?? []).map((each) => each.family)];
  const pieces = [...evidence, ...novel].map(([, , text]) => text);
  const facts = [...FACTS.map((name) => sample[name]), ...families, ...pieces].join(" | ");
  const visible = facts.replace(SPELLED_OUT, "");
  const names = folded(`${sample.id} | ${sample.trueName ?? ""}`);
  return { names, all: `${names} | ${folded(visible === facts ? facts : `${facts} | ${visible}`)}` };
}

// A verdict's name finds that verdict and files with such a name, but no reason, unless it is part of a phrase.
export function matches(sample, words) {
  if (!words.length) return true;
  sample.searched ??= searchedText(sample);
  const { names, all } = sample.searched;
  const has = (word) =>
    VERDICT_NAMES.has(word) ? sample.verdict.toUpperCase() === word || names.includes(word) : all.includes(word);
  return (words.length > 1 && all.includes(words.join(" "))) || words.every(has);
}

// Those without a value come last.
export function sorted(samples, column, descending) {
  if (!column) return samples;
  const sign = descending ? -1 : 1;
  const compare = (a, b) => {
    if (!present(a) || !present(b)) return present(b) - present(a);
    return sign * (typeof a === "number" ? a - b : countingOrder(a, b));
  };
  return samples.toSorted((a, b) => compare(a[column], b[column]));
}
