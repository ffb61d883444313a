// Text and elements. Users' text only ever becomes a text node, and so stays text.
/* exported byId, element, figure, grouped, percent */

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

// A number in so many digits. JSON has null for one that is not finite.
function figure(value, digits = 5) {
  if (value === null) return "none";
  const [rounded, size] = [Number(value.toPrecision(digits)), Math.abs(value)];
  return size > 0 && (size < 1e-3 || size >= 1e6) ? rounded.toExponential() : String(rounded);
}

const grouped = (count) => count.toLocaleString("en");

const percent = (share) => `${100 * share}%`;
