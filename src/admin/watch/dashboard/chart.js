// A small line chart over time, in SVG. Its legend shows the values under the pointer.

import { element, find } from "./dom.js";

/** @import { Point } from "./api.js" */

/**
 * @typedef {object} Series
 * @property {string} label
 * @property {string} hue
 * @property {(points: Point[]) => number | null} value of a run of points drawn as one
 * @property {boolean} [filled]
 */

/**
 * @typedef {object} Chart
 * @property {string} selector
 * @property {Series[]} series
 * @property {(value: number) => string} format
 * @property {(highest: number) => number} top the axis's end
 */

const MARGIN = { left: 66, right: 2, top: 10, bottom: 18 };
const HEIGHT = 132;
const SAMPLE_MILLIS = 5000;
const PIXELS_PER_RUN = 4;

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {string} [text]
 */
function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.textContent = text;
  return made;
}

/**
 * Groups points by fixed slots of time, so that the line holds still as new points arrive.
 * @param {Point[]} points
 * @param {number} slotMillis
 */
function runsOf(points, slotMillis) {
  /** @type {Map<number, Point[]>} */
  const slots = new Map();
  for (const point of points) {
    const slot = Math.floor(point.time / slotMillis);
    slots.set(slot, [...(slots.get(slot) ?? []), point]);
  }
  return [...slots.values()].map((run) => ({ run, time: run[run.length - 1].time }));
}

/**
 * The unbroken stretches of a line.
 * @param {([number, number] | null)[]} spots
 */
function stretchesOf(spots) {
  /** @type {[number, number][][]} */
  const stretches = [[]];
  for (const spot of spots) {
    if (spot) stretches[stretches.length - 1].push(spot);
    else stretches.push([]);
  }
  return stretches.filter((stretch) => stretch.length > 0);
}

/**
 * @param {number} time
 * @param {boolean} withSeconds
 */
function clock(time, withSeconds) {
  return new Date(time).toTimeString().slice(0, withSeconds ? 8 : 5);
}

/**
 * @param {Chart} chart
 * @param {Point[]} points
 */
export function draw({ selector, series, format, top }, points) {
  const target = find(selector);
  const [left, right, floor] = [MARGIN.left, target.clientWidth - MARGIN.right, HEIGHT - MARGIN.bottom];
  const end = points.at(-1)?.time ?? Date.now();
  const duration = Math.max(end - (points[0]?.time ?? end), 60_000);
  const samples = Math.ceil((duration / SAMPLE_MILLIS) * (PIXELS_PER_RUN / Math.max(right - left, 1)));
  const runs = runsOf(points, samples * SAMPLE_MILLIS);
  const values = series.map(({ value }) => runs.map(({ run }) => value(run)));
  const highest = top(Math.max(0, ...values.flat().map((value) => value ?? 0)));
  const x = (/** @type {number} */ time) => right - ((end - time) / duration) * (right - left);
  const y = (/** @type {number} */ value) => floor - (value / highest) * (floor - MARGIN.top);

  const svg = shape("svg", { class: "chart", role: "img", "aria-label": series.map(({ label }) => label).join(", ") });
  for (const [share, anchor] of /** @type {const} */ ([[0, "start"], [0.5, "middle"], [1, "end"]])) {
    const [level, time] = [y(highest * share), end - duration * (1 - share)];
    const label = share === 0 ? "0" : format(highest * share).replace(".0%", "%");
    svg.append(
      shape("line", { x1: left, x2: right, y1: level, y2: level }),
      shape("text", { x: left - 6, y: level + 4, "text-anchor": "end" }, label),
      shape("text", { x: x(time), y: HEIGHT - 3, "text-anchor": anchor }, clock(time, duration < 300_000)),
    );
  }
  series.forEach(({ hue, filled }, index) => {
    const spots = values[index].map((value, at) =>
      value === null ? null : /** @type {[number, number]} */ ([x(runs[at].time), y(value)]),
    );
    for (const stretch of stretchesOf(spots)) {
      const line = `M${stretch.join("L")}h0`;
      if (filled) svg.append(shape("path", { class: `area ${hue}`, d: `${line}V${floor}H${stretch[0][0]}Z` }));
      svg.append(shape("path", { class: `line ${hue}`, d: line }));
    }
  });

  const legend = element("div", "legend");
  const cursor = shape("line", { class: "cursor", y1: MARGIN.top, y2: floor });
  const describe = (/** @type {number} */ at) =>
    legend.replaceChildren(
      ...series.map(({ label, hue }, index) => {
        const value = values[index][at] ?? null;
        return element("span", hue, `${label} `, element("b", "", value === null ? "" : format(value)));
      }),
    );
  svg.addEventListener("pointermove", (event) => {
    const pointer = event.clientX - svg.getBoundingClientRect().left;
    const at = runs.findIndex(({ time }) => x(time) >= pointer);
    if (at < 0) return;
    for (const name of ["x1", "x2"]) cursor.setAttribute(name, String(x(runs[at].time)));
    svg.append(cursor);
    describe(at);
  });
  svg.addEventListener("pointerleave", () => {
    cursor.remove();
    describe(runs.length - 1);
  });
  describe(runs.length - 1);
  target.replaceChildren(legend, svg);
}
