// The functions as a table in pages. One row takes the Tab key, and the arrows go on from there.

import { byId, el, fill, setText } from "../elements.js";
import { counted, grouped } from "../words.js";

const PAGE = 12;
const STEPS = { ArrowDown: 1, ArrowUp: -1, PageDown: PAGE, PageUp: -PAGE, End: 1e9, Home: -1e9 };

export class FunctionList {
  constructor(functions, choose) {
    Object.assign(this, { functions, choose, numbers: [], first: 0, chosen: null });
    this.body = byId("functions").tBodies[0];
    this.body.onkeydown = (event) => this.step(event);
    byId("previous").onclick = () => this.turn(-PAGE);
    byId("next").onclick = () => this.turn(PAGE);
  }

  // Turns to the page of the chosen function, if it is among `numbers`.
  show(numbers, chosen) {
    const place = Math.max(numbers.indexOf(chosen), 0);
    Object.assign(this, { numbers, chosen, first: place - (place % PAGE) });
    this.draw();
  }

  turn(rows) {
    if (this.hasRow(this.first + rows)) this.first += rows;
    this.draw();
  }

  hasRow(place) {
    return place >= 0 && place < this.numbers.length;
  }

  step(event) {
    const place = this.first + event.target.sectionRowIndex;
    const rows = event.key === "Enter" || event.key === " " ? 0 : STEPS[event.key];
    if (rows === undefined) return;
    event.preventDefault();
    this.choose(this.numbers[Math.min(Math.max(place + rows, 0), this.numbers.length - 1)]);
  }

  draw() {
    const [shown, total] = [this.numbers.slice(this.first, this.first + PAGE), this.numbers.length];
    const hadFocus = this.body.contains(document.activeElement);
    const tabbed = shown.includes(this.chosen) ? this.chosen : shown[0];
    fill(
      this.body,
      shown.map((number) => this.row(number, number === tabbed)),
    );
    if (hadFocus) this.body.querySelector("[tabindex='0']")?.focus();
    const range = `${grouped(this.first + 1)} to ${grouped(this.first + shown.length)} of ${grouped(total)}`;
    setText(byId("page"), total > PAGE ? range : counted(total, "function"));
    byId("previous").ariaDisabled = !this.hasRow(this.first - PAGE);
    byId("next").ariaDisabled = !this.hasRow(this.first + PAGE);
  }

  row(number, isTabbed) {
    const { change, places, similarity, name } = this.functions[number];
    const attributes = { tabindex: isTabbed ? 0 : -1, "aria-current": String(number === this.chosen) };
    const named = places[1] === null ? 0 : 1;
    return el(
      "tr",
      { ...attributes, onclick: () => this.choose(number) },
      el("td", { class: change }, change),
      places.map((place, side) => el("td", {}, place, side === named && name && [el("br"), name])),
      el("td", {}, similarity),
    );
  }
}
