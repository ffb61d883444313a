// The map of point against point: exact, or as blocks beside an exact sample.
/* global blocks, byId, card, element, exact, feltAt, figure, grouped, Heatmap, hideTip, page, showEffects, showTip, sides, trainedAt */
/* exported explorePairs, roundTicks */

const ROLES = ["trained at", "felt at"];

// Round values of a quantity that rises or falls along a run of cells, each where it lies among them.
function roundTicks(start, end, valueOf, leastStep = 0) {
  const [first, last] = [valueOf(start), valueOf(end - 1)];
  if (first === last) return [[start, figure(first)]];
  const rough = Math.max(leastStep, Math.abs(last - first) / 7);
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = Math.sign(last - first) * decade * [1, 2, 5, 10].find((multiple) => multiple * decade >= rough);
  const ticks = [];
  let cell = start;
  for (let multiple = Math.ceil(first / step); multiple <= last / step; multiple++) {
    while (cell + 2 < end && valueOf(cell + 1) / step < multiple) cell++;
    const share = (multiple * step - valueOf(cell)) / (valueOf(cell + 1) - valueOf(cell) || 1);
    ticks.push([cell + share, figure(multiple * step, 9)]);
  }
  return ticks;
}

// Each label, at the middle of its cells.
function labelTicks(start, end, pointAt) {
  const ticks = [];
  for (let first = start, cell = start + 1; cell <= end; cell++) {
    if (cell < end && pointAt(cell).label === pointAt(first).label) continue;
    ticks.push([(first + cell - 1) / 2, pointAt(first).label]);
    first = cell;
  }
  return ticks;
}

// One side of a matrix with so many cells. A cell has a run of positions, and a point of the sample stands for it.
function edge(axis, cells, isBlocks) {
  const { count, order, points } = sides[axis];
  const firstPosition = (cell) => (isBlocks ? Math.ceil((cell * count) / cells) : points[cell].position);
  const cellOf = (point) => (isBlocks ? Math.floor((point.position * cells) / count) : point.index);
  const nearest = [];
  for (let cell = 0, index = 0; cell < cells; cell++) {
    const distance = (at) => Math.abs(cellOf(points[at]) - cell);
    while (index + 1 < points.length && distance(index + 1) <= distance(index)) index++;
    nearest.push(points[index]);
  }
  const pointAt = (cell) => nearest[cell];
  const ticks = {
    label: (start, end) => labelTicks(start, end, pointAt),
    line: (start, end) => roundTicks(start, end, (cell) => pointAt(cell).place[0]),
    position: (start, end) => roundTicks(start, end, firstPosition, 1),
  }[order.kind];
  const describe = (cell) => {
    if (!isBlocks) return card(ROLES[axis], points[cell]);
    const positions = `${ROLES[axis]} positions ${grouped(firstPosition(cell))} to ${grouped(firstPosition(cell + 1) - 1)}`;
    return element("div", {}, positions, card("near", pointAt(cell)));
  };
  return { name: `${ROLES[axis]} ${axis ? "x″" : "x′"} (${order.name})`, ticks, cellOf, pointAt, describe };
}

// Fills the page's map, and returns the way to choose a point.
function explorePairs() {
  let [edges, chosen] = [null, null];
  const map = new Heatmap("map", page.colours, {
    hover(cell, box) {
      const name = map.matrix === blocks ? `mean ${page.measure}` : page.measure;
      showTip(box, name, map.valueAt(cell), ...edges.map((own, axis) => own.describe(cell[axis])));
    },
    leave: hideTip,
    choose: ([row]) => choose(edges[0].pointAt(row)),
    zoom,
  });

  function zoom(region) {
    map.zoomTo(region);
    byId("zoom-out").disabled = !map.isZoomed;
  }

  function markChosen() {
    const row = chosen && edges[0].cellOf(chosen);
    map.mark("chosen", chosen && [[row, row + 1], [0, map.matrix.shape[1]]]);
  }

  function choose(point) {
    chosen = point;
    markChosen();
    showEffects(point, choose);
  }

  function show(matrix) {
    const isBlocks = matrix === blocks;
    edges = matrix.shape.map((cells, axis) => edge(axis, cells, isBlocks));
    const size = matrix.shape.map(grouped).join(" × ");
    map.show(matrix, edges, isBlocks ? `${size} blocks, each the mean of its pairs` : `${size} ${blocks ? "sampled " : ""}points`);
    markChosen();
    byId("zoom-out").disabled = true;
    byId("show-blocks").ariaPressed = isBlocks;
    byId("show-sample").ariaPressed = !isBlocks;
  }

  byId("maps").append(map.figure);
  byId("views").hidden = !blocks;
  byId("show-blocks").onclick = () => show(blocks);
  byId("show-sample").onclick = () => show(exact);
  byId("zoom-out").onclick = () => zoom(null);
  byId("help").append("Point at a pair to read it. Click to see what its row's point helps and harms. ");
  if (blocks) {
    const [all, held] = [sides.map((side) => side.count), [trainedAt.length, feltAt.length]].map((counts) => counts.map(grouped).join(" × "));
    const included = trainedAt[0].score === null ? "the riskiest points" : "the riskiest points and the suspects";
    byId("about").append(`The whole map of ${all} points is shown as blocks. Exact pairs and the tables are of a sample of ${held}, which includes ${included}.`);
  }
  show(blocks ?? exact);
  return choose;
}
