// The view, to take away: as a link, as a command, and as files.

import { pinning } from "./actions.js";
import { find, setText } from "./dom.js";
import { address, current } from "./state.js";
import { profileQuery } from "./view.js";

/** @typedef {import("./state.js").Parameters} Parameters */

/** The daemon takes no longer pattern, in bytes. */
const MAX_MARK = 256;

/** @type {Parameters | undefined} that of the downloads, if a profile is shown */
let query;

/**
 * @param {Parameters | undefined} state if a profile is shown
 * @param {{zoom?: string, pattern?: string}} shown what the graph is zoomed to, and what it marks
 */
export function showDownloads(state, { zoom, pattern } = {}) {
  const mark = pattern && `(?i)${pattern}`;
  const isInverted = state?.view === "callers" && !state.callee;
  query = state && {
    ...profileQuery(state),
    invert: isInverted ? "true" : undefined,
    zoom,
    mark: new Blob([mark ?? ""]).size <= MAX_MARK ? mark : undefined,
  };

  find("#downloads").hidden = !query;
  if (!query) return;
  const part = zoom ? "the zoomed part" : state?.callee ? "the whole profile" : "this";
  setText("#download-scope", `Download ${part}${query.mark ? ", with the search," : ""} as`);
  for (const format of ["pprof", "svg"])
    find(`#${format}`, HTMLAnchorElement).href = address("profile", { ...query, format });
}

function note() {
  if (pinning.grows)
    return "This range is still being recorded, so its figures will grow until its window ends.";
  if (current().recording)
    return "This link shows this recording until cpulens restarts or has made 16 more. Download it to keep it longer.";
  return "This link shows the same time and the same figures for as long as this host keeps them.";
}

/** @param {HTMLInputElement} field */
async function copy(field) {
  field.select();
  try {
    await navigator.clipboard.writeText(field.value);
    setText("#share-done", "Copied.");
  } catch {
    // A browser gives the clipboard only to pages from HTTPS or loopback.
    setText("#share-done", "It is selected: press Ctrl+C to copy it.");
  }
}

export function connectShare() {
  // The origin leaves out a password that the address may have.
  const here = location.origin + location.pathname;
  const [link, command] = ["link", "curl"].map((name) => find(`#share-${name}`, HTMLInputElement));

  for (const field of [link, command])
    find(`.copied:has(#${field.id}) button`).onclick = () => copy(field);
  find("#show-share").onclick = () => {
    const url = query && new URL(address("profile", { ...query, format: "top" }), here);
    link.value = here + location.search;
    command.value = url ? `curl -fsS '${url}'` : "";
    find(".copied:has(#share-curl)").hidden = !url;
    setText("#share-note", note());
    setText("#share-done", "");
    find("#share", HTMLDialogElement).showModal();
    link.select();
  };
}
