// How points are shown: in the tip beside the cursor, in tables, and with what they help and harm.
/* global byId, element, exact, feltAt, figure, page */
/* exported card, hideTip, showEffects, showTip, sortableTable */

// The rows in a table, and in each list of a point's effects.
const TABLE_ROWS = 100;
const LIST_ROWS = 8;

const thumbnail = (point) => point.thumbnail && element("img", { src: point.thumbnail, alt: "" });

// A point's number and label, with its picture or its first inputs.
function card(role, point) {
  const inputs = point.inputs?.map((value, at) => `${page.input_names[at]} = ${figure(value, 4)}`).join(", ");
  const label = point.label !== null && [", label ", element("b", { className: "label" }, point.label)];
  const name = [`${role} point `, element("b", { className: "point" }, String(point.point)), ...(label || [])];
  return element("div", { className: "card" }, thumbnail(point), element("div", {}, ...name, inputs && element("small", {}, inputs)));
}

// Puts a value and some lines beside a box, on whichever side has more room.
function showTip(box, name, value, ...lines) {
  const tip = byId("tip");
  tip.replaceChildren(element("div", {}, `${name} `, element("b", { className: "value" }, figure(value))), ...lines);
  tip.hidden = false;
  const beside = (start, end, length, room) => Math.max(0, Math.min(start + end > room ? start - length - 14 : end + 14, room - length));
  tip.style.left = `${beside(box.left, box.right, tip.offsetWidth, document.documentElement.clientWidth)}px`;
  tip.style.top = `${beside(box.top, box.bottom, tip.offsetHeight, innerHeight)}px`;
}

function hideTip() {
  byId("tip").hidden = true;
}

// A row of these fields of a point. If there is a way to `choose` it, its number is a button.
function row(point, keys, choose) {
  const cell = (key) => {
    if (key === "point") {
      const button = { type: "button", disabled: !choose, onclick: () => choose(point) };
      return element("td", {}, element("button", button, thumbnail(point), String(point.point)));
    }
    return typeof point[key] === "string" ? element("td", { className: "text" }, point[key]) : element("td", {}, figure(point[key]));
  };
  return element("tr", {}, ...keys.map(cell));
}

// `columns` has a heading for each field. The table starts with the largest of the field `sortedBy`.
function sortableTable(points, columns, sortedBy, choose) {
  const [keys, body] = [Object.keys(columns), element("tbody")];
  const collator = new Intl.Collator("en", { numeric: true });
  const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);
  const heading = (key) => {
    const isText = typeof points[0][key] === "string";
    const button = element("button", { type: "button", onclick: () => sort(key, isText || key === "point") }, columns[key]);
    return element("th", { scope: "col", className: isText ? "text" : "" }, button);
  };
  const headings = keys.map(heading);

  // A second click on a heading turns the order round.
  function sort(key, risesAtFirst) {
    const own = headings[keys.indexOf(key)];
    const rises = own.ariaSort ? own.ariaSort === "descending" : risesAtFirst;
    headings.forEach((each) => each.removeAttribute("aria-sort"));
    own.setAttribute("aria-sort", rises ? "ascending" : "descending");
    const sorted = [...points].sort((a, b) => (rises ? 1 : -1) * compare(a[key], b[key]) || a.point - b.point);
    body.replaceChildren(...sorted.slice(0, TABLE_ROWS).map((point) => row(point, keys, choose)));
  }
  sort(sortedBy, false);
  return element("div", { className: "scrolls" }, element("table", {}, element("thead", {}, element("tr", {}, ...headings)), body));
}

// Lists the points that a step at this one moves furthest its own way, and furthest the other way.
function showEffects(point, choose) {
  const others = feltAt.filter((other) => other !== point);
  const valued = others.map((other) => ({ ...other, value: exact.values[point.index * feltAt.length + other.index] }));
  valued.sort((a, b) => b.value - a.value);
  const keys = feltAt[0].label === null ? ["point", "value"] : ["point", "label", "value"];
  const chooseOther = page.sets.length === 1 ? (other) => choose(feltAt[other.index]) : null;

  // Where no value has the list's sign, it shows those that come nearest.
  const list = (id, sorted, sign, [title, otherwise]) => {
    const signed = sorted.filter((other) => sign * other.value > 0);
    const rows = (signed.length ? signed : sorted).slice(0, LIST_ROWS).map((other) => row(other, keys, chooseOther));
    return element("div", { id }, element("h3", {}, signed.length ? title : otherwise), element("table", {}, element("tbody", {}, ...rows)));
  };
  const helps = list("helps", valued, 1, ["Helps most", "Helps none; harms least"]);
  const harms = list("harms", [...valued].reverse(), -1, ["Harms most", "Harms none; helps least"]);
  const among = page.is_sampled ? ", among the sample" : "";
  const explanation = element("p", {}, `It helps the points that its step moves the same way, and harms those that it moves the other way. The values are the ${page.measure}${among}.`);

  // The button that was pressed may be among what is replaced.
  const [section, hadFocus] = [byId("chosen"), byId("chosen").contains(document.activeElement)];
  section.replaceChildren(card("Training at", point), element("div", { className: "lists" }, helps, harms), explanation);
  section.hidden = false;
  if (hadFocus) section.querySelector("button").focus();
}
