// Makes the address name one view for good. Its times become absolute, and a range ends with the
// last window that has ended, since the one in progress would have more samples the next time.
// A live view is a series of such addresses.

import { isOnRequest, sources } from "./api.js";
import { BASE, TIME, VIEW, address, change, go, only, rangeParameters } from "./state.js";
import { instantText } from "./text.js";
import { isRelative, readInstant } from "./times.js";

/** @typedef {import("./state.js").Parameters} Parameters */
/** @typedef {import("./api.js").Status} Status */

const POLL_MS = 1000;
/** In these, /profile would include the idle waits that the page leaves out. */
const TYPES_WITH_IDLE = ["offcpu", "lock", "wall"];

/** @param {Status} status */
const endedOf = ({ kept, now }) =>
  Math.min(Date.parse(kept.at(-1)?.to ?? "") || 0, Date.parse(now));

/**
 * @param {string | undefined} text
 * @param {number} now
 */
function absolute(text, now) {
  const ms = readInstant(text, now);
  return isRelative(text) && !isNaN(ms) ? instantText(ms - (ms % 1000)) : text;
}

/**
 * A range that lies wholly in the window in progress cannot be fixed yet, and so grows.
 * @param {Parameters} range with `from`, and perhaps `to`
 * @param {Status} status
 */
function fixRange({ from: givenFrom, to: givenTo = "now" }, status) {
  const now = Date.parse(status.now);
  const ended = endedOf(status);
  const from = absolute(givenFrom, now);
  const [start, end] = [readInstant(from, now), readInstant(givenTo, now)];

  // The daemon says what is wrong with a range that is malformed or in the future.
  if (!(start <= end && start <= now)) return { from, to: givenTo === "now" ? "" : givenTo };
  if (start < ended) return { from, to: end > ended ? instantText(ended) : absolute(givenTo, now) };
  if (!status.running) return { from, to: absolute(givenTo, now) };
  return { from, to: givenTo === "now" ? "" : absolute(givenTo, now), grows: true };
}

/**
 * @param {Parameters} state
 * @param {Status} status
 * @returns {{fixed: Parameters, grows: boolean}}
 */
function fix(state, status) {
  const now = Date.parse(status.now);
  const fixed = { ...state };
  const isNamed = state.id || state.seconds || state.recording || isOnRequest(state.type);
  // The id of a request finds it wherever it is, even in the window in progress.
  const isTraced = (state.trace_id || state.span_id) && !state.from;
  let grows = false;

  if (state.at) {
    const at = readInstant(state.at, now);
    fixed.at = absolute(state.at, now);
    grows = status.running && endedOf(status) <= at && at <= now;
  } else if (!isNamed && !isTraced && (state.from || !state.to)) {
    const range = fixRange({ from: state.from || "now-1m", to: state.to || undefined }, status);
    Object.assign(fixed, { from: range.from, to: range.to });
    grows = Boolean(range.grows);
  }
  if (state.base_from && state.base_to) {
    const base = fixRange({ from: state.base_from, to: state.base_to }, status);
    Object.assign(fixed, { base_from: base.from, base_to: base.to || state.base_to });
    grows ||= Boolean(base.grows);
  }
  for (const name of VIEW) fixed[name] = absolute(state[name], now);
  if (TYPES_WITH_IDLE.includes(state.type ?? "")) fixed.idle ||= "exclude";
  return { fixed, grows };
}

/** @param {Parameters} state */
const timesOf = (state) => address("", only(state, [...TIME, ...BASE, ...VIEW]));

export class Pinning {
  /** Whether the view's windows have yet to end, so that its figures will change. */
  grows = false;
  /** @type {{length: number, to: string} | undefined} its length in ms, and its end in the address */
  live;
  /** @type {string | undefined} the times for whose sake the status was last asked for */
  #askedFor;

  constructor() {
    setInterval(() => {
      const { status } = sources;
      const isDue = (this.live || this.grows) && !document.hidden;
      // A live view waits for each step's replies, so that a slow daemon gets no more than it can do.
      const isBusy = Object.values(sources).some(({ loading, slow }) => loading && !slow);
      if (isDue && !isBusy && status.idle && !status.failure) status.refresh();
    }, POLL_MS);
  }

  /**
   * @param {Parameters} state
   * @returns {"waiting" | "moved" | "ready"} "moved" if it has replaced the address
   */
  pin(state) {
    const { status } = sources;
    let known = status.reply && fix(state, status.reply);
    const isFinal = known && !known.grows && timesOf(known.fixed) === timesOf(state);

    // Only a status that is newer than the address can say what "now" is.
    if (!isFinal && this.#askedFor !== timesOf(state)) status.expire();
    status.want({});
    this.#askedFor = isFinal ? undefined : timesOf(state);
    if (!isFinal && status.loading) known = undefined;
    if (!known) return "waiting";

    if (this.grows && !known.grows)
      for (const source of [sources.graph, sources.timeline, sources.stalls]) source.expire();
    this.grows = known.grows;
    if (address("", known.fixed) === address("", state))
      return this.#follow(state) ? "moved" : "ready";
    this.#askedFor = timesOf(known.fixed);
    if (this.live && this.live.to === (state.to ?? "")) this.live.to = known.fixed.to ?? "";
    go(known.fixed, true);
    return "moved";
  }

  /**
   * Moves a live view to the window that has ended last. Returns whether it did.
   * @param {Parameters} state
   */
  #follow(state) {
    const { live } = this;
    const { status, graph } = sources;
    // Choosing another time ends it.
    if (!state.from || live?.to !== (state.to ?? "")) this.live = undefined;
    if (!live || !this.live || !status.reply || graph.loading || this.grows) return false;

    const ended = endedOf(status.reply);
    const range = rangeParameters({ from: ended - live.length, to: ended });
    if (range.to === state.to) return false;
    live.to = instantText(ended);
    change({ ...range, timeline_from: undefined, timeline_to: undefined }, true);
    return true;
  }
}
