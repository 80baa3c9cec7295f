// What changed in the range that is shown. The rest of the page never waits for this.

import { Source } from "./api.js";
import { bold, element, faint, find, refill, swatch } from "./dom.js";
import { BASE, OWN, address, current, go, linkTo, only, rangeOf, unset } from "./state.js";
import { clockText, dateTimeText, durationText, placeText } from "./text.js";

/** @typedef {import("./state.js").Parameters} Parameters */
/**
 * @typedef {import("./api.js").Place & {kind: string, seconds: number, summary: string,
 *   profile?: string, comm?: string, function?: string}} Finding
 */
/**
 * @typedef {{from: string, to: string, base_from?: string, base_to?: string, notes?: string[],
 *   findings: Finding[]}} Explanation
 */

const RANGES = ["from", "to", ...BASE];

/** @type {Map<string, string>} each kind's colour is that of its time on the timeline */
const COLOURS = new Map(
  Object.entries({
    running: ["cpu", "load", "busy", "core", "ipc", "new", "build"],
    runqueue: ["runqueue", "neighbour", "steal"],
    throttled: ["quota"],
    park: ["queue", "wait"],
    io: ["downstream"],
    ...Object.fromEntries(["lock", "gc", "disk", "memory", "sleep"].map((kind) => [kind, [kind]])),
  }).flatMap(([colour, kinds]) => kinds.map((kind) => [kind, colour])),
);

/**
 * Only the query is taken, since the link may name an address at which this browser is not.
 * @param {Finding} finding
 * @returns {Parameters}
 */
const stateOf = ({ profile = "" }) =>
  Object.fromEntries(new URLSearchParams(profile.replace(/^[^?]*/, "")));

/**
 * The same for two states that show the same samples.
 * @param {Parameters} state
 */
function subjectOf(state) {
  const subject = { ...state, ...unset([...OWN, "group_by", "idle", "format"]) };
  return address("", only(subject, Object.keys(subject).sort()));
}

/** @type {(finding: Finding, state: Parameters) => boolean} */
const isOpen = (finding, state) =>
  Boolean(finding.profile) && subjectOf(stateOf(finding)) === subjectOf(state);

/**
 * The summary, with its function in bold.
 * @param {Finding} finding
 */
function sentence({ summary, function: name }) {
  const isWord = (/** @type {string} */ character) => /\w/.test(character);
  for (let at = -1; name && (at = summary.indexOf(name, at + 1)) >= 0;) {
    const end = at + name.length;
    if (!isWord(summary.charAt(at - 1)) && !isWord(summary.charAt(end)))
      return [summary.slice(0, at), bold(name), summary.slice(end)];
  }
  return [summary];
}

/**
 * @param {Finding} finding
 * @param {Parameters} state
 */
function item(finding, state) {
  const link = element(
    "a",
    { ariaCurrent: String(isOpen(finding, state)) },
    bold(finding.seconds > 0 ? durationText(finding.seconds) : ""),
    swatch(COLOURS.get(finding.kind) ?? "other", finding.kind),
    element("span", { className: "sentence" }, ...sentence(finding)),
    Object.assign(faint(placeText(finding)), { title: finding.cgroup ?? "" }),
  );
  return element("li", {}, finding.profile ? linkTo(link, stateOf(finding)) : link);
}

/** @param {Explanation} reply */
function headline({ findings, base_from: from, base_to: to }) {
  if (!from || !to) return findings.length ? "" : "No findings.";
  const base = rangeOf({ from, to });
  const end = (from.slice(0, 10) === to.slice(0, 10) ? clockText : dateTimeText)(base.to);
  return `${findings.length ? "Against" : "No findings against"} ${dateTimeText(base.from)} to ${end}.`;
}

export class Findings {
  /** @type {Source<Explanation>} */
  #range = new Source("explain");
  /** @type {Source<Explanation>} */
  #lastChange = new Source("explain");
  /** @type {Parameters | undefined} */
  #question;
  /** Whether the page has yet to say what its next question is. */
  #waiting = false;
  /** The state for which the last change was sought. */
  #soughtIn = "";

  constructor() {
    find("#last-change").onclick = () => this.#seekLastChange();
  }

  /**
   * Heavy queries take turns in the daemon, so this one gives way while the page needs others.
   */
  wait() {
    if (this.#range.loading) this.#range.abort();
    this.#waiting = true;
    this.#show();
  }

  /**
   * The list stays while one of its own profiles is open, so that the next is one click away.
   * @param {Parameters | undefined} question the ranges and filters, if there is anything to explain
   */
  ask(question) {
    this.#waiting = false;
    if (!this.#hasOpenFinding()) {
      this.#question = question;
      if (question) this.#range.want(question, () => this.#show());
      else this.#range.clear();
    }
    this.#show();
  }

  #hasOpenFinding() {
    const state = current();
    return this.#range.reply?.findings?.some((finding) => isOpen(finding, state));
  }

  #seekLastChange() {
    const filters = { ...this.#question, ...unset(RANGES) };
    this.#soughtIn = subjectOf(current());
    this.#lastChange.clear();
    this.#lastChange.want(filters, () => {
      const { reply } = this.#lastChange;
      if (!reply?.findings?.length) return this.#show();
      const { from, to, base_from, base_to } = reply;
      this.#lastChange.clear();
      this.#range.clear();
      go({ ...filters, from, to, base_from, base_to });
    });
    this.#show();
  }

  #status() {
    const { reply, error, loading } = this.#range;
    if (this.#lastChange.loading) return "Looking for the last change…";
    if (this.#lastChange.error) return `No last change: ${this.#lastChange.error}`;
    if (this.#lastChange.reply) return "No change was found in the last hour.";
    if (loading || (this.#waiting && !reply)) return "Looking…";
    return reply?.findings ? headline(reply) : `Not known: ${error || "the reply is not valid"}`;
  }

  #show() {
    const state = current();
    const { reply, loading } = this.#range;
    const stale = loading || (this.#waiting && !this.#hasOpenFinding());

    if (subjectOf(state) !== this.#soughtIn) this.#lastChange.clear();
    find("#findings").hidden = !this.#question;
    find("#findings").ariaBusy = String(stale || this.#lastChange.loading);
    find("#findings [role=status]").textContent = this.#status();
    refill(
      find("#findings ol"),
      (reply?.findings ?? []).map((finding) => item(finding, state)),
    );
    find("#findings .note").textContent = reply?.notes?.join(" ") ?? "";
  }
}
