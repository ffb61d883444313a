// Puts the page together.
/* global byId, element, explorePairs, explorePlane, page, sortableTable, trainedAt */

document.title = byId("title").textContent = page.title;
const summaryRow = ([name, text]) => element("tr", {}, element("th", { scope: "row" }, name), element("td", {}, text));
byId("summary").tBodies[0].append(...page.summary.map(summaryRow));

const choosePoint = page.plane ? explorePlane(page.plane) : explorePairs();
byId("help").append("Drag to zoom in. On the keyboard: arrows, with Shift for long steps; Enter to click; + and − to zoom, and Esc to zoom out.");

const naming = trainedAt[0].label === null ? { point: "point" } : { point: "point", label: "label" };
const risks = { ...naming, caused: "caused", received: "received", gradient_norm: "|g|" };
byId("riskiest").append(sortableTable(trainedAt, risks, "caused", choosePoint));
if (trainedAt[0].score !== null) {
  byId("suspects").append(sortableTable(trainedAt, { ...naming, suggested: "suggested", score: "score" }, "score", choosePoint));
  byId("suspects").hidden = false;
}
