// The counts, the filters and the table. Controls are made once and only updated, so that the focus stays on them.

const COLUMNS = { id: "sample", verdict: "verdict", nearest: "nearest family", cluster: "cluster", score: "score" };
const ALWAYS_COUNTED = ["known", "ambiguous", "unknown", "opaque", "error"];
const asked = { search: "", verdict: null, cluster: null, sort: null, descending: false, first: 0 };
let listing = { all: [], samples: [], total: 0, hidden: 0, counts: {} };
let latestListing = 0;

async function list(changes = {}) {
  Object.assign(asked, changes);
  const turn = ++latestListing;
  const found = page.view === "batch" ? listBatch(asked) : await listCollection(asked);
  if (turn !== latestListing || !found) return;
  if (asked.first >= found.total && asked.first > 0) return list({ first: 0 });
  listing = found;
  const same = (sample) => sample === page.chosen || (page.view === "collection" && sample.key === page.chosen?.key);
  const chosen = found.samples.find(same) ?? found.samples[0] ?? null;
  drawControls();
  drawRows();
  choose(chosen);
}

const filter = (changes) => list({ first: 0, ...changes });

function choose(sample) {
  if (sample !== page.chosen || !sample) {
    page.chosen = sample;
    drawPanel();
  }
  for (const row of byId("samples").tBodies[0].rows) row.setAttribute("aria-current", row.sample === sample);
  drawMap();
}

// Only when it must be, since scrolling would spoil a double click.
function revealPanel() {
  const { top } = byId("detail").getBoundingClientRect();
  if (top >= 0 && top < innerHeight - 100) return;
  byId("detail").scrollIntoView({ block: "start" });
}

function backToTable() {
  const row = byId("samples").querySelector('[aria-current="true"]') ?? byId("search");
  row.scrollIntoView({ block: "center" });
  row.focus({ preventScroll: true });
}

function drawControls() {
  for (const button of byId("counts").children) {
    const count = listing.counts[button.value] ?? 0;
    button.firstChild.textContent = grouped(count);
    button.hidden = !count && !ALWAYS_COUNTED.includes(button.value) && asked.verdict !== button.value;
    button.setAttribute("aria-pressed", asked.verdict === button.value);
  }
  for (const heading of byId("samples").tHead.rows[0].cells) {
    heading.setAttribute("aria-sort", heading.dataset.key !== asked.sort ? "none" : asked.descending ? "descending" : "ascending");
  }
  const filters = [asked.verdict && `the verdict ${asked.verdict}`, asked.cluster && `the cluster ${asked.cluster}`].filter(Boolean);
  const hidden = `${grouped(listing.hidden)} more ${asked.search.trim() ? "that match the search " : ""}${listing.hidden === 1 ? "is" : "are"} hidden.`;
  byId("filters").hidden = !filters.length;
  byId("filters").firstChild.textContent = `Only samples of ${filters.join(" and ")} are shown. ${listing.hidden ? hidden : ""}`;
  const last = asked.first + listing.samples.length;
  const empty = Object.keys(listing.counts).length ? "no samples match" : "no samples yet";
  byId("page").textContent = listing.total ? `${grouped(asked.first + 1)} to ${grouped(last)} of ${grouped(listing.total)}` : empty;
  // A button that is really disabled would drop the focus.
  byId("previous").setAttribute("aria-disabled", asked.first === 0);
  byId("next").setAttribute("aria-disabled", last >= listing.total);
}

function drawRows() {
  const body = byId("samples").tBodies[0];
  const cells = (sample) => [sample.id, sample.verdict, sample.nearest, sample.cluster, sample.figures.score].map((value) => String(value ?? ""));
  listing.samples.forEach((sample, at) => {
    const row = body.rows[at] ?? body.appendChild(el("tr", { tabindex: 0 }, ...Object.keys(COLUMNS).map(() => el("td", {}))));
    row.sample = sample;
    const classes = ["wide text", sample.verdict, `family text ${sample.verdict === "known" ? "" : "faint"}`, "", "number"];
    cells(sample).forEach((text, column) => {
      if (row.cells[column].textContent !== text) row.cells[column].textContent = text;
      row.cells[column].className = classes[column];
    });
  });
  while (body.rows.length > listing.samples.length) body.deleteRow(-1);
}

function onRowKey(event) {
  const row = event.target.closest("tr");
  const next = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling }[event.key];
  if (!next && event.key !== "Enter" && event.key !== " ") return;
  event.preventDefault();
  next?.focus();
  choose((next ?? row).sample);
  if (!next) revealPanel();
}

function setUpTable() {
  const count = (verdict) => el("button", { class: verdict, value: verdict, onclick: () => filter({ verdict: asked.verdict === verdict ? null : verdict }) }, el("b", {}), verdict);
  const heading = ([key, title]) => el("th", { "data-key": key, scope: "col" },
    el("button", { onclick: () => filter({ sort: key, descending: asked.sort === key && !asked.descending }) }, title));
  byId("counts").append(...VERDICTS.map(count));
  byId("samples").tHead.rows[0].append(...Object.entries(COLUMNS).map(heading));
  const body = byId("samples").tBodies[0];
  body.onkeydown = onRowKey;
  body.onclick = (event) => {
    choose(event.target.closest("tr").sample);
    if (getSelection().isCollapsed) revealPanel(); // otherwise a name is being marked for copying
  };
  let typing = null;
  byId("search").oninput = () => {
    clearTimeout(typing);
    const search = () => filter({ search: byId("search").value });
    if (page.view === "batch") search();
    else typing = setTimeout(search, 250);
  };
  byId("filters").lastChild.onclick = () => {
    byId("search").focus();
    filter({ verdict: null, cluster: null });
  };
  for (const [id, step] of [["previous", -PAGE_SIZE], ["next", PAGE_SIZE]]) {
    byId(id).onclick = () => byId(id).getAttribute("aria-disabled") === "true" || list({ first: asked.first + step });
  }
}
