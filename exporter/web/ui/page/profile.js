// The profile's pane: flame graphs with their tables, one wait, or why there is neither.

import { sources } from "./api.js";
import { bold, element, faint, find, refill, setPressed, setText, swatch } from "./dom.js";
import { Flame, KINDS } from "./flame.js";
import { FunctionTable } from "./functions.js";
import {
  UNPICKED,
  amountFacts,
  explainAbsent,
  fileOf,
  focusing,
  pickedIn,
  picking,
  showLines,
  showPicked,
} from "./picked.js";
import { explainEmpty } from "./remedies.js";
import { matchedText, search } from "./search.js";
import { showDownloads } from "./share.js";
import { showStack } from "./stalls.js";
import { ZOOM, change, current, unset, withoutZoom } from "./state.js";
import { summary } from "./summary.js";
import { amountText, countText } from "./text.js";
import { Tree, weight } from "./tree.js";
import { profileQuery } from "./view.js";

/** @typedef {import("./api.js").Func} Func */
/** @typedef {import("./api.js").Graph} Graph */
/** @typedef {import("./state.js").Parameters} Parameters */
/** @typedef {import("./tree.js").Frame} Frame */
/**
 * @typedef {object} Drawing one flame graph of the pane
 * @property {Flame} flame
 * @property {Frame} root
 * @property {string} parameter the one that holds its zoom
 * @property {import("./flame.js").Scene["matches"]} [matches]
 */

/** The next match is zoomed towards until it has this share of the width. */
const MIN_MATCH_SHARE = 0.03;

const PARTS = [
  "tools",
  "message",
  "wait",
  "callers",
  "picked",
  "flame",
  "readout",
  "tables",
  "lines",
];

/** @param {string[]} shown */
function showParts(...shown) {
  for (const name of PARTS) find(`#${name}`).hidden = !shown.includes(name);
}

/** @param {import("./remedies.js").Message} message */
function fillMessage({ title, text, remedies }) {
  const ways = element("p", { className: "remedies" }, ...remedies);
  refill(find("#message"), [element("h3", {}, title), element("p", {}, text), ways]);
}

/** @param {Parameters} state */
const hiddenOf = (state) => state.hide?.split(",") ?? [];

/** @param {Parameters} changes which make a path lead elsewhere */
const reshape = (changes) => change({ ...changes, ...unset(ZOOM) });

/** @param {string} kind */
function toggleHidden(kind) {
  const hidden = hiddenOf(current());
  const next = hidden.includes(kind) ? hidden.filter((other) => other !== kind) : [...hidden, kind];
  reshape({ hide: next.sort().join(",") });
}

/** @param {Parameters} state */
function showTools(state) {
  setPressed("#top-down", state.view !== "callers");
  setPressed("#inverted", state.view === "callers" && !state.callee);
  for (const kind of ["kernel", "runtime"])
    setPressed(`#hide-${kind}`, hiddenOf(state).includes(kind));
  setPressed("#recursion", state.recursion);
  find("#unfocus").hidden = !state.focus;
  setText("#unfocus", `Focused on ${state.focus} ×`);
  find("#unzoom", HTMLButtonElement).disabled = !ZOOM.some((name) => state[name]);
  find("#search", HTMLInputElement).value = state.search ?? "";
}

export class ProfilePane {
  /** @type {Tree | undefined} */
  #tree;
  /** The state, but for the zoom, for which all of the following was made. */
  #madeFor = "";
  /** @type {Drawing[]} */
  #drawings = [];
  /** @type {Func | undefined} */
  #picked;
  /** @type {import("./search.js").Found | undefined} */
  #found;
  #matchNumber = -1;
  /** @type {Frame | undefined} the one that the readout describes */
  #pointed;
  #table = new FunctionTable(picking);
  #flame = this.#makeFlame("#flame", false);
  #callers = this.#makeFlame("#callers", true);

