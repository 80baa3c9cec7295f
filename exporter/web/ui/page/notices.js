// Says which requests have failed or hang, and what to do about each.

import { sources } from "./api.js";
import { element, find, refill } from "./dom.js";
import { SLOW_SECONDS } from "./source.js";
import { change } from "./state.js";
import { sentenceOf } from "./text.js";

/** @typedef {import("./source.js").Failure} Failure */
/** @typedef {import("./source.js").Source<unknown>} Source */

const list = new Intl.ListFormat("en");

/** @param {Source[]} some */
const subjects = (some) => list.format(some.map(({ subject }) => subject));

/**
 * What the reader can do about a failure, beyond what the daemon's message says.
 * @param {Failure} failure
 */
export function advice({ status, passes }) {
  const again = passes ? " The page keeps trying, and goes on when it gets an answer." : "";
  if (status === 0 || status === 502 || status === 504)
    return `Check that it runs, with "systemctl status cpulens", and that you can reach ${location.host}.${again}`;
  if (passes) return again.trim();
  if (status === 400) return "Change or drop that parameter.";
  if (status === 401 || status === 403 || status === 200)
    return "Reload the page to sign in again, or ask this host's administrator to let you in.";
  if (status === 404 || status === 501) return "";
  return 'Try again, or choose a shorter range. "journalctl -u cpulens" shows the daemon\'s log.';
}

export function retryButton() {
  const onclick = () => {
    for (const source of Object.values(sources)) if (source.failure || source.slow) source.retry();
    change({});
  };
  return element("button", { className: "retry", onclick }, "Try again");
}

/** @type {(text: string, button: HTMLElement) => HTMLElement} */
const notice = (text, button) => element("p", {}, element("span", {}, text), button);

/**
 * Whether its own part of the page has nothing to add to its failure.
 * @param {Source} source
 */
function needsNotice(source) {
  const { failure } = source;
  if (!failure || source === sources.graph || source === sources.status) return failure?.passes;
  // The history lacks that time or that type, which is no fault and which its part says.
  return (
    !(failure.status === 404 || failure.status === 501) || !SAY_WHAT_IS_MISSING.includes(source)
  );
}

/** @type {Source[]} */
const SAY_WHAT_IS_MISSING = [
  sources.stalls,
  sources.stallMarks,
  sources.findings,
  sources.lastChange,
];

/** @type {string[]} */
let ignored = [];

/** @param {string[]} names of the address's parameters that mean nothing here */
export function noteIgnored(names) {
  // Sites that pass a link on add these, and nobody meant anything by them.
  ignored = names.filter((name) => !/^utm_|clid$/.test(name));
}

export function showNotices() {
  /** @type {Source[]} */
  const all = Object.values(sources);
  const failed = all.filter(needsNotice);
  const slow = all.filter((source) => source.slow && !source.failure);
  const notices = [];

  for (const text of new Set(failed.map(({ failure }) => failure?.text))) {
    const alike = failed.filter(({ failure }) => failure?.text === text);
    const failure = /** @type {Failure} */ (alike[0].failure);
    const what = `The page could not get ${subjects(alike)}: ${sentenceOf(failure.text)}`;
    notices.push(notice(`${what} ${advice(failure)}`, retryButton()));
  }
  if (slow.length) {
    const text =
      `cpulens has not sent ${subjects(slow)} for over ${SLOW_SECONDS} s, and the page is still ` +
      "waiting. A long range takes a while, so try a shorter one. If that hangs too, the daemon " +
      'is frozen or starved: check it with "systemctl status cpulens".';
    notices.push(notice(text, retryButton()));
  }
  if (ignored.length) {
    const names = list.format(ignored.map((name) => `"${name}"`));
    const onclick = () => {
      ignored = [];
      showNotices();
    };
    const text = `The page does not know ${names} in its address, and has left that out.`;
    notices.push(notice(text, element("button", { onclick }, "Dismiss")));
  }
  refill(find("#notices"), notices);
}
