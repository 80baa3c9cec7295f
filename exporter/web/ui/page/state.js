// The page's whole state is its URL's query.

import { instantText } from "./text.js";

/** @typedef {Record<string, string | undefined>} Parameters empty or undefined means absent */
/** @typedef {{from: number, to: number}} Range in milliseconds since the epoch */

/** These say how to make a recording. */
export const RECORD = ["seconds", "hz", "max_overhead", "min_age"];
export const TIME = ["id", "at", ...RECORD, "recording", "from", "to"];
export const BASE = ["base_from", "base_to"];
export const RANGES = ["from", "to", ...BASE];
export const SHAPE = ["hide", "recursion", "focus", "focus_file"];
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
export const ZOOM = ["zoom", "callee_zoom"];
export const VIEW = ["timeline_from", "timeline_to"];
/** The page's own. They choose how a profile is shown, and not which one. */
export const OWN = ["view", "callee", "file", "search", "sort", "cores", ...ZOOM, ...VIEW];
const ORIGIN = "back_";

/**
 * The names of the filters that have no control of their own.
 * @param {Parameters} state
 */
export const otherFilters = (state) => [
  ...OTHER_FILTERS,
  ...Object.keys(state).filter((name) => name.startsWith("label.")),
];

/**
 * In a state, `function` is the filter and `callee` the function that is picked. The address
 * of the view of its callers and callees spells those two `matching` and `function`.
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

/** @type {(a: Range, b: Range) => boolean} */
export const overlap = (a, b) => a.from < b.to && b.from < a.to;

/**
 * A relative address, with its times and paths left legible.
 * @param {string} path
 * @param {Parameters} parameters
 */
export function address(path, parameters) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters)) if (value) query.set(name, value);
  const text = query.toString().replace(/%3A|%2F|%2C/g, decodeURIComponent);
  return text ? `${path}?${text}` : path;
}

/** @param {Parameters} state */
export const withoutZoom = (state) => pageAddress({ ...state, ...unset(ZOOM) });

/**
 * Only the query is taken, since the daemon's link may name an address at which this browser is not.
 * @param {string} link
 * @returns {Parameters}
 */
export const stateOfLink = (link) =>
  Object.fromEntries(new URLSearchParams(link.replace(/^[^?]*/, "")));

/**
 * The view from which a stall was opened or a recording made, as parameters of that one's address.
 * @param {Parameters} origin
 * @returns {Parameters}
 */
export const comingFrom = (origin) =>
  Object.fromEntries(Object.entries(origin).map(([name, value]) => [ORIGIN + name, value]));

/**
 * @param {Parameters} state
 * @returns {Parameters | undefined} what `comingFrom` was given
 */
export function originOf(state) {
  const entries = Object.entries(state).filter(([name]) => name.startsWith(ORIGIN));
  const origin = Object.fromEntries(
    entries.map(([key, value]) => [key.slice(ORIGIN.length), value]),
  );
  const times = origin.base_from || origin.base_to ? RANGES : ["from", "to"];
  return times.every((name) => Date.parse(origin[name] ?? "")) ? origin : undefined;
}

/**
 * @param {Parameters} state
 * @returns {Parameters}
 */
export const withoutOrigin = (state) =>
  Object.fromEntries(Object.entries(state).filter(([name]) => !name.startsWith(ORIGIN)));

/**
 * Rewrites the address that the page was opened with in the page's own parameters.
 * @returns {string[]} the names of those that mean nothing here, which it has dropped
 */
export function adoptAddress() {
  const { invert, mark, ...state } = current();
  const known = [...TIME, ...BASE, ...PICKED, ...TYPED, ...SHAPE, ...OWN, ...otherFilters(state)];
  known.push("type", "idle", "group_by", "format", "split");
  const unknown = Object.keys(withoutOrigin(state)).filter((name) => !known.includes(name));
  const adopted = {
    ...state,
    ...unset([...unknown, "format", "split"]),
    ...(invert && { view: "callers" }),
    ...(mark && { search: mark }),
  };
  if (pageAddress(adopted) !== pageAddress(current()))
    history.replaceState(null, "", pageAddress(adopted));
  return unknown;
}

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
