// An explanation, laid out as `larder explain` prints it.

import { element, prose } from "./dom.js";
import { bytes, span } from "./units.js";

/** @import { Content } from "./dom.js" */
/** @import { Explanation, Judgement, Probe, StoredObject } from "./types.js" */

/** @typedef {[name: string, ...text: Content[]]} Fact */

/** @param {StoredObject} object */
export function freshness({ ttl, soft_purged: isSoftPurged }) {
  if (isSoftPurged) return "marked stale";
  if (ttl === undefined) return "on no route";
  return ttl > 0 ? `fresh for ${span(ttl)}` : `stale for ${span(-ttl)}`;
}

/** @param {StoredObject} object */
export function size({ size, stored_bytes: stored }) {
  return stored < size ? `${bytes(stored)} of ${bytes(size)}` : bytes(size);
}

/**
 * @param {string} name
 * @param {string} verdict
 * @param {Judgement} judgement
 * @returns {Fact[]}
 */
function judged(name, verdict, { because, reason, header, remedy }) {
  /** @type {Fact[]} */
  const facts = [[name, element("b", "", reason ? `${verdict} (${reason})` : verdict), ". ", ...prose(because)]];
  if (header) facts.push(["Decided by", element("code", "", header)]);
  if (remedy) facts.push(["To change", ...prose(remedy)]);
  return facts;
}

/**
 * @param {Probe} probe
 * @returns {Fact[]}
 */
function probed(probe) {
  const { status, headers, storable, times, unfinished } = probe;
  const lines = headers.map((line) => element("small", "", element("code", "", line)));
  /** @type {Fact[]} */
  const facts = [["Origin", status === null ? "no answer" : `answers ${status}`, ...lines]];
  if (times) {
    const [connect, firstByte, total] = [times.connect_ms, times.first_byte_ms, times.total_ms].map((it) => (it === null ? "–" : `${it} ms`));
    facts.push(["Time", `connect ${connect}, first byte ${firstByte}, total ${total}`, unfinished ? ` (${unfinished})` : ""]);
  }
  return [...facts, ...judged("Its answer", storable ? "would be stored" : "would not be stored", probe)];
}

/** @param {Explanation["stored"][number]} copy */
function held(copy) {
  const variant = copy.variant ? `${copy.variant}${copy.is_selected ? " (selected)" : ""}: ` : "";
  return element("div", "", `${variant}${copy.status}, ${size(copy)}, ${span(copy.age ?? 0)} old, ${freshness(copy)}`);
}

/** @param {Explanation} explanation */
export function explained(explanation) {
  const { key, config_file: file, route, rule, stored, more_variants: more, decision, origin } = explanation;
  const at = (/** @type {number | null} */ line) => (file && line ? ` (${file}:${line})` : "");
  const pattern = rule.pattern ? `${rule.pattern}${at(rule.line)}` : "none; the route's own settings apply";
  /** @type {Fact[]} */
  const facts = [
    ["Key", element("code", "", key)],
    ["Route", `${route.name}${at(route.line)}, to ${route.origin}`],
    ["Rule", rule.is_cautious ? "the strictest of several: an origin could read this path as another" : pattern],
    ["Stored", ...(stored.length > 0 ? stored.map(held) : ["nothing"]), more > 0 ? `and ${more} more variants` : ""],
    ...judged("Decision", decision, explanation),
    ...(origin ? probed(origin) : []),
  ];
  return element("dl", "", ...facts.flatMap(([name, ...text]) => [element("dt", "", name), element("dd", "", ...text)]));
}
