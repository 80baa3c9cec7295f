// Why there is no graph, and the ways on from there.

import { RECORDING_SECONDS, record, showLast } from "./actions.js";
import { isOnRequest, sources } from "./api.js";
import { element } from "./dom.js";
import { advice, retryButton } from "./notices.js";
import {
  BASE,
  PICKED,
  TIME,
  TYPED,
  VIEW,
  change,
  current,
  idleOf,
  linkTo,
  otherFilters,
  overlap,
  rangeOf,
  rangeParameters,
  unset,
} from "./state.js";
import { dateTimeText, rangeText, sentenceOf } from "./text.js";
import { readInstant } from "./times.js";
import { agreeTo } from "./view.js";

/** @typedef {import("./state.js").Parameters} Parameters */
/** @typedef {import("./state.js").Range} Range */
/** @typedef {{title: string, text: string, remedies: HTMLElement[]}} Message */

const MIN_OFFERED_MS = 60_000;

/** @type {(text: string, state: Parameters) => HTMLElement} */
const link = (text, state) => linkTo(element("a", {}, text), state);
/** @type {(text: string, onclick: () => void) => HTMLElement} */
const button = (text, onclick) => element("button", { onclick }, text);

const keptRanges = () => sources.status.reply?.kept.map(rangeOf) ?? [];

/**
 * The parts of a range that lie between two that the history has.
 * @param {Range} range
 */
export function gapsIn(range) {
  const kept = keptRanges();
  const gaps = kept.slice(1).map(({ from }, i) => ({ from: kept[i].to, to: from }));
  return gaps.filter((gap) => overlap(gap, range));
}

/**
 * @param {string | undefined} from
 * @param {string | undefined} to
 * @returns {Range | undefined} if the history has no part of it
 */
function missingRange(from, to) {
  const now = Date.parse(sources.status.reply?.now ?? "");
  const start = readInstant(from, now);
  const range = { from: start, to: Math.max(to ? readInstant(to, now) : start, start + 1) };
  return range.from < range.to && !keptRanges().some((kept) => overlap(kept, range))
    ? range
    : undefined;
}

/**
 * Says where a range lies that the history lacks, and links to the nearest that it has.
 * @param {Range} range
 * @param {(when: string, range: Range) => HTMLElement} offer
 */
function surroundings(range, offer) {
  const kept = keptRanges();
  const before = kept.filter(({ to }) => to <= range.from).at(-1);
  const after = kept.find(({ from }) => from >= range.from);
  const length = Math.max(range.to - range.from, MIN_OFFERED_MS);
  const offers = [];
  let text = "Its history is empty so far.";

  if (before) {
    text = `Its history ends at ${dateTimeText(before.to)} UTC.`;
    offers.push(
      offer("before", { from: Math.max(before.from, before.to - length), to: before.to }),
    );
  }
  if (after) {
    text = `Its history begins at ${dateTimeText(after.from)} UTC.`;
    offers.push(offer("after", { from: after.from, to: Math.min(after.to, after.from + length) }));
  }
  if (before && after)
    text = `Its history has a gap from ${rangeText({ from: before.to, to: after.from })}.`;
  return { text: `cpulens has nothing from ${rangeText(range)}. ${text}`, offers };
}

/**
 * A range can be its own base, if it has two windows.
 * @param {Parameters} state
 */
function offerHalves(state) {
  const [from, to] = [state.from, state.to].map((time) => readInstant(time, Date.now()));
  const edges = (sources.timeline.reply?.points ?? [])
    .map((point) => Date.parse(point.to))
    .filter((edge) => from < edge && edge < to);
  if (!edges.length) return [];
  const middle = edges[Math.floor(edges.length / 2)];
  const halves = {
    ...rangeParameters({ from: middle, to }),
    ...rangeParameters({ from, to: middle }, "base_"),
  };
  return [link("Compare the range's second half with its first", { ...state, ...halves })];
}

/**
 * @param {Parameters} state
 * @returns {Message | undefined}
 */
