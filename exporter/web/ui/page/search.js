// Searching the names of functions.

import { bold } from "./dom.js";
import { amountText, changeText, shareText } from "./text.js";

/** @typedef {import("./api.js").Func} Func */
/** @typedef {import("./tree.js").Tree} Tree */
/**
 * @typedef {object} Found
 * @property {Set<Func>} functions
 * @property {string} pattern the regular expression that found them, in either case
 * @property {boolean} [isMalformed]
 */

/**
 * Names are full of brackets and dots, so a text is a regular expression only if no name holds it.
 * @param {Tree} tree
 * @param {string} typed
 * @returns {Found | undefined}
 */
export function search(tree, typed) {
  const text = typed.trim().replace(/^\(\?i\)/, "");
  /** @type {(pattern: string) => Found} */
  const find = (pattern) => {
    const regex = new RegExp(pattern, "i");
    const functions = tree.graph.functions.slice(1).filter(({ name }) => regex.test(name));
    return { functions: new Set(functions), pattern };
  };

  if (!text) return undefined;
  const literal = find(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  try {
    return literal.functions.size ? literal : find(text);
  } catch {
    return { ...literal, isMalformed: true };
  }
}

/**
 * @param {Found} found
 * @param {Tree} tree
 */
export function matchedText({ functions, isMalformed }, tree) {
  const { root, graph } = tree;
  if (isMalformed) return ["No name has this text, and it is no regular expression"];
  if (!functions.size) return ["No function matches"];
  const { value, base } = tree.sum(functions);
  const amount = graph.base ? changeText(value - base, graph.unit) : amountText(value, graph.unit);
  return [bold(shareText(value, root.value)), " matched, ", bold(amount)];
}
