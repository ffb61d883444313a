// The colours of the pictures. A scale has `shades` from its low end to its high one, and the `edges` between them.
/* global element, percent */
/* exported colourBar, paint, shadeOf */

function shadeOf(value, edges) {
  let [low, high] = [0, edges.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (value < edges[middle]) high = middle;
    else low = middle + 1;
  }
  return low;
}

// Gives a canvas so many pixels, and colours them. Rows are counted from the bottom.
function paint(canvas, [height, width], colours, shadeAt) {
  const image = new ImageData(width, height);
  for (let row = 0; row < height; row++) {
    for (let column = 0; column < width; column++) {
      const shade = colours.shades[shadeAt(row, column)];
      const first = 4 * ((height - 1 - row) * width + column);
      for (let channel = 0; channel < 4; channel++) image.data[first + channel] = channel < 3 ? shade[channel] : 255;
    }
  }
  Object.assign(canvas, { width, height }).getContext("2d").putImageData(image, 0, 0);
}

function colourBar(colours) {
  const [canvas, count] = [element("canvas"), colours.shades.length];
  paint(canvas, [count, 1], colours, (row) => row);
  const tick = ([share, text]) => element("span", { style: `bottom: ${percent(share)}` }, text);
  const ticks = element("div", { className: "ticks" }, ...colours.ticks.map(tick));
  return element("div", { className: "bar" }, canvas, ticks, element("div", { className: "bar-name" }, colours.label));
}
