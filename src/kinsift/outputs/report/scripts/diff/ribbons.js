// Two programs as columns of bands, one for each function, and a ribbon between the two of each pair.

import { tint } from "../elements.js";

const COLUMN = 0.13; // of the width
const RIBBON_OPACITY = { same: 0.16, changed: 0.42 };
const DIMMED = 0.25;

export class Ribbons {
  // A function has `sizes` on both sides. Each program has the `order` of its functions.
  constructor(canvas, functions, programs, choose) {
    Object.assign(this, { canvas, functions, chosen: null, isLit: () => true });
    this.bands = bandsOf(functions, programs);
    canvas.onclick = (event) => choose(this.functionAt(event.offsetX, event.offsetY));
    new ResizeObserver(() => this.draw()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  draw() {
    const { canvas } = this;
    [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    const tints = Object.fromEntries(["same", "changed", "added", "removed"].map((name) => [name, tint(name)]));
    // The list begins with what changed, and that is drawn last.
    for (let number = this.functions.length - 1; number >= 0; number--) {
      const item = this.functions[number];
      const light = this.isLit(item) ? 1 : DIMMED;
      context.fillStyle = tints[item.change];
      context.globalAlpha = light * (RIBBON_OPACITY[item.change] ?? 0);
      context.fill(this.ribbon(number));
      context.globalAlpha = light * (item.change === "same" ? 0.5 : 1);
      context.fill(this.columns(number));
    }
    if (this.chosen === null) return;
    Object.assign(context, { globalAlpha: 1, lineWidth: 2, strokeStyle: tint("accent") });
    context.stroke(this.ribbon(this.chosen));
    context.stroke(this.columns(this.chosen));
  }

  // The top and the bottom on each side, in pixels, or null.
  edges(number) {
    return this.bands.map((side) => side.get(number)?.map((share) => share * this.canvas.clientHeight) ?? null);
  }

  columns(number) {
    const [path, width] = [new Path2D(), this.canvas.clientWidth];
    for (const [side, edges] of this.edges(number).entries()) {
      if (!edges) continue;
      const height = edges[1] - edges[0];
      // A gap parts the neighbours that are tall enough. Whatever is not the same gets a pixel at least.
      const least = this.functions[number].change === "same" ? 0 : 1;
      path.rect(
        side * width * (1 - COLUMN),
        edges[0],
        width * COLUMN,
        height > 3 ? height - 1 : Math.max(height, least),
      );
    }
    return path;
  }

  ribbon(number) {
    const [path, width, [old, fresh]] = [new Path2D(), this.canvas.clientWidth, this.edges(number)];
    if (!old || !fresh) return path;
    const [left, middle, right] = [width * COLUMN, width / 2, width * (1 - COLUMN)];
    path.moveTo(left, old[0]);
    path.bezierCurveTo(middle, old[0], middle, fresh[0], right, fresh[0]);
    path.lineTo(right, fresh[1]);
    path.bezierCurveTo(middle, fresh[1], middle, old[1], left, old[1]);
    path.closePath();
    return path;
  }

  functionAt(x, y) {
    const context = this.canvas.getContext("2d");
    const holds = (path) => context.isPointInPath(path, x * devicePixelRatio, y * devicePixelRatio);
    const number = this.functions.findIndex((_, at) => holds(this.columns(at)) || holds(this.ribbon(at)));
    return number < 0 ? null : number;
  }
}

// For each side, each function's top and bottom as shares of the height. Both sides have one scale.
function bandsOf(functions, programs) {
  const sizeOf = (side) => (number) => functions[number].sizes[side];
  const totals = programs.map(({ order }, side) => order.map(sizeOf(side)).reduce((sum, size) => sum + size, 0));
  const largest = Math.max(...totals, 1);
  return programs.map(({ order }, side) => {
    const bands = new Map();
    let top = 0;
    for (const number of order) {
      const bottom = top + sizeOf(side)(number) / largest;
      bands.set(number, [top, bottom]);
      top = bottom;
    }
    return bands;
  });
}
