// The daemon's replies, which docs/api.md describes.

import { Source } from "./source.js";

/** @typedef {{name: string, kind: string, mapping: string}} Func */
/** @typedef {Func & {file: string, line: number}} Line */
/**
 * @typedef {{from: string, to: string, seconds: number, gaps: number, samples: number,
 *   broken: number, lost: number, omitted: number}} Coverage
 */
/**
 * @typedef {Coverage & {type: string, unit: string, base?: Coverage, stack?: Line[],
 *   busy?: boolean, stall?: Stall, stand_in?: number, recording?: string,
 *   filters?: Record<string, string>, functions: Func[], nodes: number[][], pruned: boolean}} Graph
 */
/** @typedef {Record<string, string> & {value: number}} LabelSet */
/** @typedef {{from: string, to: string, threads: Record<string, number>}} Point */
/**
 * @typedef {{from: string, to: string, oldest: string, now: string, types: string[],
 *   points: Point[]}} Timeline
 */
/** @typedef {{cgroup?: string, namespace?: string, pod?: string, container?: string}} Place */
/** @typedef {Place & {cgroup: string, comm: string, pid: number, thread: string}} Task */
/**
 * @typedef {Task & {id: string, seconds: number, end: string, reason: string, tid?: number,
 *   cpu?: number, detail?: string, function?: string, count?: number,
 *   device?: string, peer?: string, ongoing?: boolean, deadlock?: boolean, cause?: Cause[]}} Stall
 */
/**
 * @typedef {Partial<Task> & {relation: string, end: string, seconds?: number, tid?: number,
 *   reason?: string, detail?: string, function?: string, device?: string, peer?: string,
 *   bytes?: number, samples?: number, id?: string}} Cause
 */

/** @typedef {{from: string, to: string}} Span */
/**
 * @typedef {{host: string, now: string, running: boolean, kept: Span[],
 *   types: {name: string, on_request: boolean}[]}} Status
 */
/** @typedef {import("./tree.js").Amount} Amount */
/**
 * @typedef {{coarsened: boolean,
 *   lines: {file: string, line: number, self: Amount, total: Amount}[]}} Lines
 */
/** @typedef {Span & {comm: string, file: string, build_id: string}} Build */
/** @typedef {{labels: Record<string, string>, startsAt: string, profile: string}} Alert */
/**
 * @typedef {Place & {kind: string, seconds: number, summary: string, profile?: string,
 *   comm?: string, function?: string}} Finding
 */
/**
 * @typedef {Span & {base_from?: string, base_to?: string, notes?: string[],
 *   findings: Finding[]}} Explanation
 */

export const sources = {
  /** @type {Source<Status>} */
  status: new Source("status", "the state of the history"),
  /** @type {Source<Graph>} */
  graph: new Source("graph", "the profile"),
  /** @type {Source<{labels: LabelSet[]}>} */
  labels: new Source("labels", "the filters' choices"),
  /** @type {Source<Timeline>} */
  timeline: new Source("timeline", "the timeline"),
  /** @type {Source<{points: Point[]}>} */
  cores: new Source("cores", "the lanes of the cores"),
  /** @type {Source<{stalls: Stall[]}>} */
  stalls: new Source("stalls", "the stalls"),
  /** @type {Source<Lines>} */
  lines: new Source("lines", "the hot lines"),
  /** @type {Source<Explanation>} */
  findings: new Source("explain", "the findings"),
  /** @type {Source<Explanation>} */
  lastChange: new Source("explain", "the last change"),
  /** @type {Source<{stalls: Stall[]}>} */
  stallMarks: new Source("stalls", "the marks of stalls"),
  /** @type {Source<{alerts: Alert[]}>} */
  alerts: new Source("alerts", "the marks of alerts"),
  /** @type {Source<{builds: Build[], complete: boolean}>} */
  builds: new Source("builds", "the marks of new builds"),
};

/**
 * Whether the daemon records a type only when it is asked to, and for some processes.
 * @param {string | undefined} type
 */
export const isOnRequest = (type) =>
  Boolean(sources.status.reply?.types.find(({ name }) => name === type)?.on_request);
