// The list of stalls, and the story of one.

import { activityText, cycleText, nameOf, rootOf, showLanes, verdict } from "./causes.js";
import { bold, element, faint, find, refill, swatch } from "./dom.js";
import { linkTo } from "./state.js";
import { clockText, countText, dateTimeText, durationText, placeText } from "./text.js";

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

/**
 * The second line of a stall in the list, if anything is known for it.
 * @param {Stall} stall
 */
function particulars({ detail, function: name, count = 0 }) {
  if (!detail && !name && count < 2) return [];
  return [
    element(
      "span",
      { className: "count faint", title: "Like stalls in its window" },
      count > 1 ? `×${countText(count)}` : "",
    ),
    element("span", { className: "detail faint", title: detail ?? "" }, detail ?? ""),
    element("span", { className: "function", title: name ?? "" }, name ?? ""),
  ];
}

/**
 * The last line of a stall in the list, if it has a cause or has not ended.
 * @param {Stall} stall
 */
function outcome(stall) {
  const root = rootOf(stall);
  const mark = stall.deadlock ? "deadlock" : stall.ongoing ? "ongoing" : "";
  const marks = mark ? [element("span", { className: `mark ${mark}` }, mark)] : [];
  if (!root) return marks;
  const [name, what] = stall.deadlock
    ? [cycleText(stall), ""]
    : [nameOf(root), root.function ?? (root.pid && !root.tid ? "" : activityText(root))];
  const title = `Root cause: ${name} ${what}`;
  return [
    ...marks,
    element("span", { className: "root", title }, faint("↳ "), name, faint(` ${what}`)),
  ];
}

/**
 * @param {Stall[]} stalls
 * @param {string} note
 * @param {Stall | undefined} shown
 * @param {import("./state.js").Parameters} kept what a stall's link carries besides its id
 */
export function showStalls(stalls, note, shown, kept) {
  const items = stalls.map((stall) => {
    const link = element(
      "a",
      {
        title: `${placeText(stall)}\npid ${stall.pid}`,
        ariaCurrent: String(stall.id === shown?.id),
      },
      bold(durationText(stall.seconds)),
      swatch(stall.reason, stall.reason),
      element("span", {}, stall.comm, faint(stall.thread === stall.comm ? "" : ` ${stall.thread}`)),
      faint(clockText(Date.parse(stall.end))),
      ...particulars(stall),
      ...outcome(stall),
    );
    return element("li", {}, linkTo(link, { id: stall.id, ...kept }));
  });
  refill(find("#stalls ol"), items);
  find("#stalls .note").textContent = note;
}

/** @param {import("./api.js").Task} task */
const who = ({ thread, comm, pid, ...place }) => [
  bold(thread),
  " of ",
  bold(comm),
  ` (pid ${pid}) in `,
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
  find("#sentence").replaceChildren(...sentence(stall));
  find("#verdict").replaceChildren(...verdict(stall));
  showLanes(stall, state, showsAll, kept);
}

/** @param {import("./api.js").Line[]} stack the innermost first */
export function showStack(stack) {
  const lines = stack.map(({ name, kind, mapping, file, line }) => {
    const source = file && line ? `${file}:${line}` : mapping;
    const place = element("span", { className: "faint", title: source });
    place.append(kind === "kernel" ? kind : source.slice(source.lastIndexOf("/") + 1));
    return element("li", { className: kind }, swatch(kind, name), place);
  });
  find("#stack").replaceChildren(...lines);
}
