// An action changes the URL. Then `render` asks for what the URL needs and shows what is here, and
// runs again for each reply.

import { sources } from "./api.js";
import { hasCauseGraph } from "./causes.js";
import { Controls } from "./controls.js";
import { find } from "./dom.js";
import { Findings } from "./findings.js";
import { ProfilePane } from "./profile.js";
import { showStalls, showStory } from "./stalls.js";
import {
  BASE,
  OWN,
  PICKED,
  TIME,
  TYPED,
  address,
  change,
  current,
  go,
  idleOf,
  linkTo,
  only,
  otherFilters,
  rangeOf,
  rangeParameters,
  unset,
  withoutZoom,
} from "./state.js";
import { Timeline } from "./timeline.js";

/** @typedef {import("./state.js").Parameters} Parameters */
/** @typedef {import("./state.js").Range} Range */
/** @typedef {import("./api.js").Graph} Graph */

const VIEW = ["timeline_from", "timeline_to"];
const MAX_STALLS = "50";
const MIN_VIEW_MS = 10_000;
const USUAL_VIEW_MS = 15 * 60_000;
/** How far to each side of one wait its neighbours are listed. */
const AROUND_WAIT_MS = 30_000;
const ALLOC_SECONDS = "5";

/** The ids of the stalls that are known to have a graph of their causes, and so open on that. */
const explained = new Set();

function noteExplained() {
  for (const stall of [sources.graph.reply?.stall, ...(sources.stalls.reply?.stalls ?? [])])
    if (stall && hasCauseGraph(stall)) explained.add(stall.id);
}

/** @param {Parameters} state */
const showsCauses = (state) => explained.has(state.id) && state.view !== "wait";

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

/** @param {Parameters} state */
const graphParameters = (state) => ({
  ...state,
  ...unset(OWN),
  view: showsCauses(state) ? "cause" : undefined,
  idle: idleOf(state),
  format: undefined,
});

/** The recordings that the user asked for on this page. Any site can link to one that is not here. */
const agreed = new Set();

/** @param {Parameters} state */
const agreeTo = (state) => agreed.add(address("", graphParameters(state)));

/** @param {Parameters} state */
const needsAgreement = (state) =>
  Boolean(state.seconds) && !agreed.has(address("", graphParameters(state)));

/** An address that the user typed needs no click, if it only waits for the usual CPU samples. */
function agreeToTypedAddress() {
  const state = current();
  const [load] = /** @type {PerformanceNavigationTiming[]} */ (
    performance.getEntriesByType("navigation")
  );
  const typed = load?.serverTiming?.some(({ name }) => name === "typed");
  if (typed && !state.hz && (state.type ?? "cpu") === "cpu") agreeTo(state);
}

/** The ranges that the profile covers, as parameters. */
function covered() {
  const graph = sources.graph.reply;
  if (!graph) return {};
  // The daemon rounds down, and a millisecond too early would bring in the window before.
  /** @type {(range: Range) => Range} */
  const inward = ({ from, to }) => ({ from: from % 1000 && from < to ? from + 1 : from, to });
  return {
    ...rangeParameters(inward(rangeOfGraph(graph))),
    ...(graph.base && rangeParameters(inward(rangeOf(graph.base)), "base_")),
  };
}

/**
 * The state, with an id or a recording spelt out as a range and filters, so that any can change.
 * @returns {Parameters}
 */
function speltOut() {
  const state = current();
  const graph = sources.graph.reply;
  if (!graph || !(state.id || state.seconds)) return state;
  const type = graph.stall && !graph.busy ? "offcpu" : graph.type;
  const view = state.view === "callers" ? state.view : undefined;
  return { ...graph.filters, ...state, ...unset(TIME), type, view, ...covered() };
}

/**
 * Allocations are not kept, so each choice among them makes a new recording.
 * @param {Parameters} changes
 */
function filter(changes) {
  const state = { ...speltOut(), ...changes };
  const { type, seconds } = current();
  if (state.type !== "alloc")
    return go(type === "alloc" ? { ...state, seconds: undefined } : state);
  const recording = { ...state, ...unset([...TIME, ...BASE]), seconds: seconds ?? ALLOC_SECONDS };
  if (!needsAgreement(current())) agreeTo(recording);
  go(recording);
}

/** Keeps the timeline where it is. */
function heldView() {
  const shown = sources.timeline.reply;
  return shown ? rangeParameters(rangeOf(shown), "timeline_") : {};
}

