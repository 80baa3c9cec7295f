// The marks above the timeline: stalls, throttling, pauses, alerts and new builds. Each is a link.

import { sources } from "./api.js";
import { nameOf, rootOf } from "./causes.js";
import { element, find, keepDrawn, refill, refillList, setText } from "./dom.js";
import {
  BASE,
  OWN,
  TIME,
  current,
  linkTo,
  rangeOf,
  rangeParameters,
  stateOfLink,
  unset,
} from "./state.js";
import { baseName, dateTimeText, durationText, roughText } from "./text.js";
import { GUTTER } from "./timeline.js";
import { keptByStalls, storedScope, timelineRange } from "./view.js";

/** @typedef {import("./state.js").Parameters} Parameters */
/**
 * @typedef {object} Mark
 * @property {keyof typeof KINDS} kind
 * @property {number} time
 * @property {string} text
 * @property {Parameters} state where it leads
 * @property {string} [reason] whose colour it has
 * @property {boolean} [isOpen]
 */

/** Each kind's name, and its row. */
const KINDS = /** @type {const} */ ({
  alert: ["alert", 0],
  build: ["new build", 0],
  throttled: ["throttling", 0],
  gc: ["pause", 0],
  stall: ["stall", 1],
});
/** In pixels. A mark has its place in its row to itself. */
const PLACE = 18;
/** The share of a thread from which a point's throttling or pauses get a mark. */
const MIN_THREADS = 0.01;
/** A new build is compared over at most this long on each side. */
const BUILD_COMPARED_MS = 5 * 60_000;

/** @returns {Mark[]} the longest first */
function stallMarks() {
  const kept = keptByStalls();
  const open = sources.graph.reply?.stall;
  const listed = (sources.stallMarks.reply?.stalls ?? []).filter(({ id }) => id !== open?.id);
  return [...(open ? [open] : []), ...listed].map((stall) => {
    const { id, reason, seconds } = stall;
    const root = rootOf(stall);
    const cause = root ? `, because of ${nameOf(root)}` : "";
    return {
      kind: reason === "throttled" || reason === "gc" ? reason : "stall",
      time: Date.parse(stall.end),
      text: `${nameOf(stall)} lost ${durationText(seconds)} (${reason})${cause}`,
      state: { id, ...kept },
      reason,
      isOpen: stall === open,
    };
  });
}

/**
 * Throttling and pauses are often many short waits, of which none is a stall.
 * @param {"throttled" | "gc"} reason
 * @returns {Mark[]} the heaviest first
 */
function pointMarks(reason) {
  const state = { ...storedScope(), ...unset([...TIME, ...BASE, ...OWN]), type: "offcpu", reason };
  return (sources.timeline.reply?.points ?? [])
    .filter(({ threads }) => threads[reason] >= MIN_THREADS)
    .sort((a, b) => b.threads[reason] - a.threads[reason])
    .map((point) => ({
      kind: reason,
      time: (Date.parse(point.from) + Date.parse(point.to)) / 2,
      text: `${roughText(point.threads[reason])} threads waited, on average`,
      state: { ...state, ...rangeParameters(rangeOf(point)) },
      reason,
    }));
}

/** @returns {Mark[]} */
const alertMarks = () =>
  (sources.alerts.reply?.alerts ?? []).map(({ labels, startsAt, profile }) => ({
    kind: "alert",
    time: Date.parse(startsAt),
    text: labels.alertname ?? "it has no name",
    state: stateOfLink(profile),
  }));

/** @returns {Mark[]} */
const buildMarks = () =>
  (sources.builds.reply?.builds ?? []).map(({ from, comm, file }) => {
    const time = Date.parse(from);
    const after = rangeParameters({ from: time, to: time + BUILD_COMPARED_MS });
    const before = rangeParameters({ from: time - BUILD_COMPARED_MS, to: time }, "base_");
    const text = `${comm} began to run another build of ${baseName(file)}`;
    return { kind: "build", time, text, state: { comm, ...after, ...before } };
  });

/**
 * Gives each mark a place. One that finds its place taken by another kind moves aside, and one that
 * finds it taken by its own kind is left out, until the timeline is zoomed in.
 * @param {Mark[]} marks the weightiest first
 * @param {import("./state.js").Range} view
 * @param {number} width
 */
function place(marks, { from, to }, width) {
  /** @type {{mark: Mark, row: number, x: number}[]} */
  const placed = [];
  for (const mark of marks.filter(({ time }) => from <= time && time <= to)) {
    const row = KINDS[mark.kind][1];
    const exact = Math.min(((mark.time - from) / (to - from)) * width, width - PLACE / 2);
    /** @type {(x: number) => typeof placed} */
    const near = (x) =>
      placed.filter((other) => other.row === row && Math.abs(other.x - x) < PLACE);
    if (near(exact).some((other) => other.mark.kind === mark.kind)) continue;

    const steps = mark.kind === "stall" ? [0] : [0, 1, -1, 2, -2];
    const x = steps
      .map((step) => exact + step * PLACE)
      .find((at) => at >= 0 && at <= width - PLACE / 2 && !near(at).length);
    if (x !== undefined) placed.push({ mark, row, x });
  }
  return placed.sort((a, b) => a.x - b.x);
}

/** @param {{mark: Mark, row: number, x: number}} placed */
function markLink({ mark, row, x }) {
  const label = `${KINDS[mark.kind][0]} at ${dateTimeText(mark.time)} UTC: ${mark.text}`;
  const link = element("a", {
    className: `mark ${mark.kind}`,
    title: label,
    ariaLabel: label,
    ariaCurrent: String(Boolean(mark.isOpen)),
    onfocus: () => setText("#moment", label),
    onpointerenter: () => setText("#moment", label),
  });
  link.style.left = `${Math.round(GUTTER + x - PLACE / 2)}px`;
  link.style.top = `${row * PLACE}px`;
  if (mark.reason) link.style.color = `var(--${mark.reason}, var(--park))`;
  return linkTo(link, { ...mark.state, cores: current().cores });
}

export function showMarks() {
  const view = timelineRange();
  const stalls = stallMarks();
  const marks = [
    ...alertMarks(),
    ...buildMarks(),
    ...stalls,
    ...pointMarks("throttled"),
    ...pointMarks("gc"),
  ];
  const placed = view ? place(marks, view, find("#marks").clientWidth - GUTTER) : [];
  const legend = Object.entries(KINDS)
    .filter(([kind]) => placed.some(({ mark }) => mark.kind === kind))
    .map(([kind, [name]]) =>
      element("span", {}, element("span", { className: `mark ${kind}` }), name),
    );

  if (sources.builds.reply?.complete === false)
    legend.push(element("span", {}, "Zoom in to see all new builds"));
  refillList(find("#marks"), placed.map(markLink));
  refill(find("#mark-kinds"), legend);
}

export const connectMarks = () => keepDrawn(find("#marks"), showMarks);
