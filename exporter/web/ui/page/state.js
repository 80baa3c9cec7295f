// The page's whole state is its URL's query.

import { instantText } from "./text.js";

/** @typedef {Record<string, string | undefined>} Parameters empty or undefined means absent */
/** @typedef {{from: number, to: number}} Range in milliseconds since the epoch */

export const TIME = ["id", "at", "seconds", "hz", "from", "to"];
export const BASE = ["base_from", "base_to"];
export const POD = ["namespace", "pod", "container"];
export const PICKED = [...POD, "cgroup", "comm", "reason"];
export const TYPED = ["thread", "function"];
const OTHER_FILTERS = [
  "unit",
  "pod_uid",
  "container_id",
  "pid",
  "tid",
  "cpu",
  "build_id",
  "trace_id",
  "span_id",
];
/** The page's own. Every other parameter goes to the daemon, which refuses those it does not know. */
export const OWN = ["view", "callee", "zoom", "search", "sort", "timeline_from", "timeline_to"];

/**
 * The names of the filters that have no control of their own.
 * @param {Parameters} state
 */
export const otherFilters = (state) => [
  ...OTHER_FILTERS,
  ...Object.keys(state).filter((name) => name.startsWith("label.")),
];

/**
 * In a state, `function` is the filter and `callee` the function whose callers are shown. The
 * address of the caller view spells those two `matching` and `function`.
 * @returns {Parameters}
 */
export function current() {
  const { matching, ...query } = Object.fromEntries(new URLSearchParams(location.search));
  if (query.view !== "callers") return query;
  return { ...query, function: matching, callee: query.function };
}

/** @param {Parameters} state */
function pageAddress({ callee, ...state }) {
  const renamed = state.view === "callers" && { function: callee, matching: state.function };
  return address("ui", { ...state, ...renamed });
}

/**
 * Unlike the daemon, the page leaves idle waits out unless it is asked for them.
 * @param {Parameters} state
 */
export const idleOf = (state) => state.idle || "exclude";

/**
 * @param {string[]} names
 * @returns {Parameters} a change that removes them
 */
export const unset = (names) => Object.fromEntries(names.map((name) => [name, undefined]));

/**
 * @param {Parameters} parameters
 * @param {string[]} names
 * @returns {Parameters}
 */
export const only = (parameters, names) =>
  Object.fromEntries(names.map((name) => [name, parameters[name]]));

/**
 * @param {Range} range
 * @returns {Parameters}
 */
export const rangeParameters = (range, prefix = "") => ({
  [`${prefix}from`]: instantText(range.from),
  [`${prefix}to`]: instantText(range.to),
});

/**
 * @param {{from: string, to: string}} reply
 * @returns {Range}
 */
export const rangeOf = (reply) => ({ from: Date.parse(reply.from), to: Date.parse(reply.to) });

/**
 * A relative address, with its times and paths left legible.
 * @param {string} path
 * @param {Parameters} parameters
 */
export function address(path, parameters) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters)) if (value) query.set(name, value);
  const text = query.toString().replace(/%3A|%2F/g, decodeURIComponent);
  return text ? `${path}?${text}` : path;
}

/** @param {Parameters} state */
export const withoutZoom = (state) => pageAddress({ ...state, zoom: undefined });

/**
 * Goes to another state, by the same event as Back does.
 * @param {Parameters} parameters
 * @param {boolean} replace whether Back skips the state that is left
 */
export function go(parameters, replace = false) {
  const url = pageAddress(parameters);
  const same = url === pageAddress(current());
  history[replace || same ? "replaceState" : "pushState"](null, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}

/**
 * @param {Parameters} changes
 * @param {boolean} [replace]
 */
export const change = (changes, replace) => go({ ...current(), ...changes }, replace);

/**
 * Makes an anchor lead to another state without loading the page again.
 * @param {HTMLAnchorElement} anchor
 * @param {Parameters} parameters
 */
export function linkTo(anchor, parameters) {
  anchor.href = pageAddress(parameters);
  anchor.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(parameters);
  };
  return anchor;
}
