// The table of functions.

import { element, find, refill, swatch } from "./dom.js";
import { change, linkTo } from "./state.js";
import { amountText, changeText, comparisonText, countText, shareText } from "./text.js";

/** @typedef {import("./tree.js").FunctionRow} Row */

const MAX_ROWS = 200;

/** @type {Record<string, (a: Row, b: Row) => number>} */
const ORDERS = {
  function: (a, b) => (a.func.name < b.func.name ? -1 : 1),
  self: (a, b) => b.self.value - a.self.value || b.total.value - a.total.value,
  total: (a, b) => b.total.value - a.total.value,
  change: (a, b) => Math.abs(growth(b)) - Math.abs(growth(a)),
};

/** @param {Row} row */
const growth = (row) => row.self.value - row.self.base;

/**
 * @param {string} column
 * @param {string} sort a column, behind "-" if its order is reversed
 */
function heading(column, sort) {
  const button = element(
    "button",
    { onclick: () => change({ sort: sort === column ? `-${column}` : column }) },
    column[0].toUpperCase() + column.slice(1),
  );
  if (sort.replace("-", "") !== column) return element("th", {}, button);
  const ascending = (column === "function") === (sort === column);
  button.append(ascending ? " ↑" : " ↓");
  return element("th", { ariaSort: ascending ? "ascending" : "descending" }, button);
}

/**
 * @param {Row} row
 * @param {import("./tree.js").Tree} tree
 * @param {import("./state.js").Parameters} state
 */
function tableRow(row, { root, graph }, state) {
  const { name, kind, mapping } = row.func;
  const title = `${name}\n${mapping}\nShow its callers`;
  const link = element("a", { title, ariaCurrent: String(name === state.callee) }, name);
  linkTo(link, { ...state, view: "callers", callee: name, zoom: undefined });

  const cells = [row.self, row.total].map((part) => {
    const { base, unit } = graph;
    const amounts = base ? comparisonText(part, root, unit) : amountText(part.value, unit);
    return element("td", { title: amounts }, shareText(part.value, root.value));
  });
  if (graph.base) {
    const className = growth(row) > 0 ? "more" : growth(row) < 0 ? "less" : "";
    cells.push(element("td", { className }, changeText(growth(row), graph.unit)));
  }
  return element("tr", {}, element("td", {}, swatch(kind, link)), ...cells);
}

/**
 * @param {import("./tree.js").Tree} tree
 * @param {Set<import("./api.js").Func> | undefined} matches
 * @param {import("./state.js").Parameters} state
 */
export function showFunctions(tree, matches, state) {
  const columns = Object.keys(ORDERS).filter((column) => tree.graph.base || column !== "change");
  const usual = tree.graph.base ? "change" : "self";
  const sort = state.sort && columns.includes(state.sort.replace("-", "")) ? state.sort : usual;
  const rows = tree.functions.filter((row) => matches?.has(row.func) ?? true);

  rows.sort(ORDERS[sort.replace("-", "")]);
  if (sort.startsWith("-")) rows.reverse();
  refill(find("thead"), [element("tr", {}, ...columns.map((column) => heading(column, sort)))]);
  refill(
    find("tbody"),
    rows.slice(0, MAX_ROWS).map((row) => tableRow(row, tree, state)),
  );
  find("#functions .note").textContent =
    rows.length > MAX_ROWS ? `${countText(rows.length - MAX_ROWS)} more: search to find them.` : "";
}
