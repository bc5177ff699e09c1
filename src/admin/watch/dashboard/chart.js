// One uPlot chart. It draws every point, so no peak is averaged away, and reads one of them out.

import { element, find, show } from "./dom.js";
import { clock } from "./units.js";

/** @import { Point } from "./types.js" */

/**
 * @typedef {object} Series
 * @property {string} label
 * @property {string} hue
 * @property {(point: Point) => number | null} value
 * @property {boolean} [filled]
 */

/**
 * @typedef {object} Design
 * @property {string} selector
 * @property {Series[]} series the first has the peak
 * @property {(value: number) => string} format
 * @property {(highest: number) => number} top the axis's end
 * @property {boolean} [hasNoPeak]
 */

const HEIGHT = 130;
const SHORTEST_MILLIS = 60_000;
/** An hour has more points than pixels, so a pointer takes the highest point this near it. */
const REACH_PIXELS = { mouse: 2, touch: 10 };
const POINTS_A_PAGE = 12;

/** @param {string} name */
function colour(name) {
  return getComputedStyle(document.body).getPropertyValue(`--${name}`);
}

/**
 * @param {Design} design
 * @returns {import("uplot").Options}
 */
function options({ series, format, top }) {
  const axis = { stroke: () => colour("quiet"), font: "11px system-ui, sans-serif", ticks: { show: false } };
  return {
    width: 0,
    height: HEIGHT,
    ms: 1,
    padding: [8, 6, 0, 0],
    legend: { show: false },
    cursor: { show: false },
    scales: {
      x: { range: (_, first, last) => [Math.min(first, last - SHORTEST_MILLIS), last] },
      y: { range: (_, __, highest) => [0, top(highest ?? 0)] },
    },
    axes: [
      {
        ...axis,
        size: 22,
        grid: { show: false },
        splits: (_, __, first, last) => [0.15, 0.5, 0.85].map((share) => first + share * (last - first)),
        values: (_, times) => times.map((time) => clock(time).slice(0, times[1] - times[0] < 120_000 ? 8 : 5)),
      },
      {
        ...axis,
        size: 70,
        grid: { stroke: () => colour("rule"), width: 1 },
        splits: (_, __, ___, highest) => [0, highest / 2, highest],
        values: (_, levels) => levels.map((level) => (level === 0 ? "0" : format(level).replace(".0%", "%"))),
      },
    ],
    series: [
      {},
      ...series.map(({ hue, filled }) => ({
        width: 1.5,
        stroke: () => colour(hue),
        fill: () => (filled ? `${colour(hue)}22` : "transparent"),
        // A point between two gaps has no line to show it.
        points: { show: false, size: 4, fill: () => colour(hue), filter: lonePoints },
      })),
    ],
  };
}

/**
 * @param {import("uplot")} plot
 * @param {number} series
 */
function lonePoints(plot, series) {
  const has = (/** @type {number} */ at) => typeof plot.data[series][at] === "number";
  return [...plot.data[series]].flatMap((_, at) => (has(at) && !has(at - 1) && !has(at + 1) ? [at] : []));
}

/** To a keyboard and a screen reader it is a slider over time. */
export class Chart {
  /** @type {Point[]} */
  #points = [];
  #at = -1;
  #design;
  #choose;
  #plot;
  #slider = element("div", "chart");
  #marker = element("div", "marker");

