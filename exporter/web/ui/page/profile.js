// The main pane: a flame graph with its table, one wait, or why there is neither.

import { nameOf } from "./causes.js";
import { bold, element, faint, find, swatch } from "./dom.js";
import { Flame, KINDS } from "./flame.js";
import { showFunctions } from "./functions.js";
import { showStack } from "./stalls.js";
import { change, current, idleOf, linkTo, withoutZoom } from "./state.js";
import {
  amountText,
  changeText,
  comparisonText,
  countText,
  durationText,
  shareText,
} from "./text.js";
import { Tree, weight } from "./tree.js";

/** @typedef {import("./api.js").Graph} Graph */
/** @typedef {import("./state.js").Parameters} Parameters */
/** @typedef {import("./tree.js").Frame} Frame */

/** Above this share, broken stacks are pointed out. */
const MANY_BROKEN = 0.05;
/** Below this, so are the samples of a slow turn, or of a cause that ran. */
const FEW_SAMPLES = 10;
/** Above this share, stacks that were taken at another time are pointed out. */
const NOTABLE_SHARE = 0.02;

/** @param {"flame" | "wait" | "message"} pane */
function showPane(pane) {
  for (const name of ["flame", "wait", "message"]) find(`#${name}`).hidden = name !== pane;
  for (const name of ["functions", "footer"]) find(`#${name}`).hidden = pane !== "flame";
  find("#tools").hidden = pane !== "flame";
}

/**
 * @param {string} title
 * @param {string} text
 * @param {Node[]} remedies
 */
function showMessage(title, text, ...remedies) {
  find("#message").replaceChildren(element("h2", {}, title), element("p", {}, text), ...remedies);
  showPane("message");
}

/**
 * @param {Graph} graph
 * @param {Parameters} state
 */
const hidesIdle = (graph, state) =>
  idleOf(state) === "exclude" && ["offcpu", "wall"].includes(graph.type);

/** @type {(warn: unknown, ...children: (Node | string)[]) => HTMLElement} */
const fact = (warn, ...children) =>
  element("span", { className: warn ? "warning" : "" }, ...children);

/** @param {number} samples */
const samplesText = (samples) => `${countText(samples)} sample${samples === 1 ? "" : "s"}`;

/**
 * @param {Graph} graph of a wait, of its causes or of one of those
 * @param {import("./api.js").Stall} stall
 * @param {Parameters} state
 */
function stallSummary({ stack, stand_in: standIn = 0, nodes }, stall, state) {
  const one = stall.cause?.find(({ id }) => id === state.id);
  const name = bold(nameOf(one ?? stall));
  if (stack) return [fact(false, "Where ", name, " waited, from the innermost frame")];

  // A wait's length is measured, but what a thread ran is only sampled.
  const ran = (one ? [one] : (stall.cause ?? [])).filter((cause) => !cause.reason);
  const samples = ran.reduce((sum, cause) => sum + (cause.samples ?? 0), 0);
  const few = samples < FEW_SAMPLES;
  const facts = [
    fact(false, "What ", one ? name : bold("its causes"), " did meanwhile"),
    fact(false, bold(durationText(nodes[0][2] / 1e9))),
    samples && fact(few, samplesText(samples), few ? ", so the shares are rough" : ""),
    standIn > NOTABLE_SHARE * nodes[0][2] &&
      fact(true, `${durationText(standIn / 1e9)} with stacks from another time`),
  ];
  return facts.filter((found) => found instanceof HTMLElement);
}

/**
 * @param {Graph} graph
 * @param {Parameters} state
 */
function summary(graph, state) {
  const { samples, broken, base, unit } = graph;
  const [, , value, baseValue] = graph.nodes[0];
  /** @type {(name: "lost" | "gaps" | "omitted") => number} */
  const both = (name) => graph[name] + (base?.[name] ?? 0);

  if (graph.busy)
    return [
      fact(false, "One slow turn on the CPU"),
      fact(
        samples < FEW_SAMPLES,
        !samples ? "no sample fell in it, so what it ran is not known" : samplesText(samples),
        samples && samples < FEW_SAMPLES ? ", so the shares are rough" : "",
      ),
    ];
  if (graph.stall) return stallSummary(graph, graph.stall, state);
  const facts = [
    fact(false, bold(amountText(value, unit)), ` in ${durationText(graph.seconds)}`),
    base && fact(false, bold(changeText(value - baseValue, unit)), " against the base"),
    fact(
      false,
      bold(countText(samples)),
      base ? ` and ${countText(base.samples)}` : "",
      " samples",
    ),
    fact(broken > MANY_BROKEN * samples, bold(shareText(broken, samples)), " broken"),
    fact(both("lost"), bold(countText(both("lost"))), " lost"),
    hidesIdle(graph, state) && fact(false, "idle waits are hidden"),
    both("gaps") && fact(true, "part of the range was not recorded"),
    both("omitted") && fact(true, `${countText(both("omitted"))} samples under [omitted]`),
    graph.pruned && fact(true, "the thinnest frames are under [pruned]"),
  ];
  return facts.filter((found) => found instanceof HTMLElement);
}

