// The flame graph, with its root at the top. The canvas is only as tall as what can be seen.

import { blankContext, colour, element, find, keepDrawn } from "./dom.js";
import { hash, weight } from "./tree.js";

/** @typedef {import("./tree.js").Frame} Frame */
/** @typedef {{frame: Frame, x: number, width: number}} Box */
/**
 * @typedef {object} Scene
 * @property {Frame} zoomed
 * @property {boolean} compared
 * @property {Set<import("./api.js").Func>} [matches]
 */

// In pixels.
const ROW = 19;
const MIN_DRAWN = 1;
const RUN = 2;
const MIN_LABELLED = 30;

export const KINDS = ["native", "kernel", "interpreted"];

export class Flame {
  #box = find("#flame");
  #canvas = find("#flame canvas", HTMLCanvasElement);
  /** @type {Scene | undefined} */
  #scene;
  /** @type {Box[][]} by depth, from the left */
  #rows = [];
  /** @type {Frame | undefined} under the pointer, or where the keys have led */
  #cursor;
  #outline = element("div", { id: "cursor", hidden: true });

  /** @param {{zoom: (frame: Frame) => void, point: (frame: Frame) => void}} actions */
  constructor(actions) {
    this.actions = actions;
    find("#flame div").append(this.#outline);
    keepDrawn(this.#box, () => this.#layOut());
    this.#box.onscroll = () => this.#draw();
    this.#box.onkeydown = (event) => this.#onKey(event);
    this.#box.onfocus = () => this.#point(this.#cursor ?? this.#scene?.zoomed);
    this.#canvas.onpointermove = (event) => this.#point(this.#frameAt(event));
    this.#canvas.onpointerleave = () => this.#point(undefined);
    this.#canvas.onclick = (event) => {
      const frame = this.#frameAt(event);
      if (frame) actions.zoom(frame);
    };
  }

  /** @param {Scene} scene */
  show(scene) {
    const moved = scene.zoomed !== this.#scene?.zoomed;
    if (!moved && scene.matches === this.#scene?.matches) return;
    this.#scene = scene;
    this.#layOut();
    if (!moved) return this.#point(this.#cursor);
    this.#reveal(scene.zoomed);
    this.#point(document.activeElement === this.#box ? scene.zoomed : undefined);
  }

  #layOut() {
    const width = this.#box.clientWidth;
    if (!this.#scene || !width) return;
    const { zoomed } = this.#scene;
    const scale = width / weight(zoomed);
    /** @type {Box[][]} */
    const rows = (this.#rows = []);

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

    find("#flame div").style.height = `${rows.length * ROW}px`;
    this.#canvas.style.height = `${Math.min(rows.length * ROW, this.#box.clientHeight)}px`;
    this.#draw();
  }

  #draw() {
    if (!this.#scene) return;
    const context = blankContext(this.#canvas);
    const names = [...KINDS, "other", "match", "grew", "shrank", "ink"];
    const colours = Object.fromEntries(names.map((name) => [name, colour(name)]));
    const top = this.#box.scrollTop;
    const first = Math.max(Math.floor(top / ROW), 0);

    for (const row of this.#rows.slice(first, first + this.#box.clientHeight / ROW + 2))
      for (const box of row)
        drawBox(context, box, box.frame.depth * ROW - top, this.#scene, colours);
  }

  /** @param {MouseEvent} event */
  #frameAt({ offsetX, offsetY }) {
    const row = this.#rows[Math.floor((offsetY + this.#box.scrollTop) / ROW)];
    return row?.find(({ x, width }) => x <= offsetX && offsetX < x + width)?.frame;
  }

  /** @param {Frame | undefined} frame */
  #point(frame) {
    const box = frame && this.#rows[frame.depth]?.find((other) => other.frame === frame);
    this.#cursor = box?.frame;
    this.#outline.hidden = !box;
    if (box)
      Object.assign(this.#outline.style, {
        left: `${box.x}px`,
        top: `${box.frame.depth * ROW}px`,
        width: `${box.width - 1}px`,
        height: `${ROW - 1}px`,
      });
    if (this.#scene) this.actions.point(this.#cursor ?? this.#scene.zoomed);
  }

  /** @param {Frame} frame */
  #reveal(frame) {
    const y = frame.depth * ROW - this.#box.scrollTop;
    if (y < 0 || y + 2 * ROW > this.#box.clientHeight)
      this.#box.scrollTop += y - this.#box.clientHeight / 3;
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const frame = this.#cursor ?? this.#scene?.zoomed;
    if (!frame || event.altKey || event.metaKey) return;
    if (event.key === "Enter") return this.actions.zoom(frame);
    if (!event.key.startsWith("Arrow")) return;

    const row = this.#rows[frame.depth].map((box) => box.frame);
    const below = (this.#rows[frame.depth + 1] ?? []).filter((box) => box.frame.parent === frame);
    const next = {
      ArrowUp: frame.parent,
      ArrowDown: below.sort((a, b) => b.width - a.width)[0]?.frame,
      ArrowLeft: row[row.indexOf(frame) - 1],
      ArrowRight: row[row.indexOf(frame) + 1],
    }[event.key];
    event.preventDefault();
    this.#point(next ?? frame);
    this.#reveal(next ?? frame);
  }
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
  const matched = matches?.has(frame.func);
  const faded = !matched && (matches || frame.depth < zoomed.depth);
  /** @type {(name: string, alpha: number) => void} */
  const fill = (name, alpha) => {
    context.globalAlpha = faded ? 0.4 * alpha : alpha;
    context.fillStyle = colours[name];
    context.fillRect(left, y, width > 3 ? snapped - 1 : snapped, ROW - 1);
  };

  if (compared) {
    const growth = (frame.value - frame.base) / Math.max(frame.value, frame.base);
    fill("other", 1);
    fill(growth > 0 ? "grew" : "shrank", Math.abs(growth));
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