  /**
   * @param {Design} design
   * @param {(time: number | null) => void} choose is told the reader's point; null is the latest
   */
  constructor(design, choose) {
    this.#design = design;
    this.#choose = choose;
    const section = find(design.selector);
    Object.assign(this.#slider, { tabIndex: 0, role: "slider", ariaLabel: section.querySelector("h3")?.textContent });
    this.#slider.setAttribute("aria-describedby", "chart-keys");
    section.append(element("div", "legend"), this.#slider, element("p", "peak"));
    this.#plot = new uPlot(options(design), [[], ...design.series.map(() => [])], this.#slider);
    this.#plot.over.append(this.#marker);
    new ResizeObserver(() => this.#plot.setSize({ width: this.#slider.clientWidth, height: HEIGHT })).observe(this.#slider);
    this.#slider.addEventListener("keydown", (event) => this.#onKey(event));
    this.#slider.addEventListener("pointerdown", (event) => this.#onPointer(event));
    this.#slider.addEventListener("pointermove", (event) => this.#onPointer(event));
    this.#slider.addEventListener("pointerleave", ({ pointerType }) => pointerType === "mouse" && choose(null));
    this.#slider.addEventListener("blur", () => this.#slider.matches(":hover") || choose(null));
  }

  /** @param {Point[]} points */
  draw(points) {
    const { selector, series, format, hasNoPeak } = this.#design;
    this.#points = points;
    this.#plot.setData([points.map(({ time }) => time), ...series.map(({ value }) => points.map(value))]);
    const peak = hasNoPeak ? undefined : this.#highest(points);
    const value = peak && series[0].value(peak);
    show(`${selector} .peak`, peak && value ? `Peak ${format(value)} at ${clock(peak.time)}` : "");
  }

  /** @param {number | null} time */
  readOut(time) {
    const { selector, series, format } = this.#design;
    const [points, last] = [this.#points, this.#points.length - 1];
    this.#at = time === null ? last : Math.max(0, points.findLastIndex((point) => point.time <= time));
    const point = points[this.#at];
    this.#marker.hidden = time === null || !point;
    if (!point) return show(`${selector} .legend`, "The first point comes in a few seconds.");

    const texts = series.map(({ value }) => value(point)).map((value) => (value === null ? "none" : format(value)));
    const entries = series.map(({ label, hue }, index) => element("span", hue, `${label} `, element("b", "", texts[index])));
    show(`${selector} .legend`, element("time", "", clock(point.time)), ...entries);
    const duration = Math.max(points[last].time - points[0].time, SHORTEST_MILLIS);
    this.#marker.style.right = `${((points[last].time - point.time) / duration) * 100}%`;
    const spoken = [clock(point.time), ...series.map(({ label }, index) => `${label} ${texts[index]}`)].join(", ");
    Object.assign(this.#slider, { ariaValueMin: 0, ariaValueMax: last, ariaValueNow: this.#at, ariaValueText: spoken });
  }

  /**
   * @param {Point[]} points
   * @returns {Point | undefined} the first of equals
   */
  #highest(points) {
    const height = (/** @type {Point} */ point) => this.#design.series[0].value(point) ?? -1;
    return points.toSorted((a, b) => height(b) - height(a))[0];
  }

  /** @param {PointerEvent} event */
  #onPointer({ clientX, pointerType }) {
    const pointer = clientX - this.#plot.over.getBoundingClientRect().left;
    const distance = (/** @type {Point} */ { time }) => Math.abs(this.#plot.valToPos(time, "x") - pointer);
    const nearest = this.#points.toSorted((a, b) => distance(a) - distance(b));
    const reach = pointerType === "mouse" ? REACH_PIXELS.mouse : REACH_PIXELS.touch;
    this.#choose((this.#highest(nearest.filter((point) => distance(point) <= reach)) ?? nearest[0])?.time ?? null);
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const [points, at] = [this.#points, this.#at];
    const timeAt = (/** @type {number} */ index) => points[Math.max(0, index)]?.time ?? null;
    /** @type {Record<string, number | null>} */
    const times = {
      ArrowLeft: timeAt(at - 1),
      ArrowRight: timeAt(at + 1),
      PageDown: timeAt(at - POINTS_A_PAGE),
      PageUp: timeAt(at + POINTS_A_PAGE),
      Home: timeAt(0),
      End: null,
      Escape: null,
      Enter: this.#highest(points)?.time ?? null,
    };
    if (!(event.key in times)) return;
    event.preventDefault();
    this.#choose(times[event.key]);
  }
}