  constructor() {
    const field = find("#search", HTMLInputElement);
    // A search is one step for Back, however many keys it took.
    field.oninput = () => change({ search: field.value }, Boolean(current().search && field.value));
    find("#next-match").onclick = () => this.#stepToMatch(1);
    find("#previous-match").onclick = () => this.#stepToMatch(-1);
    find("#unzoom").onclick = () => change(unset(ZOOM));
    find("#top-down").onclick = () => change(UNPICKED);
    find("#inverted").onclick = () => change({ ...UNPICKED, view: "callers" });
    find("#hide-kernel").onclick = () => toggleHidden("kernel");
    find("#hide-runtime").onclick = () => toggleHidden("runtime");
    find("#recursion").onclick = () =>
      reshape({ recursion: current().recursion ? "" : "collapse" });
    find("#unfocus").onclick = () => reshape(unset(["focus", "focus_file"]));
  }

  /**
   * @param {string} selector
   * @param {boolean} upward
   * @returns {Flame}
   */
  #makeFlame(selector, upward) {
    /** @type {Flame} */
    const flame = new Flame(
      find(selector),
      { zoom: (frame) => this.#zoom(flame, frame), point: (frame) => this.#describe(frame) },
      upward,
    );
    return flame;
  }

  /** @param {import("./remedies.js").Message} message */
  showMessage(message) {
    this.#madeFor = "";
    this.#drawings = [];
    find("#summary").replaceChildren();
    fillMessage(message);
    showParts("message");
    showDownloads(undefined);
    sources.lines.clear();
  }

