// The four charts of the last hour.

import { Chart } from "./chart.js";
import { bytes, count, percent, quantile } from "./units.js";

/** @import { Point } from "./types.js" */
/** @import { Design } from "./chart.js" */

/**
 * @param {keyof Point} field
 * @returns {(point: Point) => number}
 */
function rate(field) {
  return (point) => (point[field] ?? 0) / point.seconds;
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

/** @type {Design[]} */
const DESIGNS = [
  {
    selector: "#request-chart",
    format: count,
    top: (highest) => roundUp(Math.max(highest, 2)),
    series: [
      { label: "all", hue: "bytes", value: rate("requests") },
      { label: "hits", hue: "cache", value: rate("hits"), filled: true },
      { label: "turned away", hue: "origin", value: rate("refused") },
      { label: "5xx", hue: "fault", value: rate("server_errors") },
    ],
  },
  {
    selector: "#ratio-chart",
    format: percent,
    top: () => 1,
    hasNoPeak: true,
    series: [
      { label: "requests", hue: "cache", value: (point) => point.hit_ratio },
      { label: "bytes", hue: "bytes", value: (point) => point.byte_hit_ratio },
    ],
  },
  {
    selector: "#bandwidth-chart",
    format: (value) => `${bytes(value)}/s`,
    top: (highest) => roundUpBytes(Math.max(highest, 2048)),
    series: [
      { label: "sent", hue: "bytes", value: rate("sent_bytes"), filled: true },
      { label: "fetched", hue: "origin", value: rate("fetched_bytes"), filled: true },
    ],
  },
  {
    selector: "#latency-chart",
    format: quantile,
    top: (highest) => roundUp(Math.max(highest, 0.001)),
    series: [
      { label: "p99", hue: "origin", value: (point) => point.first_byte_p99 },
      { label: "median", hue: "cache", value: (point) => point.first_byte_p50 },
    ],
  },
];

/**
 * The moment that all four read out. It is a time, so that it stays put as points come and go.
 * @type {number | null}
 */
let chosen = null;

const charts = DESIGNS.map((design) => new Chart(design, choose));

/** @param {number | null} time */
function choose(time) {
  chosen = time;
  for (const chart of charts) chart.readOut(time);
}

/** @param {Point[]} points */
export function showHistory(points) {
  for (const chart of charts) chart.draw(points);
  choose(chosen);
}
