// A matrix as coloured cells, with axes, a cursor and a zoom. It is worked by pointer or by keyboard.
//
// A cell is [row, column], with row 0 at the bottom. A region is a [start, end) of rows, and one of columns.
/* global colourBar, element, paint, percent, shadeOf */
/* exported around, Heatmap */

// A press that moves fewer pixels than this is a click.
const LEAST_DRAG = 6;

// The pixels that a tick needs, down the side and along the bottom.
const TICK_ROOM = [18, 52];

const ARROWS = { ArrowUp: [1, 0], ArrowDown: [-1, 0], ArrowRight: [0, 1], ArrowLeft: [0, -1] };

const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

// The smallest region that holds both cells.
const around = (one, other = one) => [0, 1].map((axis) => [Math.min(one[axis], other[axis]), Math.max(one[axis], other[axis]) + 1]);

class Heatmap {
  // `listener` has `hover(cell, box)`, `leave()`, `choose(cell)` and `zoom(region)`. A box is a cell's place in the window.
  constructor(id, colours, listener) {
    Object.assign(this, { colours, listener });
    const part = (className) => element("div", { className });
    this.canvas = element("canvas");
    this.marks = { chosen: part("mark chosen"), cursor: part("mark cursor"), drag: part("mark drag") };
    this.plot = element("div", { className: "plot", tabIndex: 0, role: "application" }, this.canvas, ...Object.values(this.marks));
    this.caption = element("figcaption");
    this.ticks = [part("ticks y-ticks"), part("ticks x-ticks")];
    this.names = [part("y-name"), part("x-name")];
    this.figure = element("figure", { id }, this.caption, this.plot, ...this.ticks, ...this.names, colourBar(colours));
    this.regions = {};
    this.listen();
  }

  // Each of the `axes` has a `name`, and `ticks(start, end)`, which gives [cell, text] for a run of its cells.
  show(matrix, axes, caption) {
    Object.assign(this, { matrix, axes, cursor: null, regions: {}, view: matrix.shape.map((length) => [0, length]) });
    this.names.forEach((name, axis) => name.replaceChildren(axes[axis].name));
    this.update(matrix, caption);
  }

  // Other values for the same cells.
  update(matrix, caption) {
    this.matrix = matrix;
    this.caption.textContent = this.plot.ariaLabel = caption;
    this.draw();
  }

  get isZoomed() {
    return this.view.some(([start, end], axis) => end - start < this.matrix.shape[axis]);
  }

  valueAt([row, column]) {
    return this.matrix.values[row * this.matrix.shape[1] + column];
  }

  // With no region, it shows all.
  zoomTo(region) {
    this.view = region ?? this.matrix.shape.map((length) => [0, length]);
    this.draw();
  }

  // Outlines a region, or nothing.
  mark(name, region) {
    this.regions[name] = region;
    const shares = region?.map((ends, axis) => ends.map((end) => clamp(this.share(axis, end), 0, 1)));
    const mark = this.marks[name];
    mark.hidden = !shares || shares.some(([start, end]) => start === end);
    if (mark.hidden) return;
    const [[bottom, top], [left, right]] = shares;
    Object.assign(mark.style, { bottom: percent(bottom), height: percent(top - bottom), left: percent(left), width: percent(right - left) });
  }

  // How far along the plot a place is.
  share(axis, place) {
    const [start, end] = this.view[axis];
    return (place - start) / (end - start);
  }

  // Where there are more cells than pixels, a pixel is the mean of its cells.
  draw() {
    const { values, shape } = this.matrix;
    this.drawnWidth = this.plot.clientWidth;
    const room = Math.max(1, Math.round(this.drawnWidth * devicePixelRatio));
    const [rows, columns] = this.view.map(([start, end]) => {
      const pixels = Math.min(end - start, room);
      return Array.from({ length: pixels + 1 }, (_, pixel) => start + Math.floor((pixel * (end - start)) / pixels));
    });
    paint(this.canvas, [rows.length - 1, columns.length - 1], this.colours, (y, x) => {
      let sum = 0;
      for (let row = rows[y]; row < rows[y + 1]; row++) {
        for (let column = columns[x]; column < columns[x + 1]; column++) sum += values[row * shape[1] + column];
      }
      return shadeOf(sum / ((rows[y + 1] - rows[y]) * (columns[x + 1] - columns[x])), this.colours.edges);
    });
    [0, 1].forEach((axis) => this.drawTicks(axis));
    Object.keys(this.marks).forEach((name) => this.mark(name, this.regions[name]));
  }