/** @param {Parameters} changes to the ranges, of which the other ends stay where they are */
function retime(changes) {
  const ranges = sources.graph.reply ? { ...unset(TIME), ...covered() } : { id: "", at: "" };
  go({ ...speltOut(), ...ranges, ...changes });
}

function toggleComparison() {
  const graph = sources.graph.reply;
  if (current().base_from) return change(unset(BASE));
  if (!graph) return;
  const { from, to } = rangeOfGraph(graph);
  retime({ ...unset(VIEW), ...rangeParameters({ from: from - (to - from), to: from }, "base_") });
}

/**
 * @param {number} shift in lengths of the timeline
 * @param {number} scale about the chosen range if that is in view
 */
function moveView(shift, scale) {
  const shown = sources.timeline.reply;
  if (!shown) return;
  const view = rangeOf(shown);
  const chosen = rangeOf(sources.graph.reply ?? shown);
  const { from, to } = !shift && chosen.to > view.from && chosen.from < view.to ? chosen : view;
  const length = Math.max((view.to - view.from) * scale, MIN_VIEW_MS);
  const end = Math.min((from + to + length) / 2 + shift * length, Date.parse(shown.now));
  change(rangeParameters({ from: Math.max(end - length, 0), to: end }, "timeline_"));
}

/**
 * Some context on each side of the profile's ranges.
 * @param {Graph | undefined} graph
 */
function usualView(graph) {
  if (!graph) return { from: "now-1h" };
  const ranges = [rangeOfGraph(graph), ...(graph.base ? [rangeOf(graph.base)] : [])];
  const from = Math.min(...ranges.map((range) => range.from));
  const to = Math.max(...ranges.map((range) => range.to));
  const margin = Math.max((to - from) / 2, USUAL_VIEW_MS / 2);
  return rangeParameters({ from: from - margin, to: to + margin });
}

/**
 * The timeline's reply, cut to the history unless the URL says what it shows.
 * @param {Parameters} state
 */
function shownTimeline(state) {
  const reply = sources.timeline.reply;
  if (!reply || state.timeline_from) return reply;
  const from = Math.max(Date.parse(reply.from), Date.parse(reply.oldest));
  const to = Math.min(Date.parse(reply.to), Date.parse(reply.now));
  return from < to ? Object.assign(reply, rangeParameters({ from, to })) : reply;
}

/**
 * The filters that choose threads, whatever the type.
 * @param {Parameters} state spelt out
 */
function filtersOf(state) {
  const filters = only(state, [...PICKED, ...TYPED, ...otherFilters(state)]);
  // These two test the stacks of causes, which are not those of the threads that waited.
  return state.type === "blame" ? { ...filters, ...unset(["function", "build_id"]) } : filters;
}

/**
 * What the findings are to be about. One stall has its story instead.
 * @param {Parameters} state spelt out
 * @param {Graph | undefined} graph
 */
function question(state, graph) {
  if (!graph || graph.stall) return undefined;
  // The cause of one kind of wait is often of another kind, so the reason is left out like the type.
  return { ...covered(), ...filtersOf(state), reason: undefined };
}

/**
 * Asks for all that depends on the range which the profile turned out to cover.
 * @param {Parameters} state spelt out
 * @param {Graph | undefined} graph
 */
function wantContext(state, graph) {
  const view = state.timeline_from
    ? { from: state.timeline_from, to: state.timeline_to }
    : usualView(graph);
  const filters = graph ? filtersOf(state) : {};
  const idle = idleOf(state);
  sources.timeline.want({ ...view, ...filters, idle, reason: undefined }, render);
  // The pickers must offer a cgroup before there can be a profile of its allocations.
  if (state.type === "alloc") sources.labels.want({ type: "cpu" }, render);
  if (!graph) return;

  const end = rangeOfGraph(graph).to;
  const range = graph.stall
    ? rangeParameters({ from: end - AROUND_WAIT_MS, to: end + AROUND_WAIT_MS })
    : only(covered(), ["from", "to"]);
  const type = graph.stall ? state.type : graph.type;
  const anyReason = graph.stall || type === "faults";
  const reason = type === "lock" ? "lock" : anyReason ? undefined : state.reason;
  if (type !== "alloc")
    sources.labels.want(
      { ...range, type, idle, ...only(state, [...TYPED, ...otherFilters(state)]) },
      render,
    );
  // The list goes on showing the neighbours of a stall, whatever their thread.
  const tid = graph.stall ? undefined : state.tid;
  sources.stalls.want({ ...range, ...filters, reason, tid, limit: MAX_STALLS }, render);
}

