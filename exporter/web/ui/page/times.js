// Reads times: those of an address, as the daemon does, and those that people type.

import { instantText } from "./text.js";

/** @type {Record<string, number>} */
const UNIT_MS = { ms: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5, w: 7 * 864e5, y: 365 * 864e5 };
/** A Unix time from here up is in milliseconds. */
const FIRST_MILLISECONDS = 1e11;
/** The daemon's times end in the year 2262. */
const LAST_MS = 9.2e12;

const DATE = /^(\d{4}-\d\d-\d\d)(?:[T ]+|$)/i;
const CLOCK =
  /^(?:(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?)? *(?:Z|UTC|GMT)? *(?:([+ -])(\d\d):?(\d\d)?)?$/i;

/**
 * @param {string} text such as 1h30m
 * @returns {number} NaN if it is no duration
 */
export function durationMs(text) {
  if (!/^(\d+(ms|[smhdwy]))+$/.test(text)) return NaN;
  const parts = [...text.matchAll(/(\d+)(ms|\w)/g)];
  return parts.reduce((sum, [, count, unit]) => sum + Number(count) * UNIT_MS[unit], 0);
}

/**
 * A date, a time of day, or both. It is in UTC unless it has an offset.
 * @param {string} text
 * @param {string} day for a text with no date
 */
function calendarMs(text, day) {
  const [prefix = "", date = day] = DATE.exec(text) ?? [];
  const clock = CLOCK.exec(text.slice(prefix.length));
  if (!clock || !(prefix || clock[1])) return NaN;
  const [, hours = 0, minutes = 0, seconds = 0, sign, zoneHours = 0, zoneMinutes = 0] = clock;
  const midnight = Date.parse(`${date}T00:00:00Z`);
  const isDate = !isNaN(midnight) && instantText(midnight).startsWith(date);
  if (!isDate || +hours > 23 || +minutes > 59 || +seconds >= 60) return NaN;
  const offset = (sign === "-" ? -1 : 1) * (60 * +zoneHours + +zoneMinutes);
  return midnight + 6e4 * (60 * +hours + +minutes - offset) + Math.round(1000 * +seconds);
}

/** @param {string | undefined} text */
export const isRelative = (text) => Boolean(text?.trim().startsWith("now"));

/**
 * @param {string | undefined} given
 * @param {number} now on the daemon's clock
 * @param {string} day for a time of day with no date
 * @returns {number} milliseconds since the epoch, or NaN
 */
export function readInstant(given, now, day = "") {
  const text = given?.trim() ?? "";
  if (text === "now") return now;
  if (text.startsWith("now-")) return Math.max(now - durationMs(text.slice("now-".length)), 0);
  const unix = /^\d+(\.\d*)?$/.test(text) ? Number(text) : NaN;
  const ms = isNaN(unix) ? calendarMs(text, day) : unix < FIRST_MILLISECONDS ? 1000 * unix : unix;
  return ms < LAST_MS ? ms : NaN;
}

/**
 * @param {string} text
 * @param {string} before what the field held, whose date a time of day gets
 * @returns {string} as a parameter, or empty if it is no time
 */
export function readTyped(text, before) {
  const day = (DATE.test(before) ? before : instantText(Date.now())).slice(0, 10);
  const ms = readInstant(text, Date.now(), day);
  if (isNaN(ms)) return "";
  return isRelative(text) ? text.trim() : instantText(ms);
}
