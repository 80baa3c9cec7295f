// What an address stands for. The graph, its table, its lines and its downloads all ask for the one
// profile that `profileQuery` names, and all around them for the range that this covers.

import { isOnRequest, sources } from "./api.js";
import { hasCauseGraph } from "./causes.js";
import {
  OWN,
  PICKED,
  RANGES,
  TIME,
  TYPED,
  VIEW,
  address,
  comingFrom,
  current,
  idleOf,
  only,
  originOf,
  otherFilters,
  rangeOf,
  rangeParameters,
  unset,
  withoutOrigin,
} from "./state.js";
import { readInstant } from "./times.js";

/** @typedef {import("./state.js").Parameters} Parameters */
/** @typedef {import("./state.js").Range} Range */
/** @typedef {import("./api.js").Graph} Graph */

/** How far to each side of a stall its neighbours are listed, if it was not opened from a list. */
const AROUND_STALL_MS = 30_000;

/** The ids of the stalls that are known to have a graph of their causes, and so open on that. */
const explained = new Set();

export function noteExplained() {
  const listed = [sources.stalls, sources.stallMarks].flatMap(({ reply }) => reply?.stalls ?? []);
  for (const stall of [sources.graph.reply?.stall, ...listed])
    if (stall && hasCauseGraph(stall)) explained.add(stall.id);
}

/** @param {Parameters} state */
export const showsCauses = (state) => explained.has(state.id) && state.view !== "wait";

/**
 * @param {Parameters} state
 * @returns {Parameters} for /profile, and for the routes that take the same
 */
export const profileQuery = (state) => ({
  ...withoutOrigin(state),
  ...unset(OWN),
  view: showsCauses(state) ? "cause" : undefined,
  idle: idleOf(state),
  // A comparison goes by names alone, since a new build may be at another path.
  split: state.base_from ? undefined : "file",
});

/** The recordings that the user asked for on this page. Any site can link to one that is not here. */
const agreed = new Set();

/** @param {Parameters} state */
export const agreeTo = (state) => agreed.add(address("", profileQuery(state)));

/** @param {Parameters} state whose recording is done, so that another needs asking again */
export const endAgreement = (state) => agreed.delete(address("", profileQuery(state)));

/** @param {Parameters} state */
export const needsAgreement = (state) =>
  Boolean(state.seconds) && !agreed.has(address("", profileQuery(state)));

/**
 * A stall's range stays the same, whichever of its causes is shown.
 * @param {Graph} graph
 * @returns {Range}
 */
function rangeOfGraph(graph) {
  if (!graph.stall) return rangeOf(graph);
  const to = Date.parse(graph.stall.end);
  return { from: Math.floor(to - 1000 * graph.stall.seconds), to };
}

/**
 * The ranges that a profile covers, as parameters.
 * @param {Graph} graph
 */
function covered(graph) {
  // The daemon rounds down, and a millisecond too early would bring in the window before.
  /** @type {(range: Range) => Range} */
  const inward = ({ from, to }) => ({ from: from % 1000 && from < to ? from + 1 : from, to });
  return {
    ...rangeParameters(inward(rangeOfGraph(graph))),
    ...(graph.base && rangeParameters(inward(rangeOf(graph.base)), "base_")),
  };
}

/**
 * The state, with the ranges that its profile covers, and an id spelt out as filters.
 * @returns {Parameters}
 */
export function speltOut() {
  const state = withoutOrigin(current());
  const { reply: graph, loading } = sources.graph;
  // Until its own profile is here, an address says more about its range than the last profile does.
  const isStale = !state.id && (loading || !sources.graph.has(profileQuery(state)));
  if (!graph || isStale) return state;
  const spelt = { ...state, ...unset(TIME), ...covered(graph) };
  if (!state.id) return spelt;
  const type = graph.stall && !graph.busy ? "offcpu" : graph.type;
  const view = state.view === "callers" ? state.view : undefined;
  return { ...graph.filters, ...spelt, type, view };
}

/**
 * What the controls show and change: the view from which a stall was opened, or else this one.
 * @returns {Parameters}
 */
export function scope() {
  const state = current();
  const origin = state.id && originOf(state);
  return origin ? { ...origin, ...only(state, [...VIEW, "cores"]) } : speltOut();
}

/**
 * The scope, for a view of the history, which has no type that is recorded on request.
 * @returns {Parameters}
 */
export function storedScope() {
  const state = scope();
  return isOnRequest(state.type) ? { ...state, ...unset(["type", "seconds", "recording"]) } : state;
}

/**
 * The view whose findings and stalls are listed.
 * @returns {Parameters}
 */
export function listScope() {
  const state = { ...storedScope(), ...unset(OWN) };
  const stall = sources.graph.reply?.stall;
  if (!stall || originOf(current())) return state;
  const end = 1000 * Math.round(Date.parse(stall.end) / 1000);
  const around = rangeParameters({ from: end - AROUND_STALL_MS, to: end + AROUND_STALL_MS });
  return { ...only(state, ["type", "cgroup", "idle"]), ...around };
}

/** @returns {Parameters} what a link to a stall or to a cause carries besides its id */
export const keptByStalls = () => ({
  ...only(current(), [...VIEW, "cores"]),
  ...comingFrom(listScope()),
});

/**
 * The filters that choose threads, whatever the type and the reason.
 * @param {Parameters} state spelt out
 * @returns {Parameters}
 */
export function threadFilters(state) {
  const filters = { ...only(state, [...PICKED, ...TYPED, ...otherFilters(state)]), reason: "" };
  // These two test the stacks of causes, which are not those of the threads that waited.
  return state.type === "blame" ? { ...filters, ...unset(["function", "build_id"]) } : filters;
}

/**
 * @param {Parameters} state
 * @returns {{chosen?: Range, base?: Range}}
 */
export function rangesOf(state) {
  const [from, to, baseFrom, baseTo] = RANGES.map((name) => readInstant(state[name], Date.now()));
  return {
    chosen: from <= to ? { from, to } : undefined,
    base: baseFrom <= baseTo ? { from: baseFrom, to: baseTo } : undefined,
  };
}

/**
 * The range that the timeline shows. It is cut to the history, unless the address has chosen it.
 * @returns {Range | undefined}
 */
export function timelineRange() {
  const reply = sources.timeline.reply;
  if (!reply) return undefined;
  const from = Math.max(Date.parse(reply.from), Date.parse(reply.oldest));
  const to = Math.min(Date.parse(reply.to), Date.parse(reply.now));
  return from < to && !current().timeline_from ? { from, to } : rangeOf(reply);
}
