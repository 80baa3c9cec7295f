// A stall's causes: the words for them, and one lane a thread on a common time axis.

import { bold, element, faint, find, refill } from "./dom.js";
import { linkTo } from "./state.js";
import { amountText, durationText, placeText } from "./text.js";

/** @typedef {import("./api.js").Stall} Stall */
/** @typedef {import("./api.js").Cause} Cause */
/** @typedef {import("./state.js").Parameters} Parameters */

const MAX_TICKS = 8;
const WRITER = "wrote_to_disk";
/** A wait with one of these reasons is for another thread, unless it times out. */
const REASONS_WITH_WAKERS = ["lock", "park", "io", "poll"];

/** @type {Record<string, string>} what a cause did to the one above it */
const RELATIONS = {
  held_lock: "held the lock",
  replied: "owed the reply",
  woke: "woke it",
  signalled: "signalled it",
  exited: "exited",
  held_cpu: "held the CPU",
  used_quota: "used the quota",
  faulted: "was faulting",
  collected: "collected garbage",
  was_late: "was slow to stop",
  [WRITER]: "wrote to the disk",
};

/** @type {Record<string, string>} each follows "spent 300 ms" */
const ACTIVITIES = {
  running: "running",
  runqueue: "waiting for a CPU",
  throttled: "throttled",
  lock: "waiting for a lock",
  park: "parked",
  disk: "waiting for the disk",
  io: "waiting on a socket or a pipe",
  memory: "waiting for memory",
  gc: "stopped by the collector",
  poll: "waiting for events",
  sleep: "asleep",
};

/** @param {Partial<Cause>} cause */
export const nameOf = (cause) =>
  cause.thread ?? cause.comm ?? cause.peer ?? (placeText(cause) || "[unknown]");

/**
 * The end of the chain, which is the first that did not wait. Those who wrote to the disk are no
 * chain, and the largest stands for them.
 * @param {Stall} stall
 */
export function rootOf({ cause = [] }) {
  const chain = cause.filter(({ relation }) => relation !== WRITER);
  return chain.find(({ reason }) => !reason) ?? chain.pop() ?? cause[0];
}

/**
 * Whether its causes have samples to draw. The sides of a deadlock are read one at a time.
 * @param {Stall} stall
 */
export const hasCauseGraph = (stall) =>
  !stall.deadlock && Boolean(stall.cause?.some((cause) => "samples" in cause));

/**
 * What it did for most of its time, as far as that is known.
 * @param {Partial<Cause>} cause
 */
export function activityText(cause) {
  const { relation, tid, thread, reason = "running", device, detail, peer, bytes } = cause;
  if (relation === WRITER)
    return `wrote ${bytes ? amountText(bytes, "bytes") : "data"} to ${device ?? "the disk"}`;
  // The first release kept only the name of who had the CPU.
  if (relation === "held_cpu" && !cause.seconds) return "running";
  if (!tid && !thread) return peer ? "a remote peer" : "outside the targets";
  const on = device && (reason === "disk" ? device : `on ${device}`);
  return [ACTIVITIES[reason] ?? "waiting", on, detail && `(${detail})`].filter(Boolean).join(" ");
}

/**
 * The threads of a deadlock, from one to itself. The stall's may only wait for one of them.
 * @param {Stall} stall
 */
export function cycleText(stall) {
  const sides = [stall, ...(stall.cause ?? [])];
  const first = sides.findIndex(({ tid }) => tid === sides[sides.length - 1].tid);
  return sides.slice(first).map(nameOf).join(" → ");
}

/**
 * @param {Stall} stall
 * @returns {(Node | string)[]} a sentence on where the chain ends
 */
export function verdict(stall) {
  const root = rootOf(stall);
  if (!root) return stall.reason === "busy" ? [] : [faint("Its cause is not known.")];
  if (stall.deadlock)
    return ["This is a ", bold("deadlock"), ". Each waits for the next: ", bold(cycleText(stall))];
  const name = bold(nameOf(root));
  if (root.relation === WRITER) return ["Meanwhile ", name, ` ${activityText(root)}.`];
  if (!root.pid) return ["The chain ends at the remote peer ", name, "."];

  const process = root.thread && root.thread !== root.comm ? [" of ", bold(root.comm ?? "")] : [];
  const place = placeText(root) && placeText(root) !== placeText(stall) ? placeText(root) : "";
  const words = ["The root cause is ", name, ...process, ...(place ? [" in ", bold(place)] : [])];
  if (!root.tid && !root.thread)
    return [...words, `, which ${RELATIONS[root.relation] ?? "ended the wait"}.`];
  words.push(`, which spent ${root.seconds ? durationText(root.seconds) : "that time"} `);
  words.push(
    bold(activityText(root)),
    ...(root.function ? [" in ", bold(root.function)] : []),
    ".",
  );
  if (REASONS_WITH_WAKERS.includes(root.reason ?? ""))
    words.push(faint(" The cause of that wait is not known."));
  return words;
}

