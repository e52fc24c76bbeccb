// Sending one file to the service.

import { Tree } from "../tree.js";
import { counted, grouped } from "../words.js";
import { linesOf, request, UNREACHABLE } from "./client.js";
import { service, trouble } from "./watch.js";

const MOST_PASSWORDS = 20;
const FULL_QUEUE_MILLISECONDS = 1000;
let passwords = [];

// Earlier ones are tried too, since one archive may lie in another.
export function addPassword(password) {
  if (password) passwords = [...new Set([password, ...passwords])].slice(0, MOST_PASSWORDS);
}

export async function send(job, signal, onSample) {
  // A service that is only slow still gets the file.
  if (trouble && !(service && trouble.status === "silent")) throw trouble;
  const body = await contentOf(job);
  const headers = { "Archive-Passwords": passwords.map(encodeURIComponent).join() };
  const reply = await patiently(() =>
    request("explain", { name: job.name }, { method: "POST", body, signal, headers }),
  );
  job.tree = new Tree();
  for await (const line of linesOf(reply)) {
    if ("end" in line) return checkEnding(job, line.end);
    job.tree.add(Object.assign(line, { job, readWith: line.model }));
    onSample();
  }
  throw new Error(`The answer broke off after ${counted(job.tree.samples.length, "sample")}. ${UNREACHABLE}`);
}

export const isLocked = (job) => job.tree.samples.some((sample) => sample.locked);

function checkEnding(job, refusal) {
  if (refusal) throw new Error(refusal);
  if (!job.tree.samples.length) throw new Error("It holds no samples.");
  if (isLocked(job)) throw new Error("It needs another password. Enter that above.");
}

async function contentOf(job) {
  const unreadable = () => {
    throw new Error(job.complaint ?? "The browser cannot read it. If it is a folder, use Choose a folder.");
  };
  const file = await job.file().catch(unreadable);
  if (file.size > service.uploadLimit) {
    const limit = grouped(service.uploadLimit);
    throw new Error(`At ${counted(file.size, "byte")} it is past the upload limit of ${limit}. It was not sent.`);
  }
  return file.arrayBuffer().catch(unreadable);
}

// While the service's queue is full.
async function patiently(ask) {
  for (;;) {
    try {
      return await ask();
    } catch (error) {
      if (error.status !== 503) throw error;
      await new Promise((resume) => setTimeout(resume, FULL_QUEUE_MILLISECONDS));
    }
  }
}
