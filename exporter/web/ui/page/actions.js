// What the controls of time and the filters do to the address.

import { isOnRequest, sources } from "./api.js";
import { Pinning } from "./pinning.js";
import {
  BASE,
  POD,
  RANGES,
  TIME,
  VIEW,
  change,
  comingFrom,
  current,
  go,
  only,
  originOf,
  otherFilters,
  overlap,
  rangeParameters,
  unset,
} from "./state.js";
import { instantText } from "./text.js";
import { durationMs, readInstant } from "./times.js";
import { agreeTo, needsAgreement, rangesOf, scope, storedScope, timelineRange } from "./view.js";

/** @typedef {import("./state.js").Parameters} Parameters */
/** @typedef {import("./state.js").Range} Range */

export const RECORDING_SECONDS = "5";
const MIN_VIEW_MS = 10_000;
const MIN_LIVE_MS = 60_000;

export const pinning = new Pinning();

/**
 * Records a type that has no history. The range that was shown waits in the address meanwhile.
 * @param {Parameters} changes
 */
export function record(changes) {
  const state = current();
  const origin = isOnRequest(state.type) ? originOf(state) : only(scope(), RANGES);
  const recording = {
    ...scope(),
    ...changes,
    ...unset([...TIME, ...BASE]),
    seconds: state.seconds ?? RECORDING_SECONDS,
    ...comingFrom(origin ?? {}),
  };
  if (!needsAgreement(state)) agreeTo(recording);
  go(recording);
}

/** @param {Parameters} changes to the type, the filters or the groups */
export function filter(changes) {
  const state = current();
  const next = { ...scope(), ...changes };
  const choosesProcesses = [...POD, "cgroup", "comm", ...otherFilters(state)].some(
    (name) => name in changes,
  );
  // A recording on request has only the processes that it was made for.
  const needsAnother = "type" in changes || (isOnRequest(state.type) && choosesProcesses);

  if (state.recording && !needsAnother) change(changes);
  else if (isOnRequest(next.type)) record(changes);
  else if (!isOnRequest(state.type)) go(next);
  else go({ ...next, ...unset(TIME), ...(originOf(state) ?? only(next, RANGES)) });
}

/** @param {Parameters} changes to the ranges, of which the other ends stay where they are */
function retime(changes) {
  const state = storedScope();
  pinning.live = undefined;
  go({ ...state, ...unset(TIME), ...only(state, RANGES), ...changes });
}

/**
 * Moves one end of a range. If that passes the other end, the range moves whole.
 * @param {string} name one of RANGES
 * @param {string} time
 */
export function retype(name, time) {
  const prefix = name.startsWith("base_") ? "base_" : "";
  const range = rangesOf(scope())[prefix ? "base" : "chosen"];
  const ms = readInstant(time, Date.now());
  /** @type {Parameters} */
  const changes = { ...unset(VIEW), [name]: time };

  if (range && name === `${prefix}from` && ms >= range.to)
    changes[`${prefix}to`] = instantText(ms + range.to - range.from);
  else if (range && name === `${prefix}to` && ms <= range.from)
    changes[`${prefix}from`] = instantText(ms - (range.to - range.from));
  retime(changes);
}

/**
 * Takes a range from the timeline, which stays where it is.
 * @param {Range} range
 * @param {boolean} isBase
 */
export function choose(range, isBase) {
  const view = timelineRange();
  retime({
    ...(view && rangeParameters(view, "timeline_")),
    ...rangeParameters(range, isBase ? "base_" : ""),
  });
}

/** @param {string} length such as 15m */
export function showLast(length) {
  const { live } = pinning;
  if (live) Object.assign(live, { length: durationMs(length), to: "" });
  for (const source of [sources.timeline, sources.stallMarks]) source.expire();
  go({ ...storedScope(), ...unset([...TIME, ...VIEW]), from: `now-${length}` });
}

export function toggleLive() {
  const { chosen } = rangesOf(scope());
  const seconds = Math.round(Math.max(chosen ? chosen.to - chosen.from : 0, MIN_LIVE_MS) / 1000);
  pinning.live = pinning.live ? undefined : { length: 0, to: "" };
  if (pinning.live) showLast(`${seconds}s`);
  else change({});
}

export function toggleComparison() {
  const state = storedScope();
  const { chosen } = rangesOf(state);
  if (state.base_from) return go({ ...state, ...unset(BASE) });
  if (!chosen) return;
  const before = { from: 2 * chosen.from - chosen.to, to: chosen.from };
  retime({ ...unset(VIEW), ...rangeParameters(before, "base_") });
}

/**
 * @param {number} shift in lengths of the timeline
 * @param {number} scale about the chosen range if that is in view
 */
export function moveView(shift, scale) {
  const view = timelineRange();
  const now = Date.parse(sources.timeline.reply?.now ?? "");
  if (!view) return;
  const { chosen = view } = rangesOf(scope());
  const { from, to } = !shift && overlap(chosen, view) ? chosen : view;
  const length = Math.max((view.to - view.from) * scale, MIN_VIEW_MS);
  const end = Math.min((from + to + length) / 2 + shift * length, now);
  change(rangeParameters({ from: Math.max(end - length, 0), to: end }, "timeline_"));
}
