// The pickers, the fields for filters and times, and the keys.

import { element, find, refill } from "./dom.js";
import { REASONS } from "./stalls.js";
import { PICKED, POD, TYPED, change, current, idleOf, otherFilters } from "./state.js";
import { dateTimeText, shareText } from "./text.js";

/** @typedef {import("./state.js").Parameters} Parameters */
/** @typedef {import("./api.js").LabelSet} LabelSet */

const MAX_OPTIONS = 500;
const PRESETS = ["1m", "5m", "15m", "1h", "6h", "1d", "7d"];
const IDLE = [
  ["", "hidden"],
  ["include", "shown"],
  ["only", "only"],
];
const GROUPS = ["cgroup", "comm", "thread", "tid", "reason", "detail"];
const BLAME_GROUPS = ["cause_cgroup", "cause_pod", "cause_comm"];
const INSTANTS = ["from", "to", "base_from", "base_to"];

/**
 * A path and those above it, but for the root.
 * @param {string} path
 */
const lineage = (path) =>
  path.startsWith("/") && path !== "/"
    ? path
        .split("/")
        .map((_, i, parts) => parts.slice(0, i + 1).join("/"))
        .slice(1)
    : [];

/**
 * @param {LabelSet} set
 * @param {string} name
 */
const valuesOf = (set, name) => (name === "cgroup" ? lineage(set.cgroup) : [set[name]]);

/**
 * A picker's values and their texts, the largest first, among what the other pickers let through.
 * @param {string} name
 * @param {LabelSet[]} sets
 * @param {Parameters} state
 */
function choices(name, sets, state) {
  const others = PICKED.filter((other) => other !== name && state[other] && state[other] !== "/");
  /** @type {Map<string, number>} */
  const sums = new Map();
  let whole = 0;
  for (const set of sets) {
    if (!others.every((other) => valuesOf(set, other).includes(state[other] ?? ""))) continue;
    whole += set.value;
    for (const value of valuesOf(set, name))
      if (value) sums.set(value, (sums.get(value) ?? 0) + set.value);
  }
  const largest = [...sums].sort((a, b) => b[1] - a[1]).slice(0, MAX_OPTIONS);
  return largest.map(([value, sum]) => [value, `${value} · ${shareText(sum, whole)}`]);
}

/**
 * @param {string} name
 * @param {string[][]} options values and texts
 */
function fillPicker(name, options, chosen = "") {
  const picker = find(`#${name}`, HTMLSelectElement);
  if (!options.some(([value]) => value === chosen)) options.push([chosen, chosen]);
  picker.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  picker.value = chosen;
  picker.disabled = options.length === 1;
}

/**
 * @param {string} name
 * @param {string} text
 */
function fillField(name, text) {
  const field = find(`#${name}`, HTMLInputElement);
  // Another reply must not undo what is being typed.
  if (field !== document.activeElement || text !== field.defaultValue)
    field.value = field.defaultValue = text;
}

/**
 * Unsets what is left over from another type, and would let no sample through or name no group.
 * @param {string} type
 * @returns {Parameters}
 */
function staleUnder(type) {
  const state = current();
  const keepsReason = ["offcpu", "blame"].includes(type) && state.type !== "faults";
  return {
    ...(!keepsReason && { reason: "" }),
    ...(BLAME_GROUPS.includes(state.group_by ?? "") && { group_by: "" }),
  };
}

export class Controls {
  /**
   * @param {object} actions
   * @param {(changes: Parameters) => void} actions.filter
   * @param {(changes: Parameters) => void} actions.retime changes one end of a range
   * @param {(length: string) => void} actions.showLast
   */
  constructor({ filter, retime, showLast }) {
    this.filter = filter;
    for (const name of ["type", ...PICKED, "idle", "group_by"]) {
      const picker = find(`#${name}`, HTMLSelectElement);
      picker.onchange = () =>
        filter({ [name]: picker.value, ...(name === "type" && staleUnder(picker.value)) });
    }
    for (const name of TYPED) {
      const field = find(`#${name}`, HTMLInputElement);
      field.onchange = () => filter({ [name]: field.value.trim() });
    }
    for (const name of INSTANTS) {
      const field = find(`#${name}`, HTMLInputElement);
      field.onchange = () =>
        retime({ [name]: field.value.trim().replace(/^(\d{4}-\S+) ([\d:.]+)$/, "$1T$2Z") });
    }
    find("#presets").append(
      ...PRESETS.map((value) =>
        element("button", { value, onclick: () => showLast(value) }, value),
      ),
    );
    find("#show-help").onclick = () => find("#help", HTMLDialogElement).showModal();
    addEventListener("keydown", onKey);
  }

  /**
   * @param {Parameters} state with an id spelt out
   * @param {string[]} types
   * @param {LabelSet[]} sets
   */
  showPickers(state, types, sets) {
    const named = POD.filter((name) => state[name] || sets.some((set) => set[name]));
    const keys = [...named, ...GROUPS, ...(state.type === "blame" ? BLAME_GROUPS : [])];
    const groups = keys.map((name) => [name, name]);
    fillPicker(
      "type",
      types.map((type) => [type, type]),
      state.type ?? "cpu",
    );
    for (const name of PICKED)
      fillPicker(name, [["", "all"], ...choices(name, sets, state)], state[name]);
    for (const name of POD) find(`label:has(> #${name})`).hidden = !named.includes(name);
    fillPicker("idle", [...IDLE], idleOf(state) === "exclude" ? "" : state.idle);
    find("#idle-note").hidden = idleOf(state) !== "exclude";
    for (const name of TYPED) fillField(name, state[name] ?? "");
    fillPicker("group_by", [["", "none"], ...groups], state.group_by);
    for (const option of find("#reason", HTMLSelectElement).options)
      if (Object.hasOwn(REASONS, option.value)) option.title = `Waiting ${REASONS[option.value]}`;

    const chips = otherFilters(state)
      .filter((name) => state[name])
      .map((name) =>
        element(
          "button",
          { title: "Drop this filter", onclick: () => this.filter({ [name]: undefined }) },
          `${name} ${state[name]} ×`,
        ),
      );
    refill(find("#filters"), chips);
  }

  /**
   * @param {Parameters} state
   * @param {Parameters} covered the times that the profile has, if there is one
   */
  showTimes(state, covered) {
    for (const name of INSTANTS) {
      const time = covered[name];
      fillField(name, time ? dateTimeText(Date.parse(time)) : (state[name] ?? ""));
    }
    const from = state.id || state.at || state.seconds || state.to ? "" : (state.from ?? "now-1m");
    for (const button of find("#presets").querySelectorAll("button"))
      button.ariaPressed = String(from === `now-${button.value}`);
    find("#base").hidden = !state.base_from;
    find("#compare").ariaPressed = String(Boolean(state.base_from));
  }
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]"))
    return;
  if (event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement) {
    if (event.target.id === "search" && event.key === "Enter") find("#flame").focus();
    return;
  }
  const action = {
    "/": () => find("#search").focus(),
    "?": () => find("#show-help").click(),
    e: () =>
      find("#findings")
        .querySelector(/** @type {"a"} */ ("a[href]"))
        ?.focus(),
    f: () => find("#flame").focus(),
    l: () =>
      find("#lanes")
        .querySelector(/** @type {"a"} */ ("[aria-current=true]"))
        ?.focus(),
    t: () => find("#timeline").focus(),
    c: () => find("#compare").click(),
    v: () => find(current().view === "callers" ? "#callees" : "#callers").click(),
    Escape: () => change(current().zoom ? { zoom: undefined } : { search: undefined }),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}
