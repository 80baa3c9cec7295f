// An action changes the URL. Then `render` asks for what the URL needs and shows what is here, and
// runs again for each reply.

import { choose, moveView, pinning, toggleComparison, toggleLive } from "./actions.js";
import { sources } from "./api.js";
import { hasCauseGraph } from "./causes.js";
import { MAX_STALLS, question, wantContext, wantMarks } from "./context.js";
import { connectControls, showPickers, showTimes } from "./controls.js";
import { find, setPressed, setText } from "./dom.js";
import { Findings } from "./findings.js";
import { connectKeys } from "./keys.js";
import { connectMarks, showMarks } from "./marks.js";
import { noteIgnored, showNotices } from "./notices.js";
import { ProfilePane } from "./profile.js";
import { explainFailure, offerRecording } from "./remedies.js";
import { connectShare } from "./share.js";
import { news } from "./source.js";
import { showStalls, showStory } from "./stalls.js";
import {
  RECORD,
  adoptAddress,
  change,
  current,
  go,
  linkTo,
  originOf,
  unset,
  withoutZoom,
} from "./state.js";
import { durationText } from "./text.js";
import { Timeline } from "./timeline.js";
import {
  agreeTo,
  endAgreement,
  keptByStalls,
  listScope,
  needsAgreement,
  noteExplained,
  profileQuery,
  rangesOf,
  scope,
  showsCauses,
  speltOut,
  timelineRange,
} from "./view.js";

/** @typedef {import("./state.js").Parameters} Parameters */
/** @typedef {import("./api.js").Graph} Graph */

/** An address that the user typed needs no click, if it only waits for the usual CPU samples. */
function agreeToTypedAddress() {
  const state = current();
  const [load] = /** @type {PerformanceNavigationTiming[]} */ (
    performance.getEntriesByType("navigation")
  );
  const typed = load?.serverTiming?.some(({ name }) => name === "typed");
  if (typed && !state.hz && (state.type ?? "cpu") === "cpu") agreeTo(state);
}

/**
 * Once a recording is done, the address names that one and no longer asks for another.
 * @param {Parameters} state
 * @returns {boolean} whether it has replaced the address
 */
function nameRecording(state) {
  const { graph } = sources;
  if (!state.seconds || !graph.settled || !graph.reply?.recording) return false;
  const named = { ...state, ...unset(RECORD), recording: graph.reply.recording };
  endAgreement(state);
  graph.rename(profileQuery(named));
  go(named, true);
  return true;
}

/** @type {string | undefined} the id of the stall whose story was shown last */
let toldStall;

/**
 * @param {Parameters} state
 * @param {Graph | undefined} graph
 */
function showOpenStall(state, graph) {
  const stall = graph?.stall;
  const isNew = stall && stall.id !== toldStall;
  toldStall = stall?.id;
  find("#story").hidden = !stall;
  if (!stall) return;
  showStory(stall, state, showsCauses(state), keptByStalls());
  setText(
    "#around",
    graph.busy ? "Show all that this thread ran at that time" : "Show all such waits at that time",
  );
  linkTo(find("#around", HTMLAnchorElement), speltOut());
  linkTo(find("#close", HTMLAnchorElement), originOf(state) ? scope() : listScope());

  const blame = { ...speltOut(), type: "blame", group_by: "cause_comm" };
  linkTo(find("#blame", HTMLAnchorElement), blame).hidden =
    !hasCauseGraph(stall) || !sources.status.reply?.types.some(({ name }) => name === "blame");
  if (isNew) find("#story").scrollIntoView({ block: "nearest" });
}

/** @param {Graph | undefined} graph */
function showStallList(graph) {
  const { reply, failure, loading } = sources.stalls;
  const stalls = reply?.stalls ?? [];
  const some = stalls.length < MAX_STALLS ? "The" : `The ${MAX_STALLS}`;
  let note = `${some} longest stalls${graph?.stall ? " around this one" : ". Open one to see its causes"}.`;

  if (!stalls.length) note = loading ? "Looking…" : "No thread stalled in this range.";
  if (failure) note = `Not known: ${failure.text}`;
  find("#waits").hidden = !graph;
  showStalls(stalls, note, graph?.stall, keptByStalls());
}

/**
 * @param {Parameters} state
 * @param {Graph | undefined} graph
 */
