// The line above the graph: how much the profile holds, and how far it can be trusted.

import { nameOf } from "./causes.js";
import { bold, element } from "./dom.js";
import { gapsIn, hidesIdle } from "./remedies.js";
import { rangeOf } from "./state.js";
import { amountText, changeText, countText, durationText, rangeText, shareText } from "./text.js";

/** @typedef {import("./api.js").Graph} Graph */
/** @typedef {import("./state.js").Parameters} Parameters */

/** Above this share, broken stacks are pointed out. */
const MANY_BROKEN = 0.05;
/** Below this, so are the samples of a slow turn, or of a cause that ran. */
const FEW_SAMPLES = 10;
/** Above this share, stacks that were taken at another time are pointed out. */
const NOTABLE_SHARE = 0.02;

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

/** @param {Graph} graph */
function gapsText(graph) {
  const gaps = [graph, ...(graph.base ? [graph.base] : [])].flatMap((side) =>
    gapsIn(rangeOf(side)),
  );
  if (!gaps.length) return "part of the range was not recorded";
  const more = gaps.length > 1 ? `, and ${countText(gaps.length - 1)} more` : "";
  return `a gap from ${rangeText(gaps[0])}${more}`;
}

/**
 * @param {Graph} graph
 * @param {Parameters} state
 */
export function summary(graph, state) {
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
    broken &&
      fact(broken > MANY_BROKEN * samples, bold(shareText(broken, samples)), " with broken stacks"),
    both("lost") && fact(true, bold(countText(both("lost"))), " lost"),
    hidesIdle(graph, state) && fact(false, "idle waits are hidden"),
    both("gaps") && fact(true, gapsText(graph)),
    both("omitted") && fact(true, `${countText(both("omitted"))} samples under [omitted]`),
    graph.pruned && fact(true, "the thinnest frames are under [pruned]"),
  ];
  return facts.filter((found) => found instanceof HTMLElement);
}