  /**
   * @param {Graph} graph
   * @param {Parameters} state
   */
  show(graph, state) {
    if (graph !== this.#tree?.graph) {
      this.#tree = new Tree(graph);
      this.#madeFor = "";
    }
    if (this.#madeFor !== withoutZoom(state)) this.#make(this.#tree, state);
    this.#madeFor = withoutZoom(state);
    this.#showZoomed(this.#tree, state);
  }

  /** Shows the callers and callees of the frame that is pointed at. */
  pickPointed() {
    const func = this.#pointed?.func;
    if (this.#drawings.length && func && func !== this.#tree?.root.func) change(picking(func));
  }

  focusPointed() {
    const func = this.#pointed?.func;
    if (this.#drawings.length && this.#tree && func && func.kind !== "other")
      change(focusing(func, this.#tree));
  }

  /**
   * Does all that a zoom leaves as it is.
   * @param {Tree} tree
   * @param {Parameters} state
   */
  #make(tree, state) {
    const { graph } = tree;
    const isWait = graph.stack && !(graph.busy && graph.samples);
    const picked = state.callee ? pickedIn(tree, state) : undefined;
    const isNewPick =
      picked && (picked.name !== this.#picked?.name || picked.mapping !== this.#picked.mapping);

    this.#picked = picked;
    this.#found = search(tree, state.search ?? "");
    this.#drawings = isWait || !weight(tree.root) ? [] : this.#plan(tree, state);
    this.#matchNumber = -1;
    refill(find("#summary"), summary(graph, state));
    refill(find("#matched"), this.#found ? matchedText(this.#found, tree) : []);
    refill(
      find("#kinds"),
      (graph.base ? ["grew", "shrank"] : KINDS).map((name) => swatch(name, name)),
    );
    find("#profile").classList.toggle("compared", Boolean(graph.base));

    if (isWait) {
      showStack(graph.stack ?? []);
      showParts("wait");
    } else if (!weight(tree.root)) {
      fillMessage(explainEmpty(graph, state));
      showParts("message");
    } else if (state.callee && !picked) {
      fillMessage(explainAbsent(tree, state));
      showParts("tools", "message", "tables");
    } else {
      showParts(
        "tools",
        "flame",
        "readout",
        "tables",
        ...(picked ? ["callers", "picked", "lines"] : []),
      );
    }
    if (!find("#tables").hidden) this.#table.show(tree, state, this.#found?.functions, picked);
    // On a narrow screen the table is below the graph.
    if (isNewPick) find("#graph").scrollIntoView({ block: "nearest" });
  }

  /**
   * @param {Tree} tree
   * @param {Parameters} state
   * @returns {Drawing[]}
   */
  #plan(tree, state) {
    const functions = this.#found?.functions;
    /** @type {(flame: Flame, root: Frame, parameter: string) => Drawing} */
    const drawing = (flame, root, parameter) => ({
      flame,
      root,
      parameter,
      matches: functions && { functions, frames: root.matches(functions) },
    });

    if (!state.callee)
      return [drawing(this.#flame, state.view === "callers" ? tree.inverted : tree.root, "zoom")];
    if (!this.#picked) return [];
    const { callers, callees } = tree.sandwich(this.#picked);
    return [drawing(this.#callers, callers, "zoom"), drawing(this.#flame, callees, "callee_zoom")];
  }

  /**
   * @param {Tree} tree
   * @param {Parameters} state
   */
  #showZoomed(tree, state) {
    const compared = Boolean(tree.graph.base);
    const zooms = this.#drawings.map(({ root, parameter }) => root.follow(state[parameter] ?? ""));
    const picked = zooms.length ? this.#picked : undefined;
    const zoomed = !picked && zooms[0]?.parent ? zooms[0] : undefined;

    showTools(state);
    showPicked(picked ? this.#drawings[0].root : zoomed, tree, state);
    this.#drawings.forEach(({ flame, matches }, i) =>
      flame.show({ zoomed: zooms[i], compared, matches }),
    );
    this.#showMatchPlace();
    showDownloads(state, {
      zoom: zoomed?.path(!compared),
      pattern: this.#found?.functions.size ? this.#found.pattern : undefined,
    });
    if (!picked) return sources.lines.clear();
    sources.lines.want({ ...profileQuery(state), of: picked.name, of_file: fileOf(picked, tree) });
    showLines(tree);
  }

  /**
   * @param {Flame} flame
   * @param {Frame} frame
   */
  #zoom(flame, frame, replace = false) {
    const drawing = this.#drawings.find((other) => other.flame === flame);
    if (drawing) change({ [drawing.parameter]: frame.path(!this.#tree?.graph.base) }, replace);
  }

  get #matchCount() {
    return this.#drawings.reduce((sum, { matches }) => sum + (matches?.frames.length ?? 0), 0);
  }

  #showMatchPlace() {
    const count = this.#matchCount;
    const place = this.#matchNumber < 0 ? "" : `${countText(this.#matchNumber + 1)} of `;
    setText(
      "#match-place",
      count ? `${place}${countText(count)} frame${count > 1 ? "s" : ""}` : "",
    );
    for (const name of ["next", "previous"])
      find(`#${name}-match`, HTMLButtonElement).disabled = !count;
  }

  /** @param {number} step */
  #stepToMatch(step) {
    const matches = this.#drawings.flatMap((drawing) =>
      (drawing.matches?.frames ?? []).map((frame) => ({ ...drawing, frame })),
    );
    if (!matches.length) return;
    this.#matchNumber =
      (Math.max(this.#matchNumber, step > 0 ? -1 : 0) + step + matches.length) % matches.length;

    const { flame, root, parameter, frame } = matches[this.#matchNumber];
    /** @type {(outer: Frame) => boolean} */
    const isSeenIn = (outer) =>
      frame.isWithin(outer) && weight(frame) >= MIN_MATCH_SHARE * weight(outer);
    let zoomed = root.follow(current()[parameter] ?? "");
    if (!isSeenIn(zoomed))
      for (zoomed = frame; zoomed.parent && isSeenIn(zoomed.parent);) zoomed = zoomed.parent;
    this.#zoom(flame, zoomed, true);
    flame.goTo(frame);
  }

  /** @param {Frame} frame */
  #describe(frame) {
    if (!this.#tree) return;
    const { graph } = this.#tree;
    const { name, mapping } = frame.func;
    let facts = amountFacts(frame, this.#tree);
    if (!graph.base && current().view !== "callers")
      facts += `, self ${amountText(frame.self.value, graph.unit)}`;
    this.#pointed = frame;
    find("#frame").replaceChildren(`${facts} · `, bold(name), faint(mapping && ` · ${mapping}`));
    for (const selector of ["#flame", "#callers"]) find(selector).title = `${name}\n${facts}`;
  }
}
