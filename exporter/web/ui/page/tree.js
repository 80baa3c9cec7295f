// Call trees, and the sums over them.

/** @typedef {import("./api.js").Func} Func */
/** @typedef {{value: number, base: number}} Amount */
/** @typedef {{func: Func, self: Amount, total: Amount}} FunctionRow */

const KEY_LENGTH = 4;

/**
 * What a frame's width stands for. It counts the base, so that code which has gone still shows.
 * @param {Amount} amount
 */
export const weight = (amount) => amount.value + amount.base;

/**
 * @param {Amount} sum
 * @param {Amount} amount
 */
function add(sum, amount, sign = 1) {
  sum.value += sign * amount.value;
  sum.base += sign * amount.base;
}

/** @param {string} text */
export function hash(text) {
  let sum = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) sum = Math.imul(sum ^ text.charCodeAt(i), 0x01000193);
  return sum >>> 0;
}

export class Frame {
  value = 0;
  base = 0;
  /** @type {Frame[]} */
  known = [];

  /**
   * @param {Func} func
   * @param {Frame} [parent]
   */
  constructor(func, parent) {
    this.func = func;
    this.parent = parent;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    parent?.known.push(this);
  }

  get children() {
    return this.known;
  }

  /** What its children leave of it. */
  get self() {
    const self = { value: this.value, base: this.base };
    for (const child of this.children) add(self, child, -1);
    return self;
  }

  get key() {
    const digits = hash(this.func.kind + this.func.name).toString(36);
    return digits.padStart(KEY_LENGTH, "0").slice(-KEY_LENGTH);
  }

  /**
   * Short enough for a URL, and the same in every profile that has this frame.
   * @returns {string}
   */
  get path() {
    return this.parent ? this.parent.path + this.key : "";
  }

  /**
   * @param {string} path
   * @returns {Frame} as far along the path as this tree goes
   */
  follow(path) {
    const key = path.slice(0, KEY_LENGTH);
    const next = key && this.children.find((child) => child.key === key);
    return next ? next.follow(path.slice(KEY_LENGTH)) : this;
  }
}

/**
 * A frame whose children are its callers. Whole, such a tree can be hundreds of times the size of
 * the profile, so children are found when they are first asked for.
 */
class CallerFrame extends Frame {
  /** @type {{next: Frame | undefined, amount: Amount}[]} stacks, by where each goes on */
  #stacks = [];

  /**
   * @param {Frame | undefined} next
   * @param {Amount} amount
   */
  addStack(next, amount) {
    add(this, amount);
    this.#stacks.push({ next, amount });
  }

  get children() {
    if (!this.#stacks.length) return this.known;
    /** @type {Map<Func, CallerFrame>} */
    const callers = new Map();
    for (const { next, amount } of this.#stacks.splice(0)) {
      if (!next?.parent) continue;
      const caller = callers.get(next.func) ?? new CallerFrame(next.func, this);
      callers.set(next.func, caller);
      caller.addStack(next.parent, amount);
    }
    return this.known.sort((a, b) => weight(b) - weight(a));
  }
}

export class Tree {
  /** @type {Frame[]} depth first */
  #frames = [];
  /** @type {FunctionRow[] | undefined} */
  #functions;

  /** @param {import("./api.js").Graph} graph */
  constructor(graph) {
    /** @type {Frame[]} */
    const path = [];
    for (const [level, index, value, base] of graph.nodes) {
      const frame = new Frame(graph.functions[index], path[level - 1]);
      frame.value = value;
      frame.base = base;
      path[level] = frame;
      this.#frames.push(frame);
    }
    this.graph = graph;
    this.root = this.#frames[0];
  }

  /**
   * The frames that pass, and are under no other that does: so recursion counts once.
   * @param {(func: Func) => boolean} passes
   */
  #outermost(passes) {
    let inside = Infinity;
    return this.#frames.filter((frame) => {
      if (frame.depth > inside) return false;
      inside = frame.parent && passes(frame.func) ? frame.depth : Infinity;
      return inside < Infinity;
    });
  }

  /**
   * The functions whose names hold the text, in either case, and what their stacks add up to.
   * @param {string} text
   */
  search(text) {
    const sought = text.toLowerCase();
    const found = this.graph.functions.filter((func) => func.name.toLowerCase().includes(sought));
    const functions = new Set(found.filter((func) => func !== this.root.func));
    const amount = { value: 0, base: 0 };
    for (const frame of this.#outermost((func) => functions.has(func))) add(amount, frame);
    return { functions, amount };
  }

  /**
   * The callers of one function, or with no name those of every stack's innermost function.
   * @param {string} [name]
   * @returns {Frame}
   */
  callers(name) {
    const frames = name ? this.#outermost((func) => func.name === name) : this.#frames;
    const root = new CallerFrame((name && frames[0]?.func) || this.root.func);
    for (const frame of frames) {
      if (name) root.addStack(frame.parent, frame);
      else if (weight(frame.self)) root.addStack(frame, frame.self);
    }
    return root;
  }

  get functions() {
    if (this.#functions) return this.#functions;
    /** @type {Map<Func, FunctionRow & {outer?: Frame}>} */
    const rows = new Map();
    /** @type {Frame[]} */
    const path = [];
    for (const frame of this.#frames.slice(1)) {
      const { func } = frame;
      let row = rows.get(func);
      if (!row)
        rows.set(func, (row = { func, self: { value: 0, base: 0 }, total: { value: 0, base: 0 } }));
      path[frame.depth] = frame;
      add(row.self, frame.self);
      if (row.outer && row.outer.depth < frame.depth && path[row.outer.depth] === row.outer)
        continue;
      row.outer = frame;
      add(row.total, frame);
    }
    return (this.#functions = [...rows.values()]);
  }
}
