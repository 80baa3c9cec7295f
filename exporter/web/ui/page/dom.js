// The DOM, built from nodes. No string is ever parsed as markup, and the page's policy forbids it.

/**
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} selector
 * @param {new () => T} [type]
 * @returns {T}
 */
export function find(selector, type) {
  const found = document.querySelector(selector);
  if (!(found instanceof (type ?? HTMLElement))) throw new Error(`the page has no ${selector}`);
  return /** @type {T} */ (found);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @param {string} text */
export const bold = (text) => element("b", {}, text);

/** @param {string} text */
export const faint = (text) => element("span", { className: "faint" }, text);

/**
 * Text behind a square of one of the style sheet's colours.
 * @param {string} name
 * @param {(Node | string)[]} children
 */
export function swatch(name, ...children) {
  const square = element("span", { className: "swatch" });
  square.style.background = `var(--${name})`;
  return element("span", {}, square, ...children);
}

/**
 * Replaces the children, and keeps the keyboard on the link or button at the same place. It leaves
 * equal ones alone, so that a reply which changes nothing here cannot swallow a click.
 * @param {HTMLElement} parent
 * @param {(Node | string)[]} children
 */
export function refill(parent, children) {
  const made = element("div", {}, ...children);
  const old = parent.childNodes;
  if (
    old.length === children.length &&
    [...made.childNodes].every((node, i) => node.isEqualNode(old[i]))
  )
    return;
  const controls = () => /** @type {HTMLElement[]} */ ([...parent.querySelectorAll("a, button")]);
  const focused = controls().findIndex((control) => control === document.activeElement);
  parent.replaceChildren(...made.childNodes);
  controls()[focused]?.focus({ preventScroll: true });
}

/**
 * Refills a list of links that is one stop for Tab, and in which the arrow keys move.
 * @param {HTMLElement} list
 * @param {HTMLElement[]} children
 */
export function refillList(list, children) {
  const made = [...element("div", {}, ...children).querySelectorAll("a")];
  const entry = made.find((link) => link.ariaCurrent === "true") ?? made[0];
  for (const link of made) link.tabIndex = link === entry ? 0 : -1;
  refill(list, children);
  list.onkeydown = (event) => {
    const step = { ArrowUp: -1, ArrowLeft: -1, ArrowDown: 1, ArrowRight: 1 }[event.key];
    if (!step || event.altKey || event.metaKey) return;
    const links = [...list.querySelectorAll("a")];
    event.preventDefault();
    links[links.findIndex((link) => link === document.activeElement) + step]?.focus();
  };
}

/**
 * @param {string} selector
 * @param {string} text
 */
export const setText = (selector, text) => refill(find(selector), text ? [text] : []);

/**
 * @param {string} selector of a button
 * @param {unknown} pressed
 */
export function setPressed(selector, pressed) {
  find(selector).ariaPressed = String(Boolean(pressed));
}

/** @param {string} name */
export const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/**
 * Clears a canvas, and returns a context that draws in CSS pixels at the screen's resolution.
 * @param {HTMLCanvasElement} canvas
 */
export function blankContext(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  context.textBaseline = "middle";
  return context;
}

/**
 * @param {HTMLElement} box
 * @param {() => void} draw called when the box's size or the colour scheme changes
 */
export function keepDrawn(box, draw) {
  new ResizeObserver(draw).observe(box);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
}
