// The daemon's replies, which docs/api.md describes.

import { address } from "./state.js";

/** @typedef {{name: string, kind: string, mapping: string}} Func */
/** @typedef {Func & {file: string, line: number}} Line */
/**
 * @typedef {{from: string, to: string, seconds: number, gaps: number, samples: number,
 *   broken: number, lost: number, omitted: number}} Coverage
 */
/**
 * @typedef {Coverage & {type: string, unit: string, base?: Coverage, stack?: Line[],
 *   busy?: boolean, stall?: Stall, stand_in?: number,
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

const RETRIES = 3;
/** No other site can make a browser send this, so the daemon lets it start a recording. */
const OWN_PAGE = { "X-Cpulens-Request": "1" };

/**
 * Asks again while the daemon is busy, as it may be with requests that this page has given up.
 * @param {string} url
 * @param {AbortSignal} signal
 */
async function fetchPatiently(url, signal) {
  // A page opened with a password in its address may not fetch relative to that address.
  const absolute = new URL(url, location.origin + location.pathname);
  for (let retries = 0; ; retries++) {
    const response = await fetch(absolute, { signal, headers: OWN_PAGE });
    if (response.status !== 429 || retries === RETRIES) return response;
    await new Promise((resume) => setTimeout(resume, 1000));
  }
}

/**
 * One route's latest reply. Asking for another gives up the request that is under way.
 * @template Reply
 */
export class Source {
  /** @type {Reply | undefined} kept until the next one is here */
  reply;
  error = "";
  loading = false;
  #url = "";
  #aborter = new AbortController();

  /** @param {string} route */
  constructor(route) {
    this.route = route;
  }

  /**
   * @param {import("./state.js").Parameters} parameters
   * @param {() => void} arrived not called if these are the parameters that it has already
   */
  async want(parameters, arrived) {
    const url = address(`api/v1/${this.route}`, parameters);
    if (url === this.#url) return;
    this.#url = url;
    this.#aborter.abort();
    const { signal } = (this.#aborter = new AbortController());
    this.loading = true;

    let reply;
    let error = "";
    try {
      const response = await fetchPatiently(url, signal);
      if (response.ok) reply = await response.json();
      else if (response.headers.has("X-Go-Pprof")) error = (await response.text()).trim();
      else error = `the server answered ${response.status} ${response.statusText}`;
    } catch {
      error = "cpulens does not answer";
    }
    if (signal.aborted) return;
    Object.assign(this, { reply, error, loading: false });
    arrived();
  }

  /** Whether `reply` is the one that was wanted last, and is still good. */
  get settled() {
    return !this.loading && this.#url !== "";
  }

  /** Gives up the request that is under way. */
  abort() {
    this.#aborter.abort();
    this.loading = false;
    this.expire();
  }

  /** Gives up the reply too. */
  clear() {
    this.abort();
    Object.assign(this, { reply: undefined, error: "" });
  }

  /** Makes the next `want` ask again. */
  expire() {
    this.#url = "";
  }
}

export const sources = {
  graph: /** @type {Source<Graph>} */ (new Source("graph")),
  labels: /** @type {Source<{labels: LabelSet[]}>} */ (new Source("labels")),
  timeline: /** @type {Source<Timeline>} */ (new Source("timeline")),
  stalls: /** @type {Source<{stalls: Stall[]}>} */ (new Source("stalls")),
};
