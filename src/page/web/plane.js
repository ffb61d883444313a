// The map over a plane: the footprint of training at one place, beside the interference that each place causes.
/* global around, byId, card, exact, figure, Heatmap, hideTip, page, roundTicks, showEffects, showTip, trainedAt */
/* exported explorePlane */

// Fills the page's maps, and returns the way to choose a point.
function explorePlane({ count, side, names, colours, source }) {
  // The places come first among the points, with the second input changing fastest. That input goes up the picture.
  const pointAt = ([row, column]) => trainedAt[column * side + row];
  const overPlane = (valueOf) => ({
    shape: [side, side],
    values: Float64Array.from({ length: side * side }, (_, cell) => valueOf(pointAt([Math.floor(cell / side), cell % side]))),
  });
  const coordinates = (axis) => Array.from({ length: side }, (_, cell) => pointAt([cell, cell]).place[1 - axis]);
  const cellOf = (point) => [0, 1].map((axis) => {
    const distances = coordinates(axis).map((own) => Math.abs(own - point.place[1 - axis]));
    return distances.indexOf(Math.min(...distances));
  });
  const axes = [0, 1].map((axis) => ({
    name: names[1 - axis],
    ticks: (start, end) => roundTicks(start, end, (cell) => pointAt([cell, cell]).place[1 - axis]),
  }));
  let [trained, isPinned] = [trainedAt[source], false];

  const listener = (describe) => ({
    hover(cell, box) {
      if (!isPinned) trainAt(pointAt(cell));
      showTip(box, ...describe(cell));
    },
    leave: hideTip,
    choose: (cell) => (isPinned && trained === pointAt(cell) ? release() : choose(pointAt(cell))),
    zoom,
  });
  const describeCaused = (cell) => ["caused", pointAt(cell).caused, card("by training at", pointAt(cell))];
  const describePair = (cell) => [page.measure, footprint.valueAt(cell), card("trained at", trained), card("felt at", pointAt(cell))];
  const footprint = new Heatmap("map", page.colours, listener((cell) => (isPinned ? describePair : describeCaused)(cell)));
  const caused = new Heatmap("caused", colours, listener(describeCaused));
  const maps = [footprint, caused];

  function trainAt(point) {
    trained = point;
    const place = point.place.map((coordinate) => figure(coordinate, 3)).join(", ");
    const values = overPlane((other) => exact.values[point.index * trainedAt.length + other.index]);
    footprint.update(values, `Footprint of training at (${place})${isPinned ? ", pinned" : ""}`);
    maps.forEach((map) => map.mark("chosen", around(cellOf(point))));
  }

  function choose(point) {
    isPinned = true;
    trainAt(point);
    showEffects(point, choose);
  }

  function release() {
    isPinned = false;
    byId("chosen").hidden = true;
  }

  function zoom(region) {
    maps.forEach((map) => map.zoomTo(region));
    byId("zoom-out").disabled = !footprint.isZoomed;
  }

  byId("maps").append(footprint.figure, caused.figure);
  byId("zoom-out").onclick = () => zoom(null);
  byId("help").append("Point at a place to see the footprint of training there. Click to pin it and read its values, and again to let it go. ");
  if (page.is_sampled) {
    byId("about").append(`The plane has ${count} × ${count} places, and is shown as blocks at ${side} × ${side} of them. Exact pairs and the table are of that sample, and of the riskiest places.`);
  }
  maps.forEach((map) => map.show(overPlane((point) => point.caused), axes, "Interference caused by training at each place"));
  trainAt(trained);
  zoom(null);
  return choose;
}