  drawTicks(axis) {
    const spans = [];
    let last = -Infinity;
    for (const [cell, text] of this.axes[axis].ticks(...this.view[axis])) {
      const share = this.share(axis, cell + 0.5);
      if ((share - last) * this.drawnWidth < Math.min(TICK_ROOM[axis], 14 + 7 * text.length)) continue;
      spans.push(element("span", { title: text, style: `${axis ? "left" : "bottom"}: ${percent(share)}` }, text));
      last = share;
    }
    this.ticks[axis].replaceChildren(...spans);
  }

  cellUnder({ clientX, clientY }) {
    const box = this.plot.getBoundingClientRect();
    const shares = [(box.bottom - clientY) / box.height, (clientX - box.left) / box.width];
    return this.view.map(([start, end], axis) => clamp(Math.floor(start + shares[axis] * (end - start)), start, end - 1));
  }

  // The cursor's cell, or the nearest one in sight; at first, the middle one.
  currentCell() {
    return this.view.map(([start, end], axis) => clamp(this.cursor?.[axis] ?? (start + end) >> 1, start, end - 1));
  }

  moveCursor(cell) {
    this.cursor = cell;
    this.mark("cursor", around(cell));
    this.listener.hover(cell, this.marks.cursor.getBoundingClientRect());
  }

  leave() {
    this.mark("cursor", null);
    this.listener.leave();
  }

  // A view that is so many times as long, around a cell and within the matrix.
  viewAround(cell, factor) {
    return this.view.map(([start, end], axis) => {
      const length = clamp(Math.ceil((end - start) * factor), 1, this.matrix.shape[axis]);
      const first = clamp(cell[axis] - (length >> 1), 0, this.matrix.shape[axis] - length);
      return [first, first + length];
    });
  }

  listen() {
    const on = (type, handle) => this.plot.addEventListener(type, handle);
    let press = null;
    const isDrag = (event) => press && Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) >= LEAST_DRAG;
    const dragged = (event) => around(this.cellUnder(press), this.cellUnder(event));
    const release = () => {
      press = null;
      this.mark("drag", null);
    };
    on("pointerdown", (event) => {
      if (event.button !== 0) return;
      press = event;
      this.plot.setPointerCapture(event.pointerId);
      this.moveCursor(this.cellUnder(event));
    });
    on("pointermove", (event) => {
      this.moveCursor(this.cellUnder(event));
      this.mark("drag", isDrag(event) ? dragged(event) : null);
    });
    on("pointerup", (event) => {
      if (isDrag(event)) this.listener.zoom(dragged(event));
      else if (press) this.listener.choose(this.cellUnder(event));
      release();
      this.moveCursor(this.cellUnder(event));
    });
    on("pointercancel", release);
    // A finger leaves as soon as it has tapped.
    on("pointerleave", (event) => event.pointerType !== "touch" && this.leave());
    on("blur", () => this.leave());
    on("dblclick", () => this.listener.zoom(null));
    on("keydown", (event) => this.press(event));
    new ResizeObserver(() => this.plot.clientWidth !== this.drawnWidth && this.draw()).observe(this.plot);
  }

  press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { key, shiftKey } = event;
    let cell = this.currentCell();
    if (key in ARROWS) {
      const step = (axis) => ARROWS[key][axis] * (shiftKey ? Math.ceil((this.view[axis][1] - this.view[axis][0]) / 10) : 1);
      cell = cell.map((place, axis) => clamp(place + step(axis), 0, this.matrix.shape[axis] - 1));
      const isInSight = this.view.every(([start, end], axis) => start <= cell[axis] && cell[axis] < end);
      if (!isInSight) this.listener.zoom(this.viewAround(cell, 1));
    } else if (key === "Enter" || key === " ") this.listener.choose(cell);
    else if (key === "+" || key === "=") this.listener.zoom(this.viewAround(cell, 0.5));
    else if (key === "-") this.listener.zoom(this.viewAround(cell, 2));
    else if (key === "Escape") this.listener.zoom(null);
    else return;
    event.preventDefault();
    this.moveCursor(cell);
  }
}
