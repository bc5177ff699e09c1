// The four charts of the last hour.

import { draw } from "./chart.js";
import { bytes, count, latency, percent } from "./units.js";

/** @import { Point } from "./api.js" */
/** @import { Chart } from "./chart.js" */

/**
 * One sum over another.
 * @param {keyof Point} part
 * @param {keyof Point} whole
 * @returns {(points: Point[]) => number | null}
 */
function per(part, whole) {
  return (points) => {
    const sum = (/** @type {keyof Point} */ field) => points.reduce((sum, point) => sum + (point[field] ?? 0), 0);
    return sum(whole) > 0 ? sum(part) / sum(whole) : null;
  };
}

/**
 * Quantiles do not add up, so a run of them is drawn as its worst.
 * @param {keyof Point} field
 * @returns {(points: Point[]) => number | null}
 */
function worst(field) {
  return (points) => {
    const values = points.flatMap((point) => point[field] ?? []);
    return values.length > 0 ? Math.max(...values) : null;
  };
}

/**
 * A round number at or above `value`, whose half is round too.
 * @param {number} value
 */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 6, 8].find((digit) => digit * power >= value) ?? 10);
}

/** @param {number} value */
function roundUpBytes(value) {
  const unit = 1024 ** Math.floor(Math.log2(value) / 10);
  return value / unit > 800 ? 1024 * unit : roundUp(value / unit) * unit;
}

/** @type {Chart[]} */
const CHARTS = [
  {
    selector: "#ratio-chart",
    format: percent,
    top: () => 1,
    series: [
      { label: "requests", hue: "cache", value: per("hits", "requests") },
      { label: "bytes", hue: "bytes", value: per("cache_bytes", "sent_bytes") },
    ],
  },
  {
    selector: "#bandwidth-chart",
    format: (value) => `${bytes(value)}/s`,
    top: (highest) => roundUpBytes(Math.max(highest, 2048)),
    series: [
      { label: "sent", hue: "bytes", value: per("sent_bytes", "seconds"), filled: true },
      { label: "fetched", hue: "origin", value: per("fetched_bytes", "seconds"), filled: true },
    ],
  },
  {
    selector: "#request-chart",
    format: count,
    top: (highest) => roundUp(Math.max(highest, 2)),
    series: [
      { label: "all", hue: "bytes", value: per("requests", "seconds") },
      { label: "hits", hue: "cache", value: per("hits", "seconds"), filled: true },
      { label: "5xx", hue: "fault", value: per("server_errors", "seconds") },
    ],
  },
  {
    selector: "#latency-chart",
    format: latency,
    top: (highest) => roundUp(Math.max(highest, 0.001)),
    series: [
      { label: "median", hue: "cache", value: worst("first_byte_p50") },
      { label: "p99", hue: "origin", value: worst("first_byte_p99") },
    ],
  },
];

/** @param {Point[]} points */
export function showHistory(points) {
  for (const chart of CHARTS) draw(chart, points);
}