function explainMissing(state) {
  const range = missingRange(state.at ?? state.from, state.to);
  const base = missingRange(state.base_from, state.base_to);
  if (range) {
    const elsewhere = { ...state, ...unset([...TIME, ...VIEW, ...(base ? BASE : [])]) };
    const { text, offers } = surroundings(range, (when, kept) =>
      link(`Show what it has ${when} that`, { ...elsewhere, ...rangeParameters(kept) }),
    );
    return { title: "Nothing was recorded then", text, remedies: offers };
  }
  if (!base) return undefined;
  const { text, offers } = surroundings(base, (when, kept) =>
    link(`Compare with what it has ${when} that`, { ...state, ...rangeParameters(kept, "base_") }),
  );
  // What comes after the base is most often the range itself.
  const earlier = keptRanges()[0]?.to <= base.from ? offers.slice(0, 1) : [];
  const alone = link("Show the range alone", { ...state, ...unset(BASE) });
  return {
    title: "Nothing to compare with",
    text,
    remedies: [...earlier, ...offerHalves(state), alone],
  };
}

/**
 * @param {import("./source.js").Failure} failure of the request for the profile
 * @param {Parameters} state
 * @returns {Message}
 */
export function explainFailure(failure, state) {
  const { status, passes } = failure;
  const missing = status === 404 && sources.status.reply && explainMissing(state);
  if (missing) return missing;
  if (passes)
    return {
      title: "Waiting for cpulens",
      text: "This view comes as soon as it answers.",
      remedies: [],
    };

  const remedies = [];
  const bad = /^(?:bad )?([\w.]+)=/.exec(failure.text)?.[1] ?? "";
  const lacksProcesses = isOnRequest(state.type) && failure.text.includes("needs one of");
  if (lacksProcesses)
    return {
      title: "Choose what to record",
      text: `Recording ${state.type} slows the processes that it watches. Choose their cgroup or pod above.`,
      remedies: [],
    };
  if (isOnRequest(state.type) && !state.seconds)
    remedies.push(button(`Record ${RECORDING_SECONDS} s now`, () => record({})));
  else if (status === 400 && state[bad])
    remedies.push(link(`Drop ${bad}=`, { ...state, [bad]: "" }));
  if (![400, 404, 501].includes(status)) remedies.push(retryButton());
  remedies.push(link("Show the last minute", {}));
  const text = `${sentenceOf(failure.text)} ${advice(failure)}`;
  return {
    title: status === 400 ? "This address cannot be shown" : "The profile failed",
    text,
    remedies,
  };
}

/**
 * @param {Parameters} state whose `seconds` asks for a recording
 * @returns {Message}
 */
export function offerRecording(state) {
  const rate = state.hz ? ` at ${state.hz} Hz` : "";
  const cost = isOnRequest(state.type) ? " Its probes slow the processes meanwhile." : "";
  const start = button("Record", () => {
    agreeTo(current());
    change({});
  });
  return {
    title: "Start a recording?",
    text: `This address records ${state.type ?? "cpu"} for the next ${state.seconds} s${rate}.${cost}`,
    remedies: [Object.assign(start, { id: "record" })],
  };
}

/**
 * @param {import("./api.js").Graph} graph
 * @param {Parameters} state
 */
export const hidesIdle = (graph, state) =>
  idleOf(state) === "exclude" && ["offcpu", "wall"].includes(graph.type);

/**
 * @param {import("./api.js").Graph} graph which has no samples
 * @param {Parameters} state
 * @returns {Message}
 */
export function explainEmpty(graph, state) {
  const title = "No samples";
  if (state.focus) {
    const all = link("Show all functions", { ...state, ...unset(["focus", "focus_file"]) });
    return { title, text: `${state.focus} is in no stack here.`, remedies: [all] };
  }
  if (graph.stall)
    return { title, text: "No sample of this stall's cause was taken.", remedies: [] };
  if (isOnRequest(state.type)) {
    const again = button("Record again", () => record({}));
    return { title, text: "Nothing was sampled during this recording.", remedies: [again] };
  }

  const filters = [...PICKED, ...TYPED, ...otherFilters(state)].filter((name) => state[name]);
  const remedies = [button("Show the last 15 minutes", () => showLast("15m"))];
  if (filters.length) remedies.push(link("Drop the filters", { ...state, ...unset(filters) }));
  if (hidesIdle(graph, state))
    remedies.push(link("Show idle waits", { ...state, idle: "include" }));
  const what = filters.length ? "Nothing that passes the filters" : "Nothing";
  return { title, text: `${what} was sampled in this range.`, remedies };
}
