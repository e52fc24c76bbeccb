// The panel on the chosen sample.

function drawPanel() {
  const sample = page.chosen;
  byId("detail").scrollTop = 0;
  if (!sample) return fill(byId("detail"), faint("No sample is chosen."));
  fill(byId("detail"),
    el("button", { class: "small back", onclick: backToTable }, "Back to the table"),
    ...verdictOf(sample),
    ...(page.service && sample.key ? [comparisonPart(sample)] : []),
    ...(sample.neighbours ? evidenceOf(sample) : []),
    ...(page.service && sample.key ? [rememberedPart(sample)] : []));
}

function verdictOf(sample) {
  const { score, p_value, confidence } = sample.figures;
  const figures = [score && `score ${score}`, p_value && `p-value ${p_value}`, confidence && `confidence ${confidence}`].filter(Boolean);
  const copyable = (what, text) => text && el("p", { class: "text" }, el("span", { class: what }, text), " ", copyButton(what, text));
  const facts = [
    ["type", sample.type], ["size", present(sample.size) && counted(sample.size, "byte")], ["unpacked from", sample.packer],
    ["inside", sample.parent], ["submitted file", sample.submitted_sha256],
    ["contains", sample.contains && (sample.contains.join(", ") || "no known family")],
    ["cluster", sample.cluster && el("button", { class: "small", onclick: () => openCluster(sample.cluster) }, sample.cluster)],
  ];
  return [
    el("h2", {}, el("span", { class: sample.verdict }, sample.verdict), present(sample.family) && el("span", { class: "text" }, sample.family),
      figures.length > 0 && el("small", {}, figures.join(", "))),
    copyable("name", sample.id), copyable("hash", sample.sha256), el("p", { class: "text" }, sample.reason),
    sample.model && sample.model !== page.model.digest && el("p", { class: "notice" }, "An earlier model gave this verdict."),
    rows(facts.filter(([, value]) => present(value))),
  ];
}

function evidenceOf(sample) {
  const shared = ([weight, kind, text, families]) => [weight, kind, families > 1 ? `${text} [in ${families} families]` : text];
  const aside = Object.entries(sample.aside).filter(([, count]) => count).map(([kind, count]) => counted(count, kind));
  const listed = sample.evidence.length + sample.new.length > 0;
  return [
    ...titled("What it is made of", sample.composition, composition),
    sample.picture && el("img", { src: `data:image/png;base64,${sample.picture}`, alt: "Saliency" }),
    ...titled("Nearest known samples", sample.neighbours, rows),
    ...titled("What is new in it", sample.new, rows),
    ...titled(`Evidence for ${sample.nearest}`, sample.evidence.map(shared), rows),
    ...titled("Callers and callees of the best match (green ones match too)", sample.graph, neighbourhood),
    ...titled("Calls attended to", sample.attended, rows),
    aside.length > 0 && faint(`Set aside as common: ${aside.join(", ")}.`),
    listed && faint(`Up to ${page.model.top} pieces of each kind are shown; kinsift explain --top lists more. `, page.batch.note),
  ];
}

function composition(parts) {
  const colour = (name, at) => (name === "own code" ? "var(--accent)" : `color-mix(in srgb, var(--faint) ${Math.max(70 - 20 * at, 15)}%, var(--card))`);
  const bar = parts.map(([name, share], at) => el("span", { style: `flex:${share};background:${colour(name, at)}`, title: name }));
  return el("div", { class: "composition" }, el("div", { class: "bar" }, ...bar), el("p", {}, parts.map(([, , words]) => words).join(", ")));
}

function neighbourhood(nodes) {
  const columns = [["caller"], ["centre"], ["callee", "import"]].map((roles) => nodes.filter(([role]) => roles.includes(role)));
  const [width, gap, step, longest] = [150, 35, 36, 23];
  const height = step * Math.max(...columns.map((column) => column.length));
  const figure = el("svg", { viewBox: `0 0 520 ${height}`, class: "graph", role: "img", "aria-label": "Call-graph neighbourhood" });
  columns.forEach((column, side) => column.forEach(([role, text, known], at) => {
    const [x, y] = [side * (width + gap), height / 2 + (at - (column.length - 1) / 2) * step];
    if (side !== 1) {
      const [x1, x2] = side ? [x - gap, x] : [x + width + gap, x + width];
      figure.append(el("line", { x1, y1: height / 2, x2, y2: y }));
    }
    const label = (line, dy) => el("text", { x: x + width / 2, y: y + dy, "text-anchor": "middle" }, line.length > longest ? `${line.slice(0, longest - 1)}…` : line);
    const box = el("rect", { x: x + 1, y: y - 15, width: width - 2, height: 30, rx: 5, class: `${role} ${known ? "matched" : ""}` });
    figure.append(el("g", {}, el("title", {}, text), box, ...(known ? [label(text, -2), label(`= ${known}`, 10)] : [label(text, 4)])));
  }));
  return figure;
}
