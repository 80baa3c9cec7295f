// Asks for all that surrounds the profile, once it is known which range that covers.

import { isOnRequest, sources } from "./api.js";
import {
  TYPED,
  current,
  idleOf,
  only,
  otherFilters,
  overlap,
  rangeOf,
  rangeParameters,
} from "./state.js";
import { listScope, rangesOf, scope, threadFilters } from "./view.js";

/** @typedef {import("./state.js").Parameters} Parameters */

export const MAX_STALLS = 50;
const MAX_STALL_MARKS = "300";
const USUAL_VIEW_MS = 15 * 60_000;

/**
 * The timeline's range: the address's, or else some context on each side of the profile's ranges.
 * @param {Parameters} state spelt out
 * @returns {Parameters}
 */
function viewOf(state) {
  if (state.timeline_from) return { from: state.timeline_from, to: state.timeline_to };
  const { chosen, base = chosen } = rangesOf(state);
  if (!chosen || !base) return { from: "now-1h" };
  const from = Math.min(chosen.from, base.from);
  const to = Math.max(chosen.to, base.to);
  const margin = Math.max((to - from) / 2, USUAL_VIEW_MS / 2);
  const view = { from: Math.max(from - margin, 0), to: to + margin };
  const isKept = sources.status.reply?.kept.some((kept) => overlap(rangeOf(kept), view));
  return isKept || sources.graph.reply ? rangeParameters(view) : { from: "now-1h" };
}

/**
 * The timeline keeps its filters only while those are known to be valid.
 * @param {Parameters} state spelt out
 */
const timelineFilters = (state) => (sources.graph.reply ? threadFilters(state) : {});

/** @param {Parameters} state as from `listScope` */
function reasonOfStalls({ type, reason }) {
  if (type === "lock") return "lock";
  // A fault's reason is no reason for a wait.
  return type === "faults" ? undefined : reason;
}

export function wantContext() {
  const state = scope();
  const view = viewOf(state);
  const idle = idleOf(state);

  sources.timeline.want({
    ...view,
    ...timelineFilters(state),
    idle: sources.graph.reply ? idle : "exclude",
  });
  if (current().cores) sources.cores.want(view);
  else sources.cores.clear();
  // The pickers must offer a cgroup before there can be a recording of it.
  if (isOnRequest(state.type)) sources.labels.want({ type: "cpu" });
  if (!sources.graph.reply) return sources.stalls.clear();

  const listed = listScope();
  const range = only(listed, ["from", "to"]);
  const typed = only(listed, [...TYPED, ...otherFilters(listed)]);
  if (!isOnRequest(state.type))
    sources.labels.want({ ...range, type: listed.type, idle, ...typed });
  sources.stalls.want({
    ...range,
    ...threadFilters(listed),
    reason: reasonOfStalls(listed),
    limit: String(MAX_STALLS),
  });
}

/** The marks come last, since finding new builds reads every stack on the timeline. */
export function wantMarks() {
  const state = scope();
  const query = { ...viewOf(state), ...timelineFilters(state) };
  const { stallMarks, builds, alerts, timeline } = sources;

  if (!timeline.reply?.points.length)
    return [stallMarks, builds].forEach((source) => source.clear());
  // An alert can come at any time, so each new stretch of the timeline asks again.
  if (!stallMarks.has({ ...query, limit: MAX_STALL_MARKS })) alerts.expire();
  stallMarks.want({ ...query, limit: MAX_STALL_MARKS });
  builds.want(query);
  alerts.want({});
}

/**
 * What the findings are to be about. The cause of one kind of wait is often of another kind, so the
 * type and the reason are left out.
 */
export function question() {
  if (!sources.graph.reply) return undefined;
  const listed = listScope();
  return { ...only(listed, ["from", "to", "base_from", "base_to"]), ...threadFilters(listed) };
}
