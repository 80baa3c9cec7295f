// The pickers, and the fields for filters and times.

import { filter, retype, showLast } from "./actions.js";
import { element, find, refill, setPressed, setText } from "./dom.js";
import { REASONS } from "./stalls.js";
import { PICKED, POD, RANGES, TYPED, current, idleOf, otherFilters } from "./state.js";
import { cgroupText, dateTimeText, shareText } from "./text.js";
import { readTyped } from "./times.js";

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
/** @type {Record<string, string>} */
const GROUP_NAMES = {
  comm: "process",
  tid: "thread id",
  cause_cgroup: "cause's cgroup",
  cause_pod: "cause's pod",
  cause_comm: "cause's process",
};
/** @type {Record<string, string>} */
const TYPE_NOTES = {
  cpu: "running",
  offcpu: "waiting",
  lock: "waiting for locks",
  wall: "running and waiting",
  blame: "making others wait",
};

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
  return largest.map(([value, sum]) => [value, `${cgroupText(value)} · ${shareText(sum, whole)}`]);
}

/** @type {(name: string, value: string) => string} */
const hint = (name, value) =>
  name === "reason" && Object.hasOwn(REASONS, value) ? `Waiting ${REASONS[value]}` : value;

/**
 * @param {string} name
 * @param {string[][]} options values and texts
 */
function fillPicker(name, options, chosen = "") {
  const picker = find(`#${name}`, HTMLSelectElement);
  if (!options.some(([value]) => value === chosen)) options.push([chosen, chosen]);
  refill(
    picker,
    options.map(([value, text]) => element("option", { value, title: hint(name, value) }, text)),
  );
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
  if (field === document.activeElement && text === field.defaultValue) return;
  field.value = field.defaultValue = text;
  field.ariaInvalid = null;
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
    ...([...BLAME_GROUPS, "age"].includes(state.group_by ?? "") && { group_by: "" }),
  };
}

/** @param {HTMLInputElement} field one of RANGES */
function onTimeTyped(field) {
  const time = readTyped(field.value, field.defaultValue);
  const examples = "2026-01-31 10:37, 10:37:00 or now-15m";
  field.ariaInvalid = String(!time);
  setText("#bad-time", time ? "" : `"${field.value}" is no time. Write one like ${examples}.`);
  if (time) retype(field.id, time);
}

export function connectControls() {
  for (const name of ["type", ...PICKED, "idle", "group_by"]) {
    const picker = find(`#${name}`, HTMLSelectElement);
    picker.onchange = () =>
      filter({ [name]: picker.value, ...(name === "type" && staleUnder(picker.value)) });
  }
  for (const name of TYPED) {
    const field = find(`#${name}`, HTMLInputElement);
    field.onchange = () => filter({ [name]: field.value.trim() });
  }
  for (const name of RANGES) {
    const field = find(`#${name}`, HTMLInputElement);
    field.onchange = () => onTimeTyped(field);
  }
  find("#presets").append(
    ...PRESETS.map((value) => element("button", { value, onclick: () => showLast(value) }, value)),
  );
  const toggle = find("#show-pickers");
  toggle.onclick = () => (toggle.ariaExpanded = String(toggle.ariaExpanded !== "true"));
}

/** @param {import("./api.js").Status["types"][0]} type */
function typeOption({ name, on_request: onRequest }) {
  const note = onRequest ? "records now" : Object.hasOwn(TYPE_NOTES, name) && TYPE_NOTES[name];
  return [name, note ? `${name} · ${note}` : name];
}

/** @param {Parameters} state */
function showChips(state) {
  const chips = otherFilters(state)
    .filter((name) => state[name])
    .map((name) =>
      element(
        "button",
        { title: "Drop this filter", onclick: () => filter({ [name]: undefined }) },
        `${name} ${state[name]} ×`,
      ),
    );
  const count = chips.length + [...PICKED, ...TYPED].filter((name) => state[name]).length;
  refill(find("#filters"), chips);
  setText(
    "#show-pickers",
    `${state.type ?? "cpu"} · ${count || "no"} filter${count === 1 ? "" : "s"}`,
  );
}

/**
 * @param {Parameters} state with an id spelt out
 * @param {import("./api.js").Status["types"]} types
 * @param {LabelSet[]} sets
 */
export function showPickers(state, types, sets) {
  const named = POD.filter((name) => state[name] || sets.some((set) => set[name]));
  const keys = [...named, ...GROUPS, ...(state.type === "blame" ? BLAME_GROUPS : [])];
  if (state.type === "inuse") keys.push("age");
  const groups = keys.map((name) => [name, GROUP_NAMES[name] ?? name]);
  fillPicker("type", types.map(typeOption), state.type ?? "cpu");
  for (const name of PICKED)
    fillPicker(name, [["", "all"], ...choices(name, sets, state)], state[name]);
  for (const name of POD) find(`label:has(> #${name})`).hidden = !named.includes(name);
  fillPicker("idle", [...IDLE], idleOf(state) === "exclude" ? "" : state.idle);
  find("#idle-note").hidden = idleOf(state) !== "exclude";
  for (const name of TYPED) fillField(name, state[name] ?? "");
  fillPicker("group_by", [["", "none"], ...groups], state.group_by);
  showChips(state);
}

/** @param {Parameters} state with its times as those that the profile covers, if there is one */
export function showTimes(state) {
  for (const name of RANGES) {
    const time = readTyped(state[name] ?? "", "");
    const isDate = time && !time.startsWith("now");
    fillField(name, isDate ? dateTimeText(Date.parse(time)) : (state[name] ?? ""));
  }
  if (!document.querySelector(".instant[aria-invalid=true]")) setText("#bad-time", "");
  find("#base").hidden = !state.base_from;
  setPressed("#compare", state.base_from);
}
