// The report's samples, or those that have been dropped on the workbench, and listing them.

import { foldedWords, matches, sorted } from "./search.js";
import { countVerdicts, noteWhatIsHeld, withMembers } from "./tree.js";

export const PAGE_SIZE = 25;
export const batch = { submitted: [], samples: [], rows: [], known: [], clusters: [] };

// To be called again whenever a tree has grown or a verdict has changed.
export function setTrees(trees) {
  batch.submitted = trees.flatMap((tree) => tree.submitted);
  batch.samples = trees.flatMap((tree) => tree.samples);
  batch.submitted.forEach(noteWhatIsHeld);
  batch.rows = batch.submitted.flatMap(withMembers);
  for (const row of batch.rows) row.searched = null;
}

// It is a tree while all samples are listed in order of arrival or of name.
export function listBatch({ search, verdict, cluster, sort, descending, first, seek }, chosen) {
  const words = foldedWords(search);
  const hits = batch.rows.filter((row) => matches(row, words));
  const passing = hits.filter((row) => (!verdict || row.verdict === verdict) && (!cluster || row.cluster === cluster));
  const isTree = !words.length && !verdict && !cluster && (!sort || sort === "id");
  const ordered = (rows) => sorted(rows, sort, descending);
  const unfolded = (rows) => ordered(rows).flatMap((row) => (row.isFolded ? [row] : [row, ...unfolded(row.members)]));
  const rows = isTree ? unfolded(batch.submitted) : ordered(passing);
  const place = rows.indexOf(chosen);
  const wanted = seek && place >= 0 ? place - (place % PAGE_SIZE) : first;
  const start = wanted < rows.length ? wanted : 0;
  return {
    samples: rows.slice(start, start + PAGE_SIZE),
    first: start,
    total: rows.length,
    hidden: hits.filter((row) => !row.isBare).length - passing.filter((row) => !row.isBare).length,
    counts: countVerdicts(batch.samples),
    chosen: place >= 0 ? chosen : null,
    passing,
    isTree,
    isBatch: true,
  };
}
