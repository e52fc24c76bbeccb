// Searching and sorting the batch. analysis/collection/browsing.py does the same for the collection.

const PAGE_SIZE = 25;
// Invisible characters reach the page spelled out, as in "a\u200bb".
const SPELLED_OUT = /\\(x[0-9a-f]{2}|u[0-9a-f]{4}|u[0-9a-f]{8}|[tnr])/g;
const searchTexts = new WeakMap();

function searchText(sample) {
  if (!searchTexts.has(sample)) {
    const evidence = [...(sample.evidence ?? []), ...(sample.new ?? [])].map((item) => item[2]);
    const own = ["id", "sha256", "sha1", "md5", "submitted_sha256", "nearest", "reason", "type", "packer"].map((name) => sample[name]);
    const text = [...own, ...(sample.contains ?? []), ...evidence].join("\n");
    const visible = text.replace(/\\U[0-9a-f]{8}/g, "").replace(SPELLED_OUT, "");
    searchTexts.set(sample, (visible === text ? text : `${text}\n${visible}`).toLowerCase());
  }
  return searchTexts.get(sample);
}

// A verdict's name matches that verdict alone, unless it is part of a phrase.
function matches(sample, words) {
  if (words.length > 1 && searchText(sample).includes(words.join(" "))) return true;
  const holds = (word) => searchText(sample).includes(word) || sample.cluster?.includes(word);
  return words.every((word) => (VERDICTS.includes(word) ? sample.verdict === word : holds(word)));
}

function listBatch({ search, verdict, cluster, sort, descending, first }) {
  const words = search.replace(/\s/g, " ").replace(/\p{C}/gu, "").toLowerCase().split(" ").filter(Boolean);
  const hits = page.batch.samples.filter((sample) => matches(sample, words));
  const all = hits.filter((sample) => (!verdict || sample.verdict === verdict) && (!cluster || sample.cluster === cluster));
  const order = (a, b) => (present(a) && present(b) ? (descending ? -1 : 1) * ((a > b) - (a < b)) : present(b) - present(a));
  if (sort) all.sort((a, b) => order(a[sort], b[sort]));
  const counts = {};
  for (const sample of page.batch.samples) counts[sample.verdict] = (counts[sample.verdict] ?? 0) + 1;
  return { all, samples: all.slice(first, first + PAGE_SIZE), total: all.length, hidden: hits.length - all.length, counts };
}
