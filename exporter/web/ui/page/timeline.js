// CPU and waiting over time, on which ranges are chosen.

import { blankContext, bold, colour, find, keepDrawn, setText, swatch } from "./dom.js";
import { overlap, rangeOf } from "./state.js";
import { clockText, dateTimeText, rangeText, roughText, shareText } from "./text.js";

/** @typedef {import("./state.js").Range} Range */
/** @typedef {import("./api.js").Point & {range: Range}} Point */
/**
 * @typedef {object} Scene
 * @property {Range} [view]
 * @property {import("./api.js").Point[]} points
 * @property {import("./api.js").Point[]} [cores] if their lanes are wanted
 * @property {Range} [chosen]
 * @property {Range} [base]
 */

// Idle threads wait far longer than stalled ones, so each lane has a scale of its own.
const LANES = [
  { name: "On CPU", unit: "cores", y: 0, height: 42, reasons: ["running"] },
  {
    name: "Stalled",
    unit: "threads",
    y: 46,
    height: 38,
    reasons: ["runqueue", "throttled", "lock", "disk", "memory", "gc"],
  },
  {
    name: "Other waits",
    unit: "threads",
    y: 88,
    height: 26,
    reasons: ["io", "park", "poll", "sleep", "other"],
  },
];

// In pixels.
export const GUTTER = 104;
const LANES_BOTTOM = 114;
const AXIS = 18;
const CORE = 14;
const MIN_CORE = 3;
const ALL_CORES = 224;
const MIN_TICK = 90;
const MIN_DRAG = 4;

const DAY = 86400;
const TICK_SECONDS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, DAY, 7 * DAY];

/**
 * @param {import("./api.js").Point[]} points
 * @param {string[]} cores
 * @param {Range | undefined} chosen
 */
function busiestText(points, cores, chosen) {
  if (!cores.length) return "No time of the cores was recorded here";
  const inside = points.filter((point) => chosen && overlap(rangeOf(point), chosen));
  const sums = cores.map((core) =>
    inside.reduce((sum, { threads }) => sum + (threads[core] ?? 0), 0),
  );
  const most = Math.max(...sums);
  const busiest = `, and cpu ${sums.indexOf(most)} is the busiest at ${shareText(most, inside.length)}`;
  return `Cores are the whole host's${most ? busiest : ""}`;
}

export class Timeline {
  #canvas = find("#timeline", HTMLCanvasElement);
  /** @type {Scene} */
  #scene = { points: [] };
  #view = { from: 0, to: 1 };
  /** @type {Point[]} */
  #points = [];
  /** @type {string[]} their numbers, in order */
  #cores = [];
  /** @type {{start: number, end: number, isBase: boolean} | undefined} in pixels */
  #drag;

