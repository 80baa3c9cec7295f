// Numbers and times as people read them. Times are in UTC, like the daemon's own messages.

/** @param {number} number */
export const countText = (number) => Math.round(number).toLocaleString("en-US");

/** @param {number} number */
export const roughText = (number) =>
  number >= 1000 ? countText(number) : String(Number(number.toPrecision(3)));

/** @param {number} seconds */
export function durationText(seconds) {
  if (seconds >= 2 * 86400) return `${roughText(seconds / 86400)} d`;
  if (seconds >= 2 * 3600) return `${roughText(seconds / 3600)} h`;
  if (seconds >= 300) return `${roughText(seconds / 60)} min`;
  if (seconds >= 0.9995 || seconds === 0) return `${roughText(seconds)} s`;
  return seconds >= 0.0009995 ? `${roughText(seconds * 1e3)} ms` : `${roughText(seconds * 1e6)} µs`;
}

/** @param {number} bytes */
function sizeText(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${roughText(bytes / 1024 ** power)} ${units[power]}`;
}

/**
 * @param {number} amount
 * @param {string} unit
 */
export function amountText(amount, unit) {
  if (unit === "nanoseconds") return durationText(amount / 1e9);
  return unit === "bytes" ? sizeText(amount) : countText(amount);
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function shareText(part, whole) {
  const percent = whole ? (100 * part) / whole : 0;
  return percent > 0 && percent < 0.05 ? "<0.1%" : `${percent.toFixed(1)}%`;
}

/**
 * @param {number} change
 * @param {string} unit
 */
export const changeText = (change, unit) =>
  (change > 0 ? "+" : change < 0 ? "−" : "") + amountText(Math.abs(change), unit);

/**
 * The change comes first, since a share also falls when something else grows.
 * @param {import("./tree.js").Amount} part
 * @param {import("./tree.js").Amount} whole
 * @param {string} unit
 */
export const comparisonText = ({ value, base }, whole, unit) =>
  `${changeText(value - base, unit)}: ${amountText(value, unit)}, ${shareText(value, whole.value)}` +
  `, against ${amountText(base, unit)}, ${shareText(base, whole.base)} in the base`;

/** @param {number} ms since the epoch */
export const instantText = (ms) => new Date(ms).toISOString().replace(".000", "");

/** @param {number} ms */
export const dateTimeText = (ms) => instantText(ms).slice(0, 19).replace("T", " ");

/** @param {number} ms */
export const clockText = (ms) => instantText(ms).slice(11, 19);

/** @param {import("./state.js").Range} range */
export function rangeText({ from, to }) {
  const sameDay = instantText(from).slice(0, 10) === instantText(to).slice(0, 10);
  return `${dateTimeText(from)} to ${(sameDay ? clockText : dateTimeText)(to)} UTC`;
}

/** @param {string} path */
export const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

/**
 * The ids of containers are cut to the length that Docker prints.
 * @param {string} cgroup
 */
export const cgroupText = (cgroup) => cgroup.replace(/([\da-f]{12})[\da-f]{20,}/g, "$1…");

/**
 * Its pod and container where it has any, and otherwise its cgroup.
 * @param {import("./api.js").Place} place
 */
export const placeText = ({ namespace, pod, container, cgroup }) =>
  [namespace, pod, container].filter(Boolean).join("/") || cgroupText(cgroup ?? "");

/** @param {string} text a message of the daemon's */
export const sentenceOf = (text) => (/[.?]$/.test(text) ? text : `${text}.`);
