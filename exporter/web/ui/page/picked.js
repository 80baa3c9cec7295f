// One function: the ways to look at it, and its hot lines.

import { sources } from "./api.js";
import { bold, element, faint, find, refill, setText } from "./dom.js";
import { amountCells, amountColumns } from "./functions.js";
import { ZOOM, linkTo, unset } from "./state.js";
import { amountText, baseName, comparisonText, shareText } from "./text.js";
import { weight } from "./tree.js";

/** @typedef {import("./api.js").Func} Func */
/** @typedef {import("./state.js").Parameters} Parameters */
/** @typedef {import("./tree.js").Tree} Tree */

/** The change that leaves the view of one function. */
export const UNPICKED = unset(["view", "callee", "file", ...ZOOM]);

/**
 * @param {Func} func
 * @returns {Parameters} the change that shows its callers and callees
 */
export const picking = ({ name, mapping }) => ({
  ...UNPICKED,
  view: "callers",
  callee: name,
  file: mapping,
});

/**
 * The file by which the daemon must tell a function from others. A comparison goes by names alone.
 * @param {Func} func
 * @param {Tree} tree
 */
export const fileOf = ({ name, mapping }, tree) =>
  tree.graph.base && tree.named(name).length === 1 ? undefined : mapping;

/**
 * @param {Func} func
 * @param {Tree} tree
 * @returns {Parameters} the change that keeps only the function and what it calls
 */
export const focusing = (func, tree) => ({
  ...UNPICKED,
  focus: func.name,
  focus_file: fileOf(func, tree),
});

/**
 * The function that the address picks. If that names no file, it is the heaviest of its name.
 * @param {Tree} tree
 * @param {Parameters} state
 */
export function pickedIn(tree, { callee = "", file }) {
  const named = tree.named(callee);
  const inFile = named.find(({ mapping }) => mapping === file);
  if (inFile || (file && !tree.graph.base)) return inFile;
  return [...named].sort(
    (a, b) => weight(tree.sum(new Set([b]))) - weight(tree.sum(new Set([a]))),
  )[0];
}

/**
 * @param {import("./tree.js").Amount} amount
 * @param {Tree} tree
 */
export const amountFacts = (amount, { graph, root }) =>
  graph.base
    ? comparisonText(amount, root, graph.unit)
    : `${amountText(amount.value, graph.unit)}, ${shareText(amount.value, root.value)}`;

/** @type {(text: string, state: Parameters) => HTMLElement} */
const link = (text, state) => linkTo(element("a", {}, text), state);

/**
 * @param {Tree} tree
 * @param {Parameters} state
 * @param {Func} [shown]
 * @returns {HTMLElement[]} links to the other functions of the name that is picked
 */
const namesakes = (tree, state, shown) =>
  tree
    .named(state.callee ?? "")
    .filter((func) => func !== shown)
    .slice(0, 5)
    .map((func) => link(`The one in ${baseName(func.mapping)}`, { ...state, ...picking(func) }));

/**
 * @param {Tree} tree which lacks the function that is picked
 * @param {Parameters} state
 * @returns {import("./remedies.js").Message}
 */
export const explainAbsent = (tree, state) => ({
  title: "This function is absent",
  text: `${state.callee}${state.file ? ` of ${baseName(state.file)}` : ""} is in no stack of this profile.`,
  remedies: [...namesakes(tree, state), link("Show the whole graph", { ...state, ...UNPICKED })],
});

/**
 * The bar that names the function which is picked, or the frame that is zoomed to.
 * @param {import("./tree.js").Frame | undefined} frame
 * @param {Tree} tree
 * @param {Parameters} state
 */
export function showPicked(frame, tree, state) {
  find("#picked").hidden = !frame;
  if (!frame) return refill(find("#picked"), []);
  const { func } = frame;
  const focus =
    func.kind === "other" ? [] : [link("Focus on it", { ...state, ...focusing(func, tree) })];
  const links = state.callee
    ? [...focus, ...namesakes(tree, state, func), link("Close", { ...state, ...UNPICKED })]
    : [link("Callers, callees and lines", { ...state, ...picking(func) }), ...focus];
  const file = Object.assign(faint(` ${baseName(func.mapping)}`), { title: func.mapping });
  refill(find("#picked"), [
    element("span", { className: "name" }, bold(func.name), file),
    element("span", {}, amountFacts(frame, tree)),
    ...(state.callee ? [faint("↑ callers ↓ callees")] : []),
    ...links,
  ]);
}

/** @param {Tree} tree */
export function showLines(tree) {
  const { reply, failure, loading } = sources.lines;
  const all = loading ? [] : (reply?.lines ?? []);
  const lines = all.some(({ line }) => line) ? all : [];
  const titles = ["Hot lines", ...amountColumns(tree).map(({ title }) => title)];
  const rows = lines.map((row) => {
    const place = row.line ? `${baseName(row.file)}:${row.line}` : "no line known";
    return element("tr", {}, element("td", { title: row.file }, place), ...amountCells(row, tree));
  });
  let note = "No line of this function is known. Its file may lack debug information.";

  if (loading) note = "Looking…";
  else if (failure) note = `Not known: ${failure.text}`;
  else if (reply?.coarsened)
    note = "This range has too many stacks to keep their lines. Shorten it.";
  refill(find("#lines thead"), [
    element("tr", {}, ...titles.map((title) => element("th", {}, title))),
  ]);
  refill(find("#lines tbody"), rows);
  setText("#lines .note", rows.length ? "" : note);
}