function showProfile(state, graph) {
  const failure = sources.graph.failure ?? sources.status.failure;
  const what = graph?.stall ? "stall" : (graph?.type ?? "no profile");
  document.title = `${what} · ${sources.status.reply?.host ?? location.host} · cpulens`;
  find("#about").hidden = graph?.type !== "blame";
  if (graph) pane.show(graph, state);
  else if (failure) pane.showMessage(explainFailure(failure, state));
  else if (needsAgreement(state)) pane.showMessage(offerRecording(state));
}

function showMoving() {
  const { live, grows } = pinning;
  let text = "";
  if (live)
    text = `Live: this shows the last ${durationText(live.length / 1000)}, and moves as each window ends. Its address always names what you see.`;
  else if (grows)
    text =
      "This range is still being recorded, so its figures and downloads are not final. The page updates them when its window ends.";
  setPressed("#live", live);
  setText("#moving", text);
}

/** @param {Parameters} state */
function showControls(state) {
  const shown = scope();
  const { status, labels, cores } = sources;
  timeline.show({
    view: timelineRange(),
    points: sources.timeline.reply?.points ?? [],
    cores: state.cores ? cores.reply?.points : undefined,
    ...rangesOf(shown),
  });
  showMarks();
  showPickers(shown, status.reply?.types ?? [], labels.reply?.labels ?? []);
  showTimes(shown);
  setPressed("#cores", state.cores);
  if (status.reply) setText("#host", status.reply.host);
}

/** The findings and the marks give way to all else, but not to a request that hangs. */
function wantLast(isLoading = false) {
  const { timeline: points, labels, stalls, cores, lines } = sources;
  if (
    isLoading ||
    [points, labels, stalls, cores, lines].some(({ loading, slow }) => loading && !slow)
  )
    return findings.wait();
  findings.ask(question());
  wantMarks();
}

/** What was rendered last, but for the zoom. */
let rendered = "";

function render() {
  const state = current();
  const { graph, status } = sources;
  if (findings.followLastChange()) return;
  const readiness = pinning.pin(state);
  if (readiness === "moved") return;

  rendered = withoutZoom(state);
  noteExplained();
  if (readiness === "ready" && !needsAgreement(state)) graph.want(profileQuery(state));
  else if (readiness === "ready" || (status.failure && !graph.has(profileQuery(state))))
    graph.clear();
  if (nameRecording(state)) return;

  const isLoading = graph.loading || (readiness === "waiting" && !status.failure);
  if (!isLoading) {
    if (readiness === "ready" && !graph.failure?.passes) wantContext();
    showStallList(graph.reply);
    showOpenStall(state, graph.reply);
    showProfile(state, graph.reply);
    showControls(state);
  } else if (state.seconds && graph.loading) {
    pane.showMessage({ title: "Recording", text: `This takes ${state.seconds} s.`, remedies: [] });
  }
  if (readiness === "ready" && !graph.failure?.passes) wantLast(isLoading);
  else if (!isLoading) findings.ask(graph.reply && question());
  showMoving();
  showNotices();
  find("#profile").ariaBusy = String(isLoading);
  document.body.ariaBusy = String(Object.values(sources).some(({ loading }) => loading));
}

/** A zoom is the commonest step, and leaves all but the flame graph as it is. */
function onNavigation() {
  const state = current();
  const { reply, settled } = sources.graph;
  const isZoom = location.search !== shownQuery && withoutZoom(state) === rendered;
  shownQuery = location.search;
  if (reply && settled && isZoom) pane.show(reply, state);
  else render();
}

noteIgnored(adoptAddress());
let shownQuery = location.search;
const pane = new ProfilePane();
const findings = new Findings(render);
const timeline = new Timeline(choose);

connectControls();
connectKeys(pane);
connectMarks();
connectShare();
find("#live").onclick = toggleLive;
find("#compare").onclick = toggleComparison;
find("#cores").onclick = () => change({ cores: current().cores ? "" : "true" });
find("#earlier").onclick = () => moveView(-0.5, 1);
find("#later").onclick = () => moveView(0.5, 1);
find("#wider").onclick = () => moveView(0, 3);
find("#narrower").onclick = () => moveView(0, 1 / 3);
addEventListener("popstate", onNavigation);
news.addEventListener("change", render);
agreeToTypedAddress();
render();