  /** @param {(range: Range, isBase: boolean) => void} choose */
  constructor(choose) {
    const canvas = this.#canvas;
    this.choose = choose;
    keepDrawn(canvas, () => this.#draw());
    canvas.onkeydown = (event) => this.#onKey(event);
    canvas.onpointerdown = ({ button, offsetX, shiftKey, pointerId }) => {
      if (button !== 0 || !this.#scene.view) return;
      canvas.setPointerCapture(pointerId);
      this.#drag = { start: offsetX, end: offsetX, isBase: shiftKey };
    };
    canvas.onpointermove = ({ offsetX, offsetY }) => {
      const core = this.#cores[Math.floor((offsetY - LANES_BOTTOM - 4) / this.#coreHeight)];
      this.#describe(this.#pointAt(this.#timeAt(offsetX)), core);
      if (!this.#drag) return;
      this.#drag.end = offsetX;
      this.#draw();
    };
    canvas.onpointerleave = () => this.#describe(undefined);
    canvas.onpointerup = () => this.#drag && choose(this.#dragged(this.#drag), this.#drag.isBase);
    canvas.onlostpointercapture = () => {
      this.#drag = undefined;
      this.#draw();
    };
  }

  /** @param {Scene} scene */
  show(scene) {
    this.#scene = scene;
    this.#points = scene.points.map((point) => ({ ...point, range: rangeOf(point) }));
    this.#view = scene.view ?? this.#view;
    const numbers = scene.cores?.flatMap(({ threads }) => Object.keys(threads).map(Number)) ?? [];
    // A core that did nothing is in no point, and still has a lane.
    const count = numbers.reduce((most, number) => Math.max(most, number + 1), 0);
    this.#cores = Array.from({ length: count || 0 }, (_, number) => String(number));
    this.#canvas.style.height = `${this.#bottom + AXIS}px`;
    this.#draw();
    this.#describe(undefined);
    setText("#busiest", scene.cores ? busiestText(scene.cores, this.#cores, scene.chosen) : "");
  }

  get #coreHeight() {
    return Math.max(Math.min(Math.floor(ALL_CORES / this.#cores.length), CORE), MIN_CORE);
  }

  get #bottom() {
    return LANES_BOTTOM + (this.#cores.length && 4 + this.#cores.length * this.#coreHeight);
  }

  get #msPerPixel() {
    return (this.#view.to - this.#view.from) / (this.#canvas.clientWidth - GUTTER);
  }

  /** @param {number} x */
  #timeAt(x) {
    const { from, to } = this.#view;
    return Math.min(Math.max(from + (x - GUTTER) * this.#msPerPixel, from), to - 1);
  }

  /** @param {Range} range */
  #pixels(range) {
    const [left, right] = [range.from, range.to].map((time) =>
      Math.round(GUTTER + Math.max(time - this.#view.from, 0) / this.#msPerPixel),
    );
    return { left, width: right - left };
  }

  /** @param {number} time */
  #pointAt(time) {
    return this.#points.find(({ range }) => range.from <= time && time < range.to);
  }

  /**
   * Widened to whole points, as the profile will be. A click chooses one.
   * @param {{start: number, end: number}} drag
   */
  #dragged({ start, end }) {
    const ends = [start, Math.abs(end - start) < MIN_DRAG ? start : end];
    const [from, to] = [Math.min(...ends), Math.max(...ends)].map((x) => this.#timeAt(x));
    return {
      from: this.#pointAt(from)?.range.from ?? from,
      to: this.#pointAt(to)?.range.to ?? to,
    };
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const { chosen } = this.#scene;
    if (!direction || !chosen || event.altKey || event.metaKey) return;
    event.preventDefault();

    const inside = this.#points.flatMap(({ range }, index) =>
      overlap(range, chosen) ? [index] : [],
    );
    const first = this.#points[inside[0] + (event.shiftKey ? 0 : direction)];
    const last = this.#points[inside[inside.length - 1] + direction];
    if (first && last && first.range.from < last.range.to)
      this.choose({ from: first.range.from, to: last.range.to }, false);
  }

  /**
   * @param {Point | undefined} point
   * @param {string} [core] whose lane the pointer is on
   */
  #describe(point, core) {
    const seen = LANES.flatMap((lane) => lane.reasons).filter((reason) =>
      this.#points.some(({ threads }) => threads[reason]),
    );
    /** @type {(reason: string) => (Node | string)[]} */
    const value = (reason) => (point ? [" ", bold(roughText(point.threads[reason] ?? 0))] : []);
    find("#reasons").replaceChildren(...seen.map((name) => swatch(name, name, ...value(name))));
    const used = core && this.#scene.cores?.find(({ from }) => from === point?.from)?.threads[core];
    const use = core ? `cpu ${core} ${shareText(used || 0, 1)} busy, ` : "";
    const hint = "Drag to choose a range, and with Shift to compare";
    setText("#moment", point ? use + rangeText(point.range) : hint);
  }

  #draw() {
    const context = blankContext(this.#canvas);
    const drag = this.#drag;
    const { chosen, base, view } = this.#scene;
    if (!view) return;

    for (const lane of LANES) this.#drawLane(context, lane);
    this.#drawCores(context);
    this.#drawAxis(context);
    this.#drawRange(context, drag?.isBase ? this.#dragged(drag) : base, "base");
    this.#drawRange(context, drag && !drag.isBase ? this.#dragged(drag) : chosen, "accent");
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {typeof LANES[0]} lane
   */
  #drawLane(context, { name, unit, y, height, reasons }) {
    const sums = this.#points.map(({ threads }) =>
      reasons.reduce((sum, reason) => sum + (threads[reason] ?? 0), 0),
    );
    const peak = Math.max(0, ...sums);
    const colours = reasons.map(colour);

    context.fillStyle = colour("text");
    context.fillText(name, 0, y + 7);
    context.fillStyle = colour("faint");
    context.fillText(
      peak ? `peak ${Number(peak.toPrecision(2))} ${unit}` : "no samples",
      0,
      y + 21,
    );
    context.fillStyle = colour("panel");
    for (const { range } of this.#points) {
      const { left, width } = this.#pixels(range);
      context.fillRect(left, y, width, height);
    }
    for (const { range, threads } of peak ? this.#points : []) {
      const { left, width } = this.#pixels(range);
      let top = y + height;
      reasons.forEach((reason, i) => {
        const size = ((threads[reason] ?? 0) / peak) * (height - 2);
        context.fillStyle = colours[i];
        context.fillRect(left, (top -= size), width > 4 ? width - 1 : width, size);
      });
    }
    context.fillStyle = colour("line");
    context.fillRect(GUTTER, y + height, this.#canvas.clientWidth, 1);
  }

  /** @param {CanvasRenderingContext2D} context */
  #drawCores(context) {
    const height = this.#coreHeight;
    const [text, panel, running] = ["faint", "panel", "running"].map(colour);
    const columns = (this.#scene.cores ?? []).map((point) => ({
      ...this.#pixels(rangeOf(point)),
      used: point.threads,
    }));

    this.#cores.forEach((core, i) => {
      const y = LANES_BOTTOM + 4 + i * height;
      context.fillStyle = text;
      if (i % Math.ceil(CORE / height) === 0) context.fillText(`cpu ${core}`, 0, y + CORE / 2);
      for (const { left, width, used } of columns) {
        context.fillStyle = panel;
        context.fillRect(left, y, width, height - 1);
        context.fillStyle = running;
        context.globalAlpha = Math.min(used[core] ?? 0, 1);
        context.fillRect(left, y, width, height - 1);
        context.globalAlpha = 1;
      }
    });
  }

  /** @param {CanvasRenderingContext2D} context */
  #drawAxis(context) {
    const least = (MIN_TICK * this.#msPerPixel) / 1000;
    const seconds = TICK_SECONDS.find((tick) => tick >= least) ?? Math.ceil(least / DAY) * DAY;
    const step = seconds * 1000;

    context.fillStyle = colour("faint");
    context.fillText("UTC", 0, this.#bottom + 11);
    for (let at = Math.ceil(this.#view.from / step) * step; at < this.#view.to; at += step) {
      const { left } = this.#pixels({ from: at, to: at });
      const clock = clockText(at).slice(0, seconds < 60 ? 8 : 5);
      const label = at % (DAY * 1000) ? clock : dateTimeText(at).slice(0, 10);
      context.fillRect(left, this.#bottom, 1, 5);
      if (left + 4 + context.measureText(label).width < this.#canvas.clientWidth)
        context.fillText(label, left + 4, this.#bottom + 11);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Range | undefined} range
   * @param {string} name of its colour
   */
  #drawRange(context, range, name) {
    if (!range || range.to < this.#view.from) return;
    const { left, width } = this.#pixels(range);
    const right = Math.min(left + width, this.#canvas.clientWidth);
    context.fillStyle = context.strokeStyle = colour(name);
    context.globalAlpha = 0.1;
    context.fillRect(left, 0, width, this.#bottom);
    context.globalAlpha = 1;
    if (left <= right)
      context.strokeRect(left + 0.5, 0.5, Math.max(right - left - 1, 1), this.#bottom);
  }
}
