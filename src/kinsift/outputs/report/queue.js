// The files that wait to be sent, a few at a time.

const SENT_AT_ONCE = 3;
const FAILURES_SHOWN = 20;
const queue = { waiting: [], active: new Set(), failed: [], done: 0, senders: 0, stopper: new AbortController() };

// Each job has a name and a function that gives its file.
function enqueue(jobs) {
  for (const job of jobs) queue.waiting.push(job);
  if (page.view !== "batch") showView("batch");
  while (queue.senders < Math.min(SENT_AT_ONCE, queue.waiting.length + queue.active.size)) keepSending();
  drawQueue();
}

async function keepSending() {
  queue.senders++;
  await refreshState(); // so that no file is sent only to be refused for its size or for the token
  for (let job; (job = queue.waiting.shift()); queue.active.delete(job)) {
    queue.active.add(Object.assign(job, { count: 0 }));
    drawQueue();
    try {
      await send(job);
      queue.done++;
    } catch (error) {
      queue.failed.push(Object.assign(job, { reason: job.signal?.aborted ? "Stopped." : error.message }));
    }
  }
  const last = --queue.senders === 0;
  drawQueue();
  if (last) await refreshBatch();
}

async function send(job) {
  if (page.trouble) throw page.trouble;
  const unreadable = () => Promise.reject(new Error("The browser cannot read it. If it is a folder, use Choose a folder."));
  const file = await job.file().catch(unreadable);
  const limit = page.service.uploadLimit;
  if (file.size > limit) throw new Error(`At ${counted(file.size, "byte")} it is past the upload limit of ${grouped(limit)}, which --max-upload sets. It was not sent.`);
  const body = await file.arrayBuffer().catch(unreadable);
  job.signal = queue.stopper.signal;
  const options = { method: "POST", body, signal: job.signal, headers: { "Archive-Password": encodeURIComponent(byId("password").value) } };
  const reply = await patiently(() => request("explain", { name: job.name }, options));
  withdraw(job);
  for await (const line of linesOf(reply)) {
    if (!("end" in line)) take(job, line);
    else if (line.end || !job.count) throw new Error(line.end ?? "It holds no samples.");
    else if (job.locked) throw new Error("It needs another password. Enter it above, and try again.");
    else return;
  }
  throw new Error(`The answer broke off after ${counted(job.count, "sample")}. ${UNREACHABLE}`);
}

// While the service's queue is full.
async function patiently(ask) {
  for (;;) {
    try {
      return await ask();
    } catch (error) {
      if (error.status !== 503) throw error;
      await new Promise((resume) => setTimeout(resume, 1000));
    }
  }
}

// What an earlier try at this file gave.
function withdraw(job) {
  if (job.answered) page.batch.samples = page.batch.samples.filter((sample) => sample.job !== job);
  Object.assign(job, { answered: true, locked: false });
}

let redrawing = null;
function take(job, sample) {
  page.batch.samples.push(Object.assign(sample, { job }));
  job.count++;
  job.locked ||= sample.verdict === "error" && sample.reason.includes("--password");
  redrawing ??= setTimeout(() => {
    redrawing = null;
    drawQueue();
    if (page.view === "batch") drawBatch();
  }, 300);
}

function drawQueue() {
  const [left, failed] = [queue.waiting.length + queue.active.size, queue.failed.length];
  const total = queue.done + failed + left;
  byId("queue").hidden = !total;
  Object.assign(byId("queue").querySelector("progress"), { max: total || 1, value: total - left });
  byId("queue-state").textContent = `${grouped(queue.done)} of ${counted(total, "file")} read${failed ? `, ${grouped(failed)} failed` : ""}${left ? `, ${grouped(left)} to go` : ""}`;
  byId("stop").hidden = !left;
  byId("retry").hidden = !failed;
  fill(byId("queue").querySelector("ul"),
    ...[...queue.active].map((job) => el("li", { class: "text" }, `${job.name}: reading${job.count ? `, ${counted(job.count, "sample")} so far` : ""} …`)),
    ...queue.failed.slice(-FAILURES_SHOWN).map((job) => el("li", { class: "text error" }, `${job.name}: ${job.reason}`)),
    failed > FAILURES_SHOWN && el("li", { class: "error" }, `and ${grouped(failed - FAILURES_SHOWN)} more that failed`));
}

const jobOf = (file) => ({ name: file.webkitRelativePath || file.name, file: async () => file });

async function jobsUnder(entry) {
  const name = entry.fullPath.replace(/^\//, "");
  if (entry.isFile) return [{ name, file: () => new Promise((resolve, reject) => entry.file(resolve, reject)) }];
  const [reader, children] = [entry.createReader(), []];
  try {
    // A folder gives its entries some at a time.
    for (let some; (some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) children.push(...some);
  } catch (error) {
    return [{ name, file: () => Promise.reject(error) }];
  }
  return (await Promise.all(children.sort((a, b) => a.name.localeCompare(b.name)).map(jobsUnder))).flat();
}

async function onDrop(event) {
  event.preventDefault();
  byId("drop").classList.remove("over");
  // The items can be read only until the first wait.
  const items = [...event.dataTransfer.items].filter((item) => item.kind === "file").map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const jobs = await Promise.all(items.map(([entry, file]) => (entry?.isDirectory ? jobsUnder(entry) : [jobOf(file)])));
  const empty = items.filter((_, at) => !jobs[at].length);
  for (const [entry] of empty) queue.failed.push({ name: entry.name, reason: "The folder is empty.", file: () => Promise.reject(new Error()) });
  enqueue(jobs.flat());
}

function setUpQueue() {
  for (const [button, input] of [["pick-files", "file"], ["pick-folder", "folder"]]) {
    byId(button).onclick = () => byId(input).click();
    byId(input).onchange = () => {
      enqueue([...byId(input).files].map(jobOf));
      byId(input).value = "";
    };
  }
  document.ondragover = (event) => {
    event.preventDefault();
    byId("drop").classList.add("over");
  };
  document.ondragleave = () => byId("drop").classList.remove("over");
  document.ondrop = onDrop;
  byId("retry").onclick = () => {
    byId("pick-files").focus();
    enqueue(queue.failed.splice(0));
  };
  byId("stop").onclick = () => {
    byId("pick-files").focus();
    for (const job of queue.waiting.splice(0)) queue.failed.push(Object.assign(job, { reason: "Stopped." }));
    queue.stopper.abort();
    queue.stopper = new AbortController();
  };
}
