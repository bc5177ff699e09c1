// Builds elements. Strings only ever become text nodes, so a URL can never become markup.

/** @typedef {Node | string} Content */

/** @param {string} selector */
export function find(selector) {
  const found = document.querySelector(selector);
  if (!(found instanceof HTMLElement)) throw new Error(`the page has no ${selector}`);
  return found;
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {...Content} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * Replaces an element's content, unless the reader is selecting it to copy.
 * @param {string} selector
 * @param {...Content} children
 */
export function show(selector, ...children) {
  const target = find(selector);
  const selection = getSelection();
  if (selection?.type === "Range" && target.contains(selection.anchorNode)) return;
  target.replaceChildren(...children);
}

/**
 * One of the daemon's own sentences, in which backticks mark code.
 * @param {string} sentence
 */
export function prose(sentence) {
  return sentence.split("`").map((part, index) => (index % 2 ? element("code", "", part) : part));
}

/**
 * @param {HTMLElement} meter
 * @param {number | null} share
 */
export function setMeter(meter, share) {
  meter.style.setProperty("--share", `${(share ?? 0) * 100}%`);
  return meter;
}

/**
 * A figure with a small bar beside it.
 * @param {string} hue
 * @param {number | null} share
 * @param {string} text
 */
export function gauge(hue, share, text) {
  return element("div", "gauge", setMeter(element("div", `meter ${hue}`), share), element("span", "", text));
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {string} whenEmpty
 * @param {[heading: string, className: string, cell: (row: Row) => Content | Content[]][]} columns
 */
export function table(rows, whenEmpty, columns) {
  if (rows.length === 0) return element("p", "", whenEmpty);
  const head = columns.map(([heading, className]) => element("th", className, heading));
  const body = rows.map((row) =>
    element("tr", "", ...columns.map(([, className, cell]) => element("td", className, ...[cell(row)].flat()))),
  );
  return element("table", "", element("tr", "", ...head), ...body);
}
