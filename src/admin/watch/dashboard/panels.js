// The second and third questions: is the cache earning its keep, and what should change?

import { button, element, field, find, gauge, prose, setMeter, show, showTable, url } from "./dom.js";
import { bytes, count, latency, percent, quantile, span } from "./units.js";

/** @import { Miss, Size, Snapshot, Stats, Summary } from "./types.js" */

/** @param {Stats} stats */
export function showPanels({ summary, snapshot }) {
  const connections = snapshot.total.connections_opened - snapshot.total.connections_closed;
  show("#window", `The last ${span(summary.overall.seconds)}`);
  show("#about", `version ${snapshot.version} · up ${span(snapshot.uptime_seconds)} · connections ${count(connections)}`);
  showTiles(summary, snapshot);
  showRoutes(summary);
  showAdvice(summary);
  showMisses(summary, snapshot);
  showSizes(summary);
  showWork(snapshot);
}

/**
 * @param {string} id
 * @param {string} figure
 * @param {string} detail
 * @param {number | null} [share]
 */
function tile(id, figure, detail, share) {
  show(`#${id} strong`, figure);
  show(`#${id} p`, detail);
  if (share !== undefined) setMeter(find(`#${id} .meter`), share);
}

/**
 * @param {Summary} summary
 * @param {Snapshot} snapshot
 */
function showTiles({ overall: all }, { store }) {
  tile("hit-ratio", percent(all.hit_ratio), `${count(all.hits)} of ${count(all.requests)} requests`, all.hit_ratio);
  const sent = `${bytes(all.cache_bytes)} of ${bytes(all.sent_bytes)}`;
  tile("byte-hit-ratio", percent(all.byte_hit_ratio), sent, all.byte_hit_ratio);
  const rate = bytes(all.saved_bytes / Math.max(all.seconds, 1));
  tile("saved", bytes(all.saved_bytes), `${rate}/s on average\n${bytes(all.fetched_bytes)} fetched`);
  const others = `p99 ${quantile(all.first_byte_p99)}\nOrigin ${quantile(all.origin_first_byte_p50)}`;
  tile("latency", quantile(all.first_byte_p50), others);
  tile("disk", bytes(store.bytes), `of ${bytes(store.capacity)} · ${count(store.objects)} objects`, store.bytes / store.capacity);
}

/** @param {Summary} summary */
function showRoutes({ routes }) {
  showTable("#routes", routes, "No routes.", [
    ["Route", "text", ([name]) => name],
    ["Requests", "", ([, rates]) => count(rates.requests)],
    ["Hits", "", ([, rates]) => percent(rates.hit_ratio)],
    ["Byte hits", "", ([, rates]) => percent(rates.byte_hit_ratio)],
    ["Saved", "wide", ([, rates]) => bytes(rates.saved_bytes)],
    ["5xx", "", ([, rates]) => count(rates.server_errors)],
    ["p99", "wide", ([, rates]) => quantile(rates.first_byte_p99)],
  ]);
}

/** @param {Summary} summary */
function showAdvice({ advice, no_advice: otherwise }) {
  const items = advice.map(({ finding, cause, remedy }) =>
    element("li", "origin", element("b", "", finding), ...prose(` ${cause} ${remedy}`)),
  );
  show("#advice", ...(items.length > 0 ? items : [element("li", "cache", otherwise)]));
}

/**
 * @param {Summary} summary
 * @param {Snapshot} snapshot
 */
function showMisses({ not_stored: reasons, meanings, routes }, { misses }) {
  const figure = field("#by-requests").checked ? "requests" : "origin_bytes";
  const ranked = misses.toSorted((a, b) => b[figure] - a[figure]);
  /**
   * @param {typeof figure} own
   * @param {(value: number) => string} format
   */
  const cell = (own, format) => (/** @type {Miss} */ miss) =>
    own === figure ? gauge("origin", miss[own] / (ranked[0][own] || 1), format(miss[own])) : format(miss[own]);
  /** @param {Miss} miss */
  const whereAndWhy = ({ prefix, route, reason, example }) => [
    element("div", "place", url(prefix || `route ${route}`), element("span", "aside", prefix && routes.length > 1 ? route : "")),
    element("small", "", element("b", "", reason), ": ", ...prose(meanings[reason] ?? "")),
    ...(example ? [element("div", "place", button("explain", example, "Explain", `Explain ${example}`), url(example))] : []),
  ];
  showTable("#misses", ranked, "No misses.", [
    ["Where and why", "text", whereAndWhy],
    ["Requests", "", cell("requests", count)],
    ["Fetched", "", cell("origin_bytes", bytes)],
  ]);
  showTable("#reasons", reasons, "All that was fetched was stored.", [
    ["Reason", "text", ({ reason, meaning }) => [reason, element("small", "", ...prose(meaning))]],
    ["Responses", "", ({ responses }) => count(responses)],
  ]);
}

/** @param {Summary} summary */
function showSizes({ size_curve: curve }) {
  /** @param {Size} size */
  const name = ({ factor, capacity }) =>
    [element(factor === 1 ? "b" : "span", "", bytes(capacity)), element("span", "aside", factor === 1 ? " now" : ` ${factor}×`)];
  showTable("#size-curve", curve, "There is no traffic to go by.", [
    ["Size", "text", name],
    ["Request hits", "", (size) => gauge("cache", size.hit_ratio, size.texts[0])],
    ["Byte hits", "", (size) => gauge("bytes", size.byte_hit_ratio, size.texts[1])],
  ]);
  find("#unsure").hidden = curve.every((size) => size.or_else === null);
}

/** @param {Snapshot} snapshot */
function showWork({ fills, fills_running: running, pools }) {
  showTable("#fills", fills, running > 0 ? `${running} running.` : "None.", [
    ["URL", "text", (fill) => url(fill.path)],
    ["For", "", (fill) => span(fill.elapsed_millis / 1000)],
    ["Received", "", ({ received, length }) => gauge("origin", length && received / length, bytes(received))],
    ["Of", "wide", ({ length }) => (length === null ? "?" : bytes(length))],
  ]);
  showTable("#pools", Object.entries(pools), "None.", [
    ["Pool", "text", ([name]) => name],
    ["Busy", "", ([, pool]) => `${pool.busy} of ${pool.threads}`],
    ["Queued", "", ([, pool]) => count(pool.queued)],
    ["Mean wait", "wide", ([, pool]) => latency(pool.tasks > 0 ? pool.wait_micros / pool.tasks / 1e6 : null)],
    ["Overflows", "", ([, pool]) => count(pool.overflows)],
  ]);
}
