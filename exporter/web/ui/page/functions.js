// The table of functions.

import { element, faint, find, refill, setText, swatch } from "./dom.js";
import { change, linkTo } from "./state.js";
import { amountText, baseName, changeText, comparisonText, countText, shareText } from "./text.js";

/** @typedef {import("./api.js").Func} Func */
/** @typedef {import("./state.js").Parameters} Parameters */
/** @typedef {import("./tree.js").Amount} Amount */
/** @typedef {import("./tree.js").FunctionRow} Row */
/** @typedef {import("./tree.js").Tree} Tree */
/** @typedef {{name: string, title: string, hint: string, order: (a: Row, b: Row) => number}} Column */

const MAX_ROWS = 200;

/** @param {Amount} amount */
const growth = ({ value, base }) => value - base;

/** @type {(a: Amount, b: Amount) => number} */
const byChange = (a, b) => Math.abs(growth(b)) - Math.abs(growth(a));

/** @type {Column[]} */
const COLUMNS = [
  {
    name: "function",
    title: "Function",
    hint: "Click one for its callers, callees and lines",
    order: (a, b) => (a.func.name < b.func.name ? -1 : 1),
  },
  {
    name: "self",
    title: "Self",
    hint: "In its own code",
    order: (a, b) => b.self.value - a.self.value || b.total.value - a.total.value,
  },
  {
    name: "total",
    title: "Total",
    hint: "With all that it calls",
    order: (a, b) => b.total.value - a.total.value,
  },
  {
    name: "change",
    title: "Δ self",
    hint: "The change in its own code",
    order: (a, b) => byChange(a.self, b.self) || byChange(a.total, b.total),
  },
  {
    name: "total_change",
    title: "Δ total",
    hint: "The change with all that it calls",
    order: (a, b) => byChange(a.total, b.total),
  },
];

/** @param {Tree} tree */
export const amountColumns = (tree) => COLUMNS.slice(1, tree.graph.base ? undefined : 3);

/**
 * @param {{self: Amount, total: Amount}} row
 * @param {Tree} tree
 */
export function amountCells({ self, total }, { root, graph: { base, unit } }) {
  const shares = [self, total].map((part) => {
    const title = base ? comparisonText(part, root, unit) : amountText(part.value, unit);
    return element("td", { title }, shareText(part.value, root.value));
  });
  const changes = (base ? [self, total] : []).map(growth).map((more) => {
    const className = more > 0 ? "more" : more < 0 ? "less" : "";
    return element("td", { className }, changeText(more, unit));
  });
  return [...shares, ...changes];
}

/**
 * @param {Column} column
 * @param {string} sort a column, behind "-" if its order is reversed
 */
function heading({ name, title, hint }, sort) {
  const onclick = () => change({ sort: sort === name ? `-${name}` : name });
  const button = element("button", { title: hint, onclick }, title);
  if (sort.replace("-", "") !== name) return element("th", {}, button);
  const ascending = (name === "function") === (sort === name);
  button.append(ascending ? " ↑" : " ↓");
  return element("th", { ariaSort: ascending ? "ascending" : "descending" }, button);
}

export class FunctionTable {
  /** The order and the search of the rows that are shown. */
  #listing = "";

  /** @param {(func: Func) => Parameters} picking the change that a click on a function makes */
  constructor(picking) {
    this.picking = picking;
  }

  /**
   * @param {Tree} tree
   * @param {Parameters} state
   * @param {Set<Func> | undefined} matches
   * @param {Func | undefined} picked
   */
  show(tree, state, matches, picked) {
    const columns = [COLUMNS[0], ...amountColumns(tree)];
    const asked = columns.find(({ name }) => name === state.sort?.replace("-", ""));
    const column = asked ?? COLUMNS[tree.graph.base ? 3 : 1];
    const sort = (asked && state.sort) || column.name;
    const rows = tree.functions.filter((row) => matches?.has(row.func) ?? true).sort(column.order);
    const more = rows.length - MAX_ROWS;

    if (sort.startsWith("-")) rows.reverse();
    refill(find("#functions thead"), [
      element("tr", {}, ...columns.map((each) => heading(each, sort))),
    ]);
    refill(
      find("#functions tbody"),
      rows.slice(0, MAX_ROWS).map((row) => this.#row(row, tree, state, row.func === picked)),
    );
    setText("#functions .note", more > 0 ? `${countText(more)} more: search to find them.` : "");
    if (this.#listing !== `${sort} ${state.search}`) find("#functions").scrollTop = 0;
    this.#listing = `${sort} ${state.search}`;
  }

  /**
   * @param {Row} row
   * @param {Tree} tree
   * @param {Parameters} state
   * @param {boolean} isPicked
   */
  #row(row, tree, state, isPicked) {
    const { name, kind, mapping } = row.func;
    const link = element(
      "a",
      { title: `${name}\n${mapping}`, ariaCurrent: String(isPicked) },
      name,
    );
    const file = tree.named(name).length > 1 ? [faint(` ${baseName(mapping)}`)] : [];
    linkTo(link, { ...state, ...this.picking(row.func) });
    return element(
      "tr",
      {},
      element("td", {}, swatch(kind, link, ...file)),
      ...amountCells(row, tree),
    );
  }
}