/**
 * @param {Parameters} state
 * @returns {Parameters} what a link to a stall or to a cause carries besides its id
 */
const keptByStalls = (state) => ({ ...heldView(), idle: state.idle });

/**
 * @param {Parameters} state
 * @param {Graph | undefined} graph
 */
function showProfile(state, graph) {
  find("#story").hidden = !graph?.stall;
  find("#about").hidden = graph?.type !== "blame";
  if (needsAgreement(state))
    return pane.offerRecording(state, () => {
      agreeTo(state);
      render();
    });
  if (!graph) return pane.showProblem("No profile", sources.graph.error);
  pane.show(graph, state);
  if (!graph.stall) return;
  showStory(graph.stall, state, showsCauses(state), keptByStalls(state));
  find("#around").textContent = graph.busy
    ? "Show all that this thread ran at that time"
    : "Show all such waits at that time";
  linkTo(find("#around", HTMLAnchorElement), speltOut());

  const blame = { ...speltOut(), type: "blame", group_by: "cause_comm" };
  linkTo(find("#blame", HTMLAnchorElement), blame).hidden =
    !hasCauseGraph(graph.stall) || !sources.timeline.reply?.types.includes("blame");
}

/**
 * @param {Parameters} state
 * @param {Graph | undefined} graph
 */
function showContext(state, graph) {
  const stalls = (graph && sources.stalls.reply?.stalls) ?? [];
  const none = graph && !stalls.length && !sources.stalls.loading;
  const query = {
    ...graphParameters(state),
    ...(!state.id && graph && graph.type !== "alloc" && { ...unset(TIME), ...covered() }),
  };

  timeline.show({
    timeline: shownTimeline(state),
    error: sources.timeline.error,
    chosen: graph && rangeOfGraph(graph),
    base: graph?.base && rangeOf(graph.base),
  });
  controls.showPickers(
    speltOut(),
    sources.timeline.reply?.types ?? [],
    sources.labels.reply?.labels ?? [],
  );
  controls.showTimes(state, covered());
  const note = none ? sources.stalls.error || "None in this range." : "";
  showStalls(stalls, note, graph?.stall, keptByStalls(state));
  for (const format of ["pprof", "svg"]) {
    const link = find(`#${format}`, HTMLAnchorElement);
    link.hidden = !graph;
    link.href = address("profile", { ...query, format });
  }
}

/** What was rendered last, but for the zoom. */
let rendered = "";

/** A zoom is the commonest step, and leaves all but the flame graph as it is. */
function onNavigation() {
  const state = current();
  const { reply, settled } = sources.graph;
  if (reply && settled && withoutZoom(state) === rendered) pane.show(reply, state);
  else render();
}

function render() {
  const state = current();
  rendered = withoutZoom(state);
  noteExplained();
  if (needsAgreement(state)) sources.graph.clear();
  else sources.graph.want(graphParameters(state), render);

  const { reply: graph, loading } = sources.graph;
  if (!loading) {
    wantContext(speltOut(), graph);
    showProfile(state, graph);
    showContext(state, graph);
    document.title = `${graph?.stall ? "stall" : (graph?.type ?? "No profile")} · ${location.host} · cpulens`;
  } else if (state.seconds) {
    pane.showProblem("Recording", `This takes ${state.seconds} s.`);
  }
  const busy = Object.values(sources).some((source) => source.loading);
  find("main").ariaBusy = String(loading);
  document.body.ariaBusy = String(busy);
  if (busy) findings.wait();
  else findings.ask(question(speltOut(), graph));
}

const pane = new ProfilePane();
const findings = new Findings();
const timeline = new Timeline((range, isBase) =>
  retime({ ...heldView(), ...rangeParameters(range, isBase ? "base_" : "") }),
);
const controls = new Controls({
  filter,
  retime: (changes) => retime({ ...unset(VIEW), ...changes }),
  showLast: (length) => {
    const state = speltOut();
    sources.graph.expire();
    sources.timeline.expire();
    go({ ...state, ...unset([...TIME, ...VIEW]), from: `now-${length}` });
  },
});

find("#compare").onclick = toggleComparison;
find("#earlier").onclick = () => moveView(-0.5, 1);
find("#later").onclick = () => moveView(0.5, 1);
find("#wider").onclick = () => moveView(0, 3);
find("#narrower").onclick = () => moveView(0, 1 / 3);
addEventListener("popstate", onNavigation);
agreeToTypedAddress();
render();
