// A flame graph. The canvas is only as tall as what can be seen.

import { blankContext, colour, element, keepDrawn } from "./dom.js";
import { hash, weight } from "./tree.js";

/** @typedef {import("./tree.js").Frame} Frame */
/** @typedef {{frame: Frame, x: number, width: number}} Box */
/**
 * @typedef {object} Scene
 * @property {Frame} zoomed
 * @property {boolean} compared
 * @property {{functions: Set<import("./api.js").Func>, frames: Frame[]}} [matches]
 */

// In pixels.
const ROW = 19;
const MIN_DRAWN = 1;
const RUN = 2;
const MIN_LABELLED = 30;
const UNDERLINE = 4;

export const KINDS = ["native", "kernel", "interpreted"];

export class Flame {
  #box;
  #upward;
  #canvas = element("canvas", {});
  #outline = element("div", { className: "cursor", hidden: true });
  #sheet = element("div", {}, this.#canvas, this.#outline);
  /** @type {Scene | undefined} */
  #scene;
  /** @type {Box[][]} by depth, from the left */
  #rows = [];
  /** @type {Box[][]} likewise: the matches that are too thin to be among those */
  #thinMatches = [];
  /** @type {Frame | undefined} under the pointer, or where the keys have led */
  #cursor;

  /**
   * @param {HTMLElement} box
   * @param {{zoom: (frame: Frame) => void, point: (frame: Frame) => void}} actions
   * @param {boolean} upward whether its root is at the bottom
   */
  constructor(box, actions, upward = false) {
    this.#box = box;
    this.#upward = upward;
    this.actions = actions;
    box.append(this.#sheet);
    keepDrawn(box, () => this.#layOut());
    box.onscroll = () => this.#draw();
    box.onkeydown = (event) => this.#onKey(event);
    box.onfocus = () => this.#point(this.#cursor ?? this.#scene?.zoomed);
    this.#canvas.onpointermove = (event) => this.#point(this.#frameAt(event));
    this.#canvas.onpointerleave = () => this.#point(undefined);
    this.#canvas.onclick = (event) => {
      const frame = this.#frameAt(event);
      if (frame) actions.zoom(frame);
    };
  }

  /** @param {Scene} scene */
  show(scene) {
    const before = this.#scene;
    if (scene.zoomed === before?.zoomed && scene.matches === before.matches) return;
    this.#scene = scene;
    this.#layOut();
    if (scene.zoomed === before?.zoomed) return this.#point(this.#cursor);
    // A live view gets the same frame again in each new profile, and stays where it is scrolled to.
    if (this.#upward || scene.zoomed.path(true) !== before?.zoomed.path(true))
      this.#reveal(scene.zoomed);
    this.#point(document.activeElement === this.#box ? scene.zoomed : undefined);
  }

  /** @param {Frame} frame */
  goTo(frame) {
    this.#point(frame);
    this.#reveal(frame);
    this.#outline.scrollIntoView({ block: "nearest" });
  }

  /** @param {number} depth */
  #top(depth) {
    return ROW * (this.#upward ? this.#rows.length - 1 - depth : depth);
  }

  #layOut() {
    const width = this.#box.clientWidth;
    if (!this.#scene || !width) return;
    const { zoomed, matches } = this.#scene;
    this.#rows = placeFrames(zoomed, width);
    this.#thinMatches = placeThin(matches?.frames ?? [], zoomed, width);
    while (this.#rows.length < this.#thinMatches.length) this.#rows.push([]);

    const height = this.#rows.length * ROW;
    this.#sheet.style.height = `${height}px`;
    this.#canvas.style.height = `${Math.min(height, this.#box.clientHeight)}px`;
    this.#draw();
  }

  #draw() {
    const scene = this.#scene;
    if (!scene) return;
    const context = blankContext(this.#canvas);
    const names = [...KINDS, "other", "match", "marked", "grew", "shrank", "ink"];
    const colours = Object.fromEntries(names.map((name) => [name, colour(name)]));
    const { scrollTop, clientHeight } = this.#box;

    this.#rows.forEach((row, depth) => {
      const y = this.#top(depth) - scrollTop;
      if (y < -ROW || y > clientHeight) return;
      for (const box of row) drawBox(context, box, y, scene, colours);
      context.globalAlpha = 1;
      context.fillStyle = colours.marked;
      for (const { x, width } of this.#thinMatches[depth] ?? [])
        context.fillRect(x, y, width, ROW - 1);
    });
  }

  /** @param {number} depth */
  #boxesAt(depth) {
    return [...(this.#thinMatches[depth] ?? []), ...(this.#rows[depth] ?? [])];
  }

  /** @param {MouseEvent} event */
  #frameAt({ offsetX, offsetY }) {
    const row = Math.floor((offsetY + this.#box.scrollTop) / ROW);
    const boxes = this.#boxesAt(this.#top(row) / ROW);
    return boxes.find(({ x, width }) => x <= offsetX && offsetX < x + width)?.frame;
  }

  /** @param {Frame | undefined} frame */
  #point(frame) {
    const box = frame && this.#boxesAt(frame.depth).find((other) => other.frame === frame);
    this.#cursor = box?.frame;
    this.#outline.hidden = !box;
    if (box)
      Object.assign(this.#outline.style, {
        left: `${box.x}px`,
        top: `${this.#top(box.frame.depth)}px`,
        width: `${box.width - 1}px`,
        height: `${ROW - 1}px`,
      });
    if (this.#scene) this.actions.point(this.#cursor ?? this.#scene.zoomed);
  }

  /** @param {Frame} frame */
  #reveal(frame) {
    const { clientHeight } = this.#box;
    const y = this.#top(frame.depth) - this.#box.scrollTop;
    if (y < 0 || y + 2 * ROW > clientHeight)
      this.#box.scrollTop += y - (clientHeight * (this.#upward ? 2 : 1)) / 3;
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const frame = this.#cursor ?? this.#scene?.zoomed;
    if (!frame || event.altKey || event.metaKey) return;
    if (event.key === "Enter") return this.actions.zoom(frame);
    if (!event.key.startsWith("Arrow")) return;

    const row = this.#rows[frame.depth].map((box) => box.frame);
    const children = (this.#rows[frame.depth + 1] ?? []).filter(
      (box) => box.frame.parent === frame,
    );
    const widest = children.sort((a, b) => b.width - a.width)[0]?.frame;
    const next = {
      ArrowUp: this.#upward ? widest : frame.parent,
      ArrowDown: this.#upward ? frame.parent : widest,
      ArrowLeft: row[row.indexOf(frame) - 1],
      ArrowRight: row[row.indexOf(frame) + 1],
    }[event.key];
    event.preventDefault();
    this.goTo(next ?? frame);
  }
}

/**
 * @param {Frame} zoomed
 * @param {number} width
 */
function placeFrames(zoomed, width) {
  const scale = width / weight(zoomed);
  /** @type {Box[][]} */
  const rows = [];

  for (let frame = zoomed.parent; frame; frame = frame.parent)
    rows[frame.depth] = [{ frame, x: 0, width }];
  /** @type {(frame: Frame, x: number) => void} */
  const place = (frame, x) => {
    (rows[frame.depth] ??= []).push({ frame, x, width: weight(frame) * scale });
    // Of a run of frames too thin to see, one stands for each few pixels, so that it is no hole.
    let drawnTo = x;
    for (const child of frame.children) {
      const end = x + weight(child) * scale;
      if (end - x >= MIN_DRAWN) {
        place(child, x);
        drawnTo = end;
      } else if (end - drawnTo >= RUN) {
        (rows[child.depth] ??= []).push({ frame: child, x: drawnTo, width: end - drawnTo });
        drawnTo = end;
      }
      x = end;
    }
  };
  place(zoomed, 0);
  return rows;
}

/**
 * Gives the frames that are too thin to see a box that can be seen, at most one to a place.
 * @param {Frame[]} frames
 * @param {Frame} zoomed
 * @param {number} width
 */
function placeThin(frames, zoomed, width) {
  const scale = width / weight(zoomed);
  const taken = new Set();
  /** @type {Box[][]} */
  const rows = [];

  for (const frame of frames) {
    if (weight(frame) * scale >= RUN || !frame.isWithin(zoomed)) continue;
    const x = Math.min(RUN * Math.floor(((frame.left - zoomed.left) * scale) / RUN), width - RUN);
    if (taken.has(frame.depth * width + x)) continue;
    taken.add(frame.depth * width + x);
    (rows[frame.depth] ??= []).push({ frame, x, width: RUN });
  }
  return rows;
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Box} box
 * @param {number} y
 * @param {Scene} scene
 * @param {Record<string, string>} colours
 */
function drawBox(context, { frame, x, width }, y, { zoomed, compared, matches }, colours) {
  // Whole pixels are sharper, and quicker to fill.
  const left = Math.round(x);
  const snapped = Math.round(x + width) - left;
  const matched = matches?.functions.has(frame.func);
  const faded = !matched && (matches || frame.depth < zoomed.depth);
  /** @type {(name: string, alpha: number, height?: number) => void} */
  const fill = (name, alpha, height = ROW - 1) => {
    context.globalAlpha = faded ? 0.4 * alpha : alpha;
    context.fillStyle = colours[name];
    context.fillRect(left, y + ROW - 1 - height, width > 3 ? snapped - 1 : snapped, height);
  };

  if (compared) {
    const growth = (frame.value - frame.base) / Math.max(frame.value, frame.base);
    fill("other", 1);
    fill(growth > 0 ? "grew" : "shrank", Math.abs(growth));
    if (matched) fill("marked", 1, UNDERLINE);
  } else if (matched) {
    fill("match", 1);
  } else {
    fill(frame.func.kind, 1 - (hash(frame.func.name) % 8) / 25);
  }
  if (width < MIN_LABELLED) return;
  context.globalAlpha = faded ? 0.65 : 1;
  context.fillStyle = colours.ink;
  context.fillText(fit(context, frame.func.name, width - 8), left + 4, y + ROW / 2);
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {string} name
 * @param {number} width
 */
function fit(context, name, width) {
  let text = name;
  for (let length = name.length; length > 0; text = `${name.slice(0, length)}…`) {
    const needed = context.measureText(text).width;
    if (needed <= width) return text;
    length = Math.min(length - 1, Math.floor((length * width) / needed));
  }
  return "";
}