/**
 * @param {import("./tree.js").Amount} amount
 * @param {Tree} tree
 */
function matchedText({ value, base }, { root, graph }) {
  const words = [bold(shareText(value, root.value)), " matched"];
  return graph.base ? [...words, ", ", bold(changeText(value - base, graph.unit))] : words;
}

export class ProfilePane {
  /** @type {Tree | undefined} */
  #tree;
  /** @type {{name: string, root: Frame} | undefined} */
  #callers;
  /** @type {ReturnType<Tree["search"]> | undefined} */
  #found;
  /** The state, but for the zoom, for which the search and the table were made. */
  #listed = "";
  #flame = new Flame({
    zoom: (frame) => change({ zoom: frame.path }),
    point: (frame) => this.#describe(frame),
  });

  constructor() {
    const search = find("#search", HTMLInputElement);
    // A search is one step for Back, however many keys it took.
    search.oninput = () =>
      change({ search: search.value }, Boolean(current().search && search.value));
    find("#unzoom").onclick = () => change({ zoom: undefined });
    find("#callees").onclick = () =>
      change({ view: undefined, callee: undefined, zoom: undefined });
    find("#callers").onclick = () =>
      change({ view: "callers", callee: undefined, zoom: undefined });
  }

  /**
   * @param {string} title
   * @param {string} text
   */
  showProblem(title, text) {
    find("#summary").replaceChildren();
    showMessage(title, text, linkTo(element("a", {}, "Show the last minute"), {}));
  }

  /**
   * @param {Parameters} state whose `seconds` asks for a recording
   * @param {() => void} record
   */
  offerRecording(state, record) {
    const rate = state.hz ? ` at ${state.hz} Hz` : "";
    const cost = state.type === "alloc" ? " Its probes slow the processes meanwhile." : "";
    find("#summary").replaceChildren();
    showMessage(
      "Start a recording?",
      `This address records ${state.type ?? "cpu"} for the next ${state.seconds} s${rate}.${cost}`,
      element("button", { id: "record", onclick: record }, "Record"),
    );
  }

  /**
   * @param {Graph} graph
   * @param {Parameters} state
   */
  show(graph, state) {
    if (graph !== this.#tree?.graph) {
      this.#tree = new Tree(graph);
      this.#callers = undefined;
      this.#listed = "";
      find("#summary").replaceChildren(...summary(graph, state));
    }
    if (graph.stack && !(graph.busy && graph.samples)) {
      showStack(graph.stack);
      return showPane("wait");
    }
    if (graph.stall && !weight(this.#tree.root))
      return showMessage("No samples", "No sample of this stall's cause was taken.");
    if (!weight(this.#tree.root))
      return showMessage(
        "No samples",
        "Nothing that passes the filters was sampled in this range. Widen it, or drop a filter." +
          (hidesIdle(graph, state) ? " Idle waits are hidden: the picker Idle shows them." : ""),
      );
    showPane("flame");
    this.#showTree(this.#tree, state);
  }

  /**
   * @param {Tree} tree
   * @param {Parameters} state
   */
  #showTree(tree, state) {
    const compared = Boolean(tree.graph.base);
    const root = state.view === "callers" ? this.#callersOf(tree, state.callee ?? "") : tree.root;
    const zoomed = root.follow(state.zoom ?? "");

    if (this.#listed !== withoutZoom(state)) {
      this.#listed = withoutZoom(state);
      this.#found = state.search ? tree.search(state.search) : undefined;
      showFunctions(tree, this.#found?.functions, state);
    }
    const found = this.#found;
    find("#search", HTMLInputElement).value = state.search ?? "";
    find("#matched").replaceChildren(...(found ? matchedText(found.amount, tree) : []));
    find("#callees").ariaPressed = String(root === tree.root);
    find("#callers").ariaPressed = String(root !== tree.root);
    find("#unzoom", HTMLButtonElement).disabled = zoomed === root;
    find("#kinds").replaceChildren(
      ...(compared ? ["grew", "shrank"] : KINDS).map((name) => swatch(name, name)),
    );
    this.#flame.show({ zoomed, compared, matches: found?.functions });
  }

  /**
   * @param {Tree} tree
   * @param {string} name
   */
  #callersOf(tree, name) {
    if (this.#callers?.name !== name) {
      const root = tree.callers(name);
      // The function may have no samples in this range.
      this.#callers = { name, root: weight(root) ? root : tree.callers() };
    }
    return this.#callers.root;
  }

  /** @param {Frame} frame */
  #describe(frame) {
    if (!this.#tree) return;
    const { root, graph } = this.#tree;
    const { name, mapping } = frame.func;
    let facts = `${amountText(frame.value, graph.unit)}, ${shareText(frame.value, root.value)}`;
    if (graph.base) facts = comparisonText(frame, root, graph.unit);
    else if (current().view !== "callers")
      facts += `, self ${amountText(frame.self.value, graph.unit)}`;
    find("#frame").replaceChildren(`${facts} · `, bold(name), faint(mapping && ` · ${mapping}`));
    find("#flame canvas").title = `${name}\n${facts}`;
  }
}