/** @param {number} share */
const percent = (share) => `${100 * Math.min(Math.max(share, 0), 1)}%`;

/**
 * The time between two ticks: 1, 2 or 5 times a power of ten.
 * @param {number} seconds
 */
function tickSeconds(seconds) {
  const power = 10 ** Math.floor(Math.log10(seconds / MAX_TICKS));
  return power * ([1, 2, 5].find((times) => seconds / (times * power) <= MAX_TICKS) ?? 10);
}

/** @param {number} seconds */
function axis(seconds) {
  const step = tickSeconds(seconds);
  const ticks = [];
  // The last tenth is left to the stall's own length.
  for (let i = 0; i * step < 0.9 * seconds; i++) {
    const tick = element("span", {}, i ? durationText(i * step) : "0");
    tick.style.left = percent((i * step) / seconds);
    ticks.push(tick);
  }
  return element("span", { className: "axis faint", ariaHidden: "true" }, ...ticks);
}

/**
 * @param {Stall} stall
 * @param {Stall | Cause} event
 */
function track(stall, event) {
  const seconds = event.seconds ?? stall.seconds;
  const before = (Date.parse(stall.end) - Date.parse(event.end)) / 1000;
  const isSeen = event.tid || event.thread;
  const bar = element("span", { className: isSeen ? "" : "unseen" });
  bar.style.right = percent(Math.min(before, stall.seconds - seconds) / stall.seconds);
  bar.style.width = percent(seconds / stall.seconds);
  if (isSeen) bar.style.background = `var(--${event.reason ?? "running"}, var(--other))`;
  return element("span", { className: "track" }, bar);
}

/**
 * @param {Stall} stall
 * @param {Stall | Cause} event
 */
function laneParts(stall, event) {
  const isCause = "relation" in event;
  const comm = event.comm === nameOf(event) ? "" : ` of ${event.comm}`;
  // Many programs leave their threads unnamed, and then only an id tells two lanes apart.
  const hasTwin = [stall, ...(stall.cause ?? [])].some(
    (other) => nameOf(other) === nameOf(event) && other.tid !== event.tid,
  );
  const process = (event.comm ? comm : "") + (hasTwin && event.tid ? ` (tid ${event.tid})` : "");
  const closes = stall.deadlock && event === stall.cause?.at(-1);
  const relation = isCause ? (RELATIONS[event.relation] ?? event.relation) : "stalled";
  const role = closes ? "closes the cycle" : relation;
  const cgroup = placeText(event) === nameOf(event) ? undefined : placeText(event);
  const ids = [event.pid && `pid ${event.pid}`, event.tid && `tid ${event.tid}`, event.cgroup];
  const title = ids.filter(Boolean).join("\n");
  return [
    element("span", { className: "who", title }, bold(nameOf(event)), faint(process)),
    element(
      "span",
      { className: "what" },
      ...(event.function ? [element("code", {}, event.function), " "] : []),
      faint(activityText(event)),
    ),
    element("span", { className: "length" }, event.seconds ? durationText(event.seconds) : ""),
    element("span", { className: "role faint", title }, [role, cgroup].filter(Boolean).join(" · ")),
    track(stall, event),
  ];
}

/**
 * @param {Stall} stall
 * @param {Parameters} state
 * @param {boolean} showsAll whether the profile below is that of all the causes
 * @param {Parameters} kept what a lane's link carries besides its id
 */
export function showLanes(stall, state, showsAll, kept) {
  /** @type {(target: Parameters, chosen: boolean, ...parts: (Node | string)[]) => Node} */
  const link = (target, chosen, ...parts) =>
    linkTo(element("a", { className: "lane", ariaCurrent: String(chosen) }, ...parts), {
      ...target,
      ...kept,
    });
  const causes = (stall.cause ?? []).map((cause) => {
    const parts = laneParts(stall, cause);
    if (!cause.id) return element("div", { className: "lane" }, ...parts);
    return link({ id: cause.id }, cause.id === state.id, ...parts);
  });
  const own = { id: stall.id, view: "wait" };
  const lanes = [
    hasCauseGraph(stall)
      ? link({ id: stall.id }, showsAll, bold("All causes"), axis(stall.seconds))
      : element("div", { className: "lane" }, element("span", {}), axis(stall.seconds)),
    link(own, stall.id === state.id && !showsAll, ...laneParts(stall, stall)),
    ...causes,
  ];

  const list = find("#lanes");
  list.hidden = !causes.length;
  list.classList.toggle("ongoing", Boolean(stall.ongoing));
  list.style.setProperty("--tick", percent(tickSeconds(stall.seconds) / stall.seconds));
  list.onkeydown = moveBetweenLanes;
  refill(list, causes.length ? lanes.map((lane) => element("li", {}, lane)) : []);
}

/** @param {KeyboardEvent} event */
function moveBetweenLanes(event) {
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!step) return;
  const links = [...find("#lanes").querySelectorAll("a")];
  const next = links[links.findIndex((link) => link === document.activeElement) + step];
  event.preventDefault();
  next?.focus();
  next?.click();
}
