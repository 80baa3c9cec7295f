// The list of stalls, and the story of one.

import { activityText, cycleText, nameOf, rootOf, showLanes, verdict } from "./causes.js";
import { bold, element, faint, find, refill, refillList, setText, swatch } from "./dom.js";
import { linkTo } from "./state.js";
import { baseName, countText, dateTimeText, durationText, placeText } from "./text.js";

/** @typedef {import("./api.js").Stall} Stall */

/** @type {Record<string, string>} each follows "waited 300 ms" */
export const REASONS = {
  runqueue: "for a CPU",
  throttled: "because a CPU quota was used up",
  lock: "for a lock",
  disk: "for a disk",
  memory: "for memory, in a page fault, reclaim or swap",
  gc: "for the garbage collector, or another stop of the world",
  io: "on a socket, a pipe or a terminal",
  park: "parked, as on a condition variable or a semaphore",
  poll: "for events, in epoll, poll, select or accept",
  sleep: "in a sleep, or for a child or a signal",
  other: "for another reason",
};

/** @type {(className: string, ...children: (Node | string)[]) => HTMLElement} */
const cell = (className, ...children) => element("span", { className }, ...children);

/** @param {Stall} stall */
function why({ reason, detail, count = 0 }) {
  const like = element("span", { className: "count faint", title: "Like stalls in its window" });
  return cell(
    "why",
    swatch(reason, reason),
    ...(detail ? [" ", cell("detail faint", detail)] : []),
    ...(count > 1 ? [" ", Object.assign(like, { textContent: `×${countText(count)}` })] : []),
  );
}

/**
 * Where the chain of its causes ends, and whether the stall has.
 * @param {Stall} stall
 */
function outcome(stall) {
  const root = rootOf(stall);
  const badge = stall.deadlock ? "deadlock" : stall.ongoing ? "ongoing" : "";
  const badges = badge ? [cell(`badge ${badge}`, badge), " "] : [];
  if (!root) return cell("outcome", ...badges);
  const [name, what] = stall.deadlock
    ? [cycleText(stall), ""]
    : [nameOf(root), root.function ?? (root.pid && !root.tid ? "" : activityText(root))];
  return cell("outcome", ...badges, cell("root", faint("↳ "), name, faint(` ${what}`)));
}

/**
 * @param {Stall[]} stalls
 * @param {string} note
 * @param {Stall | undefined} shown
 * @param {import("./state.js").Parameters} kept what a stall's link carries besides its id
 */
export function showStalls(stalls, note, shown, kept) {
  const items = stalls.map((stall) => {
    const thread = stall.thread === stall.comm ? "" : ` of ${stall.comm}`;
    const link = element(
      "a",
      {
        className: "stall",
        title: `${stall.cgroup}\npid ${stall.pid}`,
        ariaCurrent: String(stall.id === shown?.id),
      },
      bold(durationText(stall.seconds)),
      why(stall),
      cell("who", stall.thread, thread, " ", cell("place faint", placeText(stall))),
      cell("function", stall.function ?? ""),
      outcome(stall),
      cell("when faint", dateTimeText(Date.parse(stall.end))),
    );
    return element("li", {}, linkTo(link, { id: stall.id, ...kept }));
  });
  refillList(find("#stalls ol"), items);
  find("#stalls").hidden = !stalls.length;
  setText("#stalls-note", note);
}

/** @param {import("./api.js").Task} task */
const who = ({ thread, comm, ...place }) => [
  bold(thread),
  ...(thread === comm ? [] : [" of ", bold(comm)]),
  " in ",
  bold(placeText(place)),
];

/** @param {Stall} stall */
function sentence(stall) {
  const end = dateTimeText(Date.parse(stall.end));
  const length = bold(durationText(stall.seconds));
  const busy = stall.reason === "busy";
  const words = ["Thread ", ...who(stall)];
  if (busy) words.push(" ran one turn for ", length);
  else words.push(" waited ", length, " ", bold(REASONS[stall.reason] ?? stall.reason));
  if (stall.detail) words.push(` (${stall.detail})`);
  if (stall.device) words.push(" on ", bold(stall.device));
  if (stall.peer) words.push(" with the peer ", bold(stall.peer));
  if (stall.function) words.push(" in ", bold(stall.function));
  if (stall.ongoing) words.push(", and was ", bold("still waiting"), ` at ${end} UTC.`);
  else words.push(`, until ${end} UTC.`);
  if (stall.count && stall.count > 1)
    words.push(
      ` It is one of ${countText(stall.count)} like ${busy ? "turns" : "waits"} in its window.`,
    );
  return words;
}

/**
 * @param {Stall} stall
 * @param {import("./state.js").Parameters} state
 * @param {boolean} showsAll whether the profile is that of all its causes
 * @param {import("./state.js").Parameters} kept what a link carries besides its id
 */
export function showStory(stall, state, showsAll, kept) {
  refill(find("#sentence"), sentence(stall));
  refill(find("#verdict"), verdict(stall));
  showLanes(stall, state, showsAll, kept);
}

/** @param {import("./api.js").Line[]} stack the innermost first */
export function showStack(stack) {
  const lines = stack.map(({ name, kind, mapping, file, line }) => {
    const source = file && line ? `${file}:${line}` : mapping;
    const place = element("span", { className: "faint", title: source });
    place.append(kind === "kernel" ? kind : baseName(source));
    return element("li", { className: kind }, swatch(kind, name), place);
  });
  refill(find("#stack"), lines);
}
