// The tiles, the advice and the tables.

import { element, find, gauge, prose, setMeter, show, table } from "./dom.js";
import { bytes, count, latency, percent, span } from "./units.js";

/** @import { Snapshot, Stats, Summary } from "./api.js" */

const ROWS = 8;

/** @param {Stats} stats */
export function showStats({ summary, snapshot }) {
  const connections = snapshot.total.connections_opened - snapshot.total.connections_closed;
  show("#window", `The last ${span(summary.overall.seconds)}`);
  show("#about", `version ${snapshot.version} · up ${span(snapshot.uptime_seconds)} · connections ${count(connections)}`);
  showTiles(summary, snapshot);
  showAdvice(summary);
  showMisses(summary, snapshot);
  showSizes(summary);
  showRoutes(summary);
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
  const others = `p99 ${latency(all.first_byte_p99)}\nOrigin ${latency(all.origin_first_byte_p50)}`;
  tile("latency", latency(all.first_byte_p50), others);
  tile("disk", bytes(store.bytes), `of ${bytes(store.capacity)} · ${count(store.objects)} objects`, store.bytes / store.capacity);
}

/** @param {Summary} summary */
function showAdvice({ advice, overall }) {
  const items = advice.map(({ fault, finding, cause, remedy }) =>
    element("li", fault ? "fault" : "origin", element("b", "", finding), ...prose(` ${cause} ${remedy}`)),
  );
  const otherwise = overall.requests > 0 ? "Nothing stands out." : "No requests yet.";
  show("#advice", ...(items.length > 0 ? items : [element("li", "cache", otherwise)]));
}

/**
 * @param {Summary} summary
 * @param {Snapshot} snapshot
 */
function showMisses({ not_stored: reasons, routes }, { misses }) {
  /** @param {Snapshot["misses"][number]} miss */
  const place = ({ prefix, route, example }) => {
    if (!prefix) return `route ${route}`;
    const onRoute = element("span", "aside", routes.length > 1 ? ` ${route}` : "");
    return [element("code", "", prefix), onRoute, element("small", "wide", "such as ", element("code", "", example))];
  };
  show("#misses", table(misses.slice(0, ROWS), "No misses.", [
    ["Where", "text", place],
    ["Why", "text", (miss) => miss.reason],
    ["Requests", "wide", (miss) => count(miss.requests)],
    ["Fetched", "", (miss) => gauge("origin", miss.origin_bytes / (misses[0].origin_bytes || 1), bytes(miss.origin_bytes))],
  ]));
  show("#reasons", table(reasons.slice(0, ROWS), "Nothing was refused.", [
    ["Reason", "text", ({ reason, meaning }) => [reason, element("small", "", ...prose(meaning))]],
    ["Responses", "", ({ responses }) => count(responses)],
  ]));
}

/** @param {Summary} summary */
function showSizes({ size_curve: curve }) {
  /** @param {Summary["size_curve"][number]} size */
  const name = ({ factor, capacity }) =>
    [element(factor === 1 ? "b" : "span", "", bytes(capacity)), element("span", "aside", factor === 1 ? " now" : ` ${factor}×`)];
  show("#size-curve", table(curve, "No requests yet.", [
    ["Size", "text", name],
    ["Request hits", "", (size) => gauge("cache", size.hit_ratio, percent(size.hit_ratio))],
    ["Byte hits", "", (size) => gauge("bytes", size.byte_hit_ratio, percent(size.byte_hit_ratio))],
  ]));
}

/** @param {Summary} summary */
function showRoutes({ routes }) {
  show("#routes", table(routes, "No routes.", [
    ["Route", "text", ([name]) => name],
    ["Requests", "", ([, rates]) => count(rates.requests)],
    ["Hits", "", ([, rates]) => percent(rates.hit_ratio)],
    ["Byte hits", "", ([, rates]) => percent(rates.byte_hit_ratio)],
    ["Saved", "wide", ([, rates]) => bytes(rates.saved_bytes)],
    ["5xx", "wide", ([, rates]) => count(rates.server_errors)],
    ["p99", "wide", ([, rates]) => latency(rates.first_byte_p99)],
  ]));
}

/** @param {Snapshot} snapshot */
function showWork({ fills, fills_running: running, pools }) {
  show("#fills", table(fills.slice(0, ROWS), running > 0 ? `${running} running.` : "None.", [
    ["Path", "text", (fill) => element("code", "", fill.path)],
    ["For", "", (fill) => span(fill.elapsed_millis / 1000)],
    ["Received", "", ({ received, length }) => gauge("origin", length && received / length, bytes(received))],
    ["Of", "wide", ({ length }) => (length === null ? "?" : bytes(length))],
  ]));
  show("#pools", table(Object.entries(pools), "None.", [
    ["Pool", "text", ([name]) => name],
    ["Busy", "", ([, pool]) => `${pool.busy} of ${pool.threads}`],
    ["Queued", "", ([, pool]) => count(pool.queued)],
    ["Mean wait", "wide", ([, pool]) => latency(pool.tasks > 0 ? pool.wait_micros / pool.tasks / 1e6 : null)],
    ["Overflows", "", ([, pool]) => count(pool.overflows)],
  ]));
}
