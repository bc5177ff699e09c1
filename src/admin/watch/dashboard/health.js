// The first question: is anything wrong now, and where?

import { element, find, gauge, prose, show, showTable } from "./dom.js";
import { clock, count, plural, span } from "./units.js";

/** @import { Fault, Stats, Summary } from "./types.js" */

/**
 * @param {Fault} fault
 * @param {number} now
 */
function describe({ finding, cause, remedy, since, until }, now) {
  const lasted = span(Math.max(0, (until ?? now) - since) / 1000);
  if (until !== null) return element("li", "over", `Over at ${clock(until)}, after ${lasted}. `, finding);
  const when = element("span", "when", `Since ${clock(since)}, for ${lasted}.`);
  return element("li", "fault", element("b", "", finding), " ", when, " ", ...prose(remedy), element("small", "", cause));
}

/** @param {Summary["parts"][number]} part */
function state({ is_faulty: isFaulty, state, share }) {
  if (isFaulty) return element("b", "faulty", state);
  return share === null ? state : gauge("bytes", share, state);
}

/**
 * @param {Stats} stats
 * @returns {string} what is wrong, in two words; empty if nothing is
 */
export function showHealth({ summary, snapshot }) {
  const current = snapshot.faults.filter(({ until }) => until === null);
  const verdict = current.length > 0 ? plural(current.length, "fault") : "";
  find("#health").dataset.faulty = String(current.length > 0);
  show("#verdict", verdict ? `Yes: ${verdict}.` : "Nothing is wrong now.");
  show("#faults", ...snapshot.faults.map((fault) => describe(fault, snapshot.time)));
  showTable("#parts", summary.parts, "None.", [
    ["Part", "text", ({ kind, name, detail }) => [`${kind} `, element("b", "", name), element("small", "inline", detail)]],
    ["State", "", state],
  ]);
  showTable("#refused", summary.refused, "Nobody.", [
    ["Why", "text", ({ limit, meaning }) => [limit, element("small", "", ...prose(meaning))]],
    ["Times", "", ({ requests }) => count(requests)],
  ]);
  return verdict;
}
