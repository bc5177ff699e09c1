// Figures as people read them. `null` is a figure with nothing to measure.

const NOTHING = "–";
/** The last bound of the daemon's histograms, which know nothing past it. */
const LONGEST_SECONDS = 10;

/**
 * @param {number} value
 * @param {number} step
 * @param {string[]} units
 */
function scaled(value, step, units) {
  let index = 0;
  for (; value >= 999.5 && index < units.length - 1; index++) value /= step;
  return `${Number(value.toPrecision(3))}${units[index]}`;
}

/** @param {number} value */
export function bytes(value) {
  return scaled(Math.round(value), 1024, [" B", " KiB", " MiB", " GiB", " TiB", " PiB"]);
}

/** @param {number} value */
export function count(value) {
  return scaled(value, 1000, ["", "k", "M", "G"]);
}

/** @param {number | null} ratio */
export function percent(ratio) {
  return ratio === null ? NOTHING : `${(ratio * 100).toFixed(1)}%`;
}

/** @param {number | null} seconds */
export function latency(seconds) {
  if (seconds === null) return NOTHING;
  if (seconds <= 0.0001) return "<0.1 ms";
  const millis = Number((seconds * 1000).toPrecision(2));
  return millis < 1000 ? `${millis} ms` : `${millis / 1000} s`;
}

/** @param {number} seconds */
export function span(seconds) {
  /** @type {[number, string][]} */
  const units = [[86400, "days"], [3600, "hours"], [60, "min"]];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.round(seconds / size)} ${unit}`;
}

/** @param {number | null} seconds from a histogram */
export function quantile(seconds) {
  return seconds !== null && seconds >= LONGEST_SECONDS ? `> ${LONGEST_SECONDS} s` : latency(seconds);
}

/** @param {number} time in milliseconds since the Unix epoch */
export function clock(time) {
  return new Date(time).toTimeString().slice(0, 8);
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function plural(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}
