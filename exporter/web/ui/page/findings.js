// What changed in the range that is shown. The rest of the page never waits for this.

import { sources } from "./api.js";
import { bold, element, faint, find, refill, setText, swatch } from "./dom.js";
import {
  OWN,
  RANGES,
  SHAPE,
  address,
  current,
  go,
  linkTo,
  only,
  rangeOf,
  stateOfLink,
  unset,
} from "./state.js";
import { durationText, placeText, rangeText } from "./text.js";

/** @typedef {import("./state.js").Parameters} Parameters */
/** @typedef {import("./api.js").Finding} Finding */

/** @type {Map<string, string>} each kind's colour is that of its time on the timeline */
const COLOURS = new Map(
  Object.entries({
    running: ["cpu", "load", "busy", "core", "ipc", "new", "build"],
    runqueue: ["runqueue", "neighbour", "steal"],
    throttled: ["quota"],
    park: ["queue", "wait"],
    io: ["downstream"],
    memory: ["memory", "growth", "oom"],
    ...Object.fromEntries(["lock", "gc", "disk", "sleep"].map((kind) => [kind, [kind]])),
  }).flatMap(([colour, kinds]) => kinds.map((kind) => [kind, colour])),
);

/** @param {Finding} finding */
const stateOf = ({ profile = "" }) => stateOfLink(profile);

/**
 * The same for two states that show the same samples.
 * @param {Parameters} state
 */
function subjectOf(state) {
  const subject = { ...state, ...unset([...OWN, ...SHAPE, "group_by", "idle", "format"]) };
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

/** @param {import("./api.js").Explanation} reply */
function headline({ findings, base_from: from, base_to: to }) {
  if (!from || !to) return findings.length ? "" : "No findings.";
  const base = rangeText(rangeOf({ from, to }));
  return `${findings.length ? "Against" : "No findings against"} ${base}.`;
}

export class Findings {
  /** @type {Parameters | undefined} */
  #question;
  /** Whether the page has yet to say what its next question is. */
  #waiting = false;
  /** The state for which the last change was sought. */
  #soughtIn = "";

  /** @param {() => void} render */
  constructor(render) {
    find("#last-change").onclick = () => {
      this.#soughtIn = subjectOf(current());
      sources.lastChange.clear();
      sources.lastChange.want(this.#filters);
      render();
    };
  }

  get #filters() {
    return { ...this.#question, ...unset(RANGES) };
  }

  /** Goes to the last change, if that has just been found. Returns whether it did. */
  followLastChange() {
    if (subjectOf(current()) !== this.#soughtIn) sources.lastChange.clear();
    const { reply } = sources.lastChange;
    if (!reply?.findings?.length) return false;
    const { from, to, base_from, base_to } = reply;
    sources.lastChange.clear();
    sources.findings.clear();
    go({ ...this.#filters, from, to, base_from, base_to });
    return true;
  }

  /** Heavy queries take turns in the daemon, so this one gives way while the page needs others. */
  wait() {
    if (sources.findings.loading) sources.findings.expire();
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
      if (question) sources.findings.want(question);
      else sources.findings.clear();
    }
    this.#show();
  }

  #hasOpenFinding() {
    const state = current();
    return sources.findings.reply?.findings?.some((finding) => isOpen(finding, state));
  }

  #status() {
    const { reply, failure, loading } = sources.findings;
    const last = sources.lastChange;
    if (last.loading) return "Looking for the last change…";
    if (last.failure) return `No last change: ${last.failure.text}`;
    if (last.reply) return "No change was found in the last hour.";
    if (loading || (this.#waiting && !reply)) return "Looking…";
    if (reply?.findings) return headline(reply);
    return `Not known: ${failure?.text ?? "the reply is not valid"}`;
  }

  #show() {
    const state = current();
    const { reply, loading } = sources.findings;
    const stale = loading || (this.#waiting && !this.#hasOpenFinding());

    find("#findings").hidden = !(this.#waiting ? sources.graph.reply : this.#question);
    find("#findings").ariaBusy = String(stale || sources.lastChange.loading);
    setText("#findings [role=status]", this.#status());
    refill(
      find("#findings ol"),
      (reply?.findings ?? []).map((finding) => item(finding, state)),
    );
    setText("#findings .note", reply?.notes?.join(" ") ?? "");
  }
}
