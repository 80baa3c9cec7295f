// The keys that work anywhere on the page.

import { find } from "./dom.js";
import { UNPICKED } from "./picked.js";
import { ZOOM, change, current, unset } from "./state.js";

/** @param {string} selector */
const focus = (selector) =>
  /** @type {HTMLElement | null} */ (document.querySelector(selector))?.focus();

function undo() {
  const state = current();
  if (ZOOM.some((name) => state[name])) change(unset(ZOOM));
  else if (state.search) change({ search: undefined });
  else if (state.callee) change(UNPICKED);
}

/** @param {import("./profile.js").ProfilePane} pane */
export function connectKeys(pane) {
  /** @type {Record<string, () => void>} */
  const actions = {
    "/": () => focus("#search"),
    "?": () => find("#show-help").click(),
    t: () => focus("#timeline"),
    m: () => focus('#marks [tabindex="0"]'),
    e: () => focus("#findings a[href]"),
    w: () => focus('#stalls [tabindex="0"]'),
    l: () => focus("#lanes [aria-current=true]"),
    f: () => focus("#flame:not([hidden]), #wait:not([hidden])"),
    g: () => focus("#functions tbody a"),
    n: () => find("#next-match").click(),
    N: () => find("#previous-match").click(),
    s: () => pane.pickPointed(),
    o: () => pane.focusPointed(),
    c: () => find("#compare").click(),
    v: () => find(current().view === "callers" ? "#top-down" : "#inverted").click(),
    Escape: undo,
  };

  find("#show-help").onclick = () => find("#help", HTMLDialogElement).showModal();
  addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]"))
      return;
    if (target === find("#search") && key === "Enter") {
      focus("#flame");
      actions[event.shiftKey ? "N" : "n"]();
    }
    const isTyping = target instanceof HTMLInputElement || target instanceof HTMLSelectElement;
    // The other keys work again once the focus has left a field.
    if (isTyping && key === "Escape") target.blur();
    if (isTyping || !Object.hasOwn(actions, key)) return;
    event.preventDefault();
    actions[key]();
  });
}
