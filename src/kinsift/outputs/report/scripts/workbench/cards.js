// What the service adds to a cluster's card.

import { clusterContents } from "../clusters.js";
import { el, fill } from "../elements.js";
import { ask, UNFILTERED } from "../listing.js";
import { focusTable } from "../rows.js";
import { awaiting, get } from "./client.js";
import { namingForm } from "./naming.js";
import { showView, view } from "./views.js";
import { service } from "./watch.js";

// The contents are fetched whenever the card is opened. Gives a function that fetches them again.
function fillCard(details, id) {
  const cardView = view;
  const contents = el("div");
  details.append(el("div", {}, contents, service.edit && namingForm(cardView, id)));
  const load = () => {
    if (details.open) fill(contents, awaiting(get("cluster", { view: cardView, id }), clusterContents));
  };
  details.ontoggle = load;
  return load;
}

async function listMembers(id) {
  await showView("collection");
  await ask({ ...UNFILTERED, cluster: id });
  focusTable();
}

export const clusterService = { fillCard, listMembers };
