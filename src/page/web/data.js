// What the page holds. src/page/contents.rs describes the fields.
/* exported page, sides, trainedAt, feltAt, exact, blocks */

const page = JSON.parse(document.getElementById("data").textContent);

// The points trained at and those felt at, in the picture's order. Each gets its `index` in that order.
const sides = [page.sets[0], page.sets.at(-1)];
const [trainedAt, feltAt] = sides.map((side) => side.points);
page.sets.forEach((set) => set.points.forEach((point, index) => Object.assign(point, { index })));

function floats(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Float32Array(bytes.buffer);
}

// A measure is a cosine, times one scale for its row and one for its column.
function measures(cosines) {
  const width = feltAt.length;
  const values = new Float64Array(trainedAt.length * width);
  const isOneSet = page.sets.length === 1;
  let next = 0;
  for (const one of trainedAt) {
    for (let column = isOneSet ? one.index : 0; column < width; column++) {
      const other = feltAt[column];
      const cosine = cosines[next++];
      values[one.index * width + column] = cosine * one.scales[0] * other.scales[1];
      if (isOneSet) values[column * width + one.index] = cosine * other.scales[0] * one.scales[1];
    }
  }
  return values;
}

// A matrix is its `shape`, and its `values` row by row.
const exact = { shape: [trainedAt.length, feltAt.length], values: measures(floats(page.cosines)) };
const blocks = page.blocks && { shape: page.blocks.shape, values: floats(page.blocks.values) };
