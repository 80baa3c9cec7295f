// One route's latest reply, and what happens when a request for it is slow or fails.

import { address, only } from "./state.js";

/** @typedef {import("./state.js").Parameters} Parameters */
/**
 * @typedef {object} Failure
 * @property {number} status 0 if there was no reply
 * @property {string} text
 * @property {boolean} passes whether it should pass by itself, so that the source asks again
 */

export const SLOW_SECONDS = 4;
/** The daemon gives up after 45 s of work and 30 s of waiting for its turn. */
const GIVE_UP_SECONDS = 80;
/** Attaching probes can take this long, before a recording's own time starts. */
const RECORDING_SLACK_SECONDS = 8;
const MAX_RETRY_SECONDS = 4;
const BUSY_RETRIES = 3;
/** No other site can make a browser send this, so the daemon lets it start a recording. */
const OWN_PAGE = { "X-Cpulens-Request": "1" };

/** Gets the event "change" whenever any source has news. */
export const news = new EventTarget();
const announce = () => news.dispatchEvent(new Event("change"));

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
    if (response.status !== 429 || retries === BUSY_RETRIES) return response;
    await new Promise((resume) => setTimeout(resume, 1000));
  }
}

/**
 * @param {string} url
 * @param {AbortSignal} signal
 * @returns {Promise<{reply?: any, failure?: Failure}>}
 */
async function ask(url, signal) {
  try {
    const response = await fetchPatiently(url, signal);
    const { status, statusText } = response;
    if (response.ok) return { reply: await response.json() };
    const text = response.headers.has("X-Go-Pprof")
      ? (await response.text()).trim()
      : `the server answered ${status} ${statusText}`.trim();
    // A query that took too long once would do so again.
    const passes = [429, 502, 503, 504].includes(status) && !text.startsWith("no answer within");
    return { failure: { status, text, passes } };
  } catch (error) {
    if (error instanceof SyntaxError)
      return { failure: { status: 200, text: "the reply is not from cpulens", passes: false } };
    return { failure: { status: 0, text: "cpulens does not answer", passes: true } };
  }
}

/**
 * Asking for another reply gives up the request that is under way.
 * @template Reply
 */
export class Source {
  /** @type {Reply | undefined} kept until the next one is here */
  reply;
  /** @type {Failure | undefined} */
  failure;
  loading = false;
  /** Whether the request under way has taken longer than it should. */
  slow = false;
  /** Whether no request is under way, not even one in the background. */
  idle = true;
  #url = "";
  #recordingSeconds = 0;
  #failures = 0;
  #aborter = new AbortController();

  /**
   * @param {string} route
   * @param {string} subject what a message calls its reply
   */
  constructor(route, subject) {
    this.route = route;
    this.subject = subject;
  }

  /** @param {Parameters} parameters in any order */
  #urlOf(parameters) {
    return address(`api/v1/${this.route}`, only(parameters, Object.keys(parameters).sort()));
  }

  /**
   * Whether these are the parameters that it was last asked for.
   * @param {Parameters} parameters
   */
  has(parameters) {
    return this.#urlOf(parameters) === this.#url;
  }

  /** @param {Parameters} parameters ignored if they are those that it has already */
  want(parameters) {
    if (this.has(parameters)) return;
    this.rename(parameters);
    this.#recordingSeconds = Number(parameters.seconds ?? 0) || 0;
    this.retry();
  }

  /** @param {Parameters} parameters another name for the reply that it has */
  rename(parameters) {
    this.#url = this.#urlOf(parameters);
    this.#recordingSeconds = 0;
  }

  retry() {
    Object.assign(this, { loading: true, failure: undefined });
    this.#failures = 0;
    this.refresh();
  }

  /** Asks again, and goes on showing what it has meanwhile. */
  async refresh() {
    this.#aborter.abort();
    const { signal } = (this.#aborter = new AbortController());
    const request = new AbortController();
    const extra = this.#recordingSeconds && this.#recordingSeconds + RECORDING_SLACK_SECONDS;
    const markSlow = () => !signal.aborted && (this.slow = true) && announce();
    const timers = [
      setTimeout(markSlow, 1000 * (SLOW_SECONDS + extra)),
      setTimeout(() => request.abort(), 1000 * (GIVE_UP_SECONDS + extra)),
    ];
    signal.onabort = () => request.abort();
    Object.assign(this, { slow: false, idle: false });

    const { reply, failure } = await ask(this.#url, request.signal);
    timers.forEach(clearTimeout);
    if (signal.aborted) return;
    // Only the user starts a recording again, since its probes have a cost.
    if (failure && this.#recordingSeconds) failure.passes = false;
    Object.assign(this, { reply, failure, loading: false, idle: true, slow: false });
    this.#failures = failure ? this.#failures + 1 : 0;
    if (failure?.passes) {
      const seconds = Math.min(this.#failures, MAX_RETRY_SECONDS);
      setTimeout(() => signal.aborted || this.refresh(), 1000 * seconds);
    }
    announce();
  }

  /** Whether `reply` is the one that was wanted last, and is still good. */
  get settled() {
    return !this.loading && this.#url !== "";
  }

  /** Gives up the request that is under way, and makes the next `want` ask again. */
  expire() {
    this.#aborter.abort();
    this.#url = "";
    Object.assign(this, { loading: false, idle: true, slow: false, failure: undefined });
  }

  /** Gives up the reply too. */
  clear() {
    this.expire();
    this.reply = undefined;
  }
}
