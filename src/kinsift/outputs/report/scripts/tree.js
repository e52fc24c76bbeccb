// Samples arranged by what holds what. Each gets `holder` and `members`, and a holder also `held`.

import { spelled } from "./words.js";

export class Tree {
  submitted = [];
  samples = [];
  #latestByName = new Map();

  // A holder arrives before its members. `holders` has the true names of all that holds the sample, outermost first.
  add(line) {
    const holder = line.holders.reduce((outer, name) => this.#holderCalled(name, outer, line), null);
    const name = trueName(line);
    const archive = this.#latestByName.get(name);
    // An archive that breaks off gets a line after its members.
    const sample = archive?.isBare ? Object.assign(archive, line, { isBare: false }) : this.#place(line, holder);
    this.samples.push(sample);
    return sample;
  }

  // A plain archive has no verdict of its own, so it gets a bare row.
  #holderCalled(name, outer, member) {
    const known = this.#latestByName.get(name);
    if (known?.holder === outer) return known;
    const sha256 = outer ? null : member.submitted_sha256;
    return this.#place({ id: spelled(name), trueName: name, verdict: "archive", isBare: true, sha256 }, outer);
  }

  #place(sample, holder) {
    Object.assign(sample, { holder, members: [] });
    (holder?.members ?? this.submitted).push(sample);
    this.#latestByName.set(trueName(sample), sample);
    return sample;
  }
}

export const trueName = (sample) => sample.trueName ?? sample.id;
export const holdersOf = (sample) => (sample.holder ? [...holdersOf(sample.holder), sample.holder] : []);
export const withMembers = (sample) => [sample, ...sample.members.flatMap(withMembers)];
export const nameWithin = (name, outer) => (name.startsWith(`${outer}!`) ? name.slice(outer.length + 1) : name);

export function countVerdicts(samples) {
  const counts = {};
  for (const { verdict } of samples) counts[verdict] = (counts[verdict] ?? 0) + 1;
  return counts;
}

// From the members' present verdicts, which a naming may have changed.
export function noteWhatIsHeld(sample) {
  if (!sample.members.length) return;
  sample.members.forEach(noteWhatIsHeld);
  const inside = sample.members.flatMap(withMembers).filter((member) => !member.isBare);
  const families = inside.filter((member) => member.verdict === "known").map((member) => String(member.family));
  sample.held = { counts: countVerdicts(inside), families: [...new Set(families)].sort() };
}
