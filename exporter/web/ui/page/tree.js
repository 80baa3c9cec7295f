// Call trees, and the sums over them.

/** @typedef {import("./api.js").Func} Func */
/** @typedef {{value: number, base: number}} Amount */
/** @typedef {{func: Func, self: Amount, total: Amount}} FunctionRow */

const KEY_LENGTH = 4;
/** In a tree that is built on demand, a search looks under no frame with a smaller share. */
const MIN_MERGED_SHARE = 0.0005;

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

/**
 * A frame's part of a path. The daemon works out the same for zoom=.
 * @param {Func} func
 * @param {boolean} inFile whether it stands for the function in that file alone
 */
function key({ kind, name, mapping }, inFile) {
  const digits = hash(kind + name + (inFile ? mapping : "")).toString(36);
  return digits.padStart(KEY_LENGTH, "0").slice(-KEY_LENGTH);
}

export class Frame {
  value = 0;
  base = 0;
  /** The weight of all that is to its left in the graph. */
  left = 0;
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

  /**
   * Short enough for a URL, and the same in every profile that has this frame.
   * @param {boolean} inFiles
   * @returns {string}
   */
  path(inFiles) {
    return this.parent ? this.parent.path(inFiles) + key(this.func, inFiles) : "";
  }

  /**
   * @param {string} path
   * @returns {Frame} as far along the path as this tree goes
   */
  follow(path) {
    const sought = path.slice(0, KEY_LENGTH);
    /** @type {(inFile: boolean) => Frame | undefined} */
    const find = (inFile) => this.children.find((child) => key(child.func, inFile) === sought);
    const next = sought && (find(true) ?? find(false));
    return next ? next.follow(path.slice(KEY_LENGTH)) : this;
  }

  /**
   * Whether it is that frame, or under it.
   * @param {Frame} other
   */
  isWithin(other) {
    const isBeside = this.left < other.left || this.left >= other.left + weight(other);
    return this.depth >= other.depth && !isBeside;
  }

  /**
   * The frames of those functions, from here down, the widest first.
   * @param {Set<Func>} functions
   */
  matches(functions) {
    const least = this instanceof MergedFrame ? weight(this) * MIN_MERGED_SHARE : 0;
    const found = [];
    /** @type {Frame[]} */
    const unseen = functions.size ? [this] : [];
    for (let frame; (frame = unseen.pop());) {
      if (functions.has(frame.func)) found.push(frame);
      if (weight(frame) > least) for (const child of frame.children) unseen.push(child);
    }
    return found.sort((a, b) => weight(b) - weight(a) || a.left - b.left || a.depth - b.depth);
  }
}

/** @typedef {{frame: Frame, amount: Amount}} Part a frame of the profile, and how much of it counts */

/** @type {(part: Part) => Part[]} */
const toCaller = ({ frame: { parent }, amount }) =>
  parent?.parent ? [{ frame: parent, amount }] : [];
/** @type {(frame: Frame) => Part} */
const whole = (frame) => ({ frame, amount: frame });
/** @type {(part: Part) => Part[]} */
const toCallees = ({ frame }) => frame.children.map(whole);

/**
 * A frame that sums several of the profile's, and whose children are their callers or their callees.
 * Whole, a tree of callers can be hundreds of times the size of the profile, so children are found
 * when they are first asked for.
 */
class MergedFrame extends Frame {
  /** @type {Part[]} what its children are yet to be made from */
  #parts = [];
  #onward;

  /**
   * @param {Func} func
   * @param {(part: Part) => Part[]} onward
   * @param {Frame} [parent]
   */
  constructor(func, onward, parent) {
    super(func, parent);
    this.#onward = onward;
  }

  /** @param {Part} part */
  merge(part) {
    add(this, part.amount);
    this.#parts.push(part);
  }

  /** @param {Part[]} parts */
  branch(parts) {
    /** @type {Map<Func, MergedFrame>} */
    const children = new Map();
    for (const part of parts) {
      const { func } = part.frame;
      const child = children.get(func) ?? new MergedFrame(func, this.#onward, this);
      children.set(func, child);
      child.merge(part);
    }
    let left = this.left;
    for (const child of this.known.sort((a, b) => weight(b) - weight(a))) {
      child.left = left;
      left += weight(child);
    }
  }

  get children() {
    if (this.#parts.length) this.branch(this.#parts.splice(0).flatMap(this.#onward));
    return this.known;
  }
}

export class Tree {
  /** @type {Frame[]} depth first */
  #frames = [];
  /** @type {FunctionRow[] | undefined} */
  #functions;
  /** @type {Frame | undefined} */
  #inverted;
  /** @type {Map<string, Func[]> | undefined} */
  #byName;

  /** @param {import("./api.js").Graph} graph */
  constructor(graph) {
    /** @type {Frame[]} */
    const path = [];
    const lefts = [0];
    for (const [level, index, value, base] of graph.nodes) {
      const frame = new Frame(graph.functions[index], path[level - 1]);
      frame.value = value;
      frame.base = base;
      frame.left = lefts[level + 1] = lefts[level];
      lefts[level] += value + base;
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
   * What the stacks that have any of those functions add up to.
   * @param {Set<Func>} functions
   */
  sum(functions) {
    const amount = { value: 0, base: 0 };
    for (const frame of this.#outermost((func) => functions.has(func))) add(amount, frame);
    return amount;
  }

  /**
   * The functions of that name, one for each file.
   * @param {string} name
   */
  named(name) {
    if (!this.#byName) {
      this.#byName = new Map();
      for (const func of this.graph.functions.slice(1))
        this.#byName.set(func.name, [...(this.#byName.get(func.name) ?? []), func]);
    }
    return this.#byName.get(name) ?? [];
  }

  /** The innermost function of every stack, and under each its callers. */
  get inverted() {
    if (this.#inverted) return this.#inverted;
    const root = new MergedFrame(this.root.func, toCaller);
    const parts = this.#frames.map((frame) => ({ frame, amount: frame.self }));
    add(root, this.root);
    root.branch(parts.filter(({ frame, amount }) => frame.parent && weight(amount)));
    return (this.#inverted = root);
  }

  /**
   * Two trees from one function: to its callers, and to its callees.
   * @param {Func} func
   * @returns {{callers: Frame, callees: Frame}}
   */
  sandwich(func) {
    const callers = new MergedFrame(func, toCaller);
    const callees = new MergedFrame(func, toCallees);
    for (const frame of this.#outermost((other) => other === func)) {
      callers.merge(whole(frame));
      callees.merge(whole(frame));
    }
    return { callers, callees };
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
