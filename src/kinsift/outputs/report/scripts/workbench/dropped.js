// The files that have been dropped on this page. Each has a job, whose tree holds its samples.

import { batch, setTrees } from "../batch.js";
import { present } from "../words.js";
import { post } from "./client.js";

export let jobs = []; // of the latest drop first
let mapped = null; // the model and the samples that the map was made for

export const isReading = () => jobs.some((job) => job.state === "waiting" || job.state === "reading");
export const gatherSamples = () => setTrees(jobs.map((job) => job.tree));

// A file that is dropped again after it failed takes the place of that try.
export function addJobs(newJobs) {
  const again = new Set(newJobs.map((job) => job.identity));
  jobs = [...newJobs, ...jobs.filter((job) => !(job.state === "failed" && again.has(job.identity)))];
}

// Only what a model judges is taken over. A sample's name, its holder and its evidence stay its own.
export async function updateVerdicts(digest) {
  const judged = batch.samples.filter((sample) => sample.key && sample.explained);
  const keys = [...new Set(judged.map((sample) => sample.key))];
  const subject = `${digest} ${keys}`;
  const none = { samples: {}, clusters: [] };
  const { samples, clusters, map } = keys.length
    ? await post("overview", { with_map: subject !== mapped }, { keys })
    : none;
  const distinct = new Map();
  for (const { cluster } of Object.values(samples)) distinct.set(cluster, (distinct.get(cluster) ?? 0) + 1);
  for (const sample of judged) {
    const today = samples[sample.key];
    sample.isLost = !today;
    Object.assign(sample, present(today?.score) || today?.verdict === "opaque" ? today : { cluster: null });
    sample.at = map?.places[sample.key] ?? (map ? null : sample.at);
  }
  batch.clusters = clusters.map((cluster) => ({ ...cluster, earlier: cluster.size - distinct.get(cluster.id) }));
  batch.known = map?.known ?? batch.known;
  mapped = subject;
  gatherSamples();
}
