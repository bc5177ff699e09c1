// Builds elements. Strings only ever become text nodes, so a URL can never become markup.

/** @typedef {Node | string} Content */

/**
 * @template Row
 * @typedef {[heading: string, className: string, cell: (row: Row) => Content | Content[]]} Column
 */

const ROWS = 8;

/** @param {string} selector */
export function find(selector) {
  const found = document.querySelector(selector);
  if (!(found instanceof HTMLElement)) throw new Error(`the page has no ${selector}`);
  return found;
}

/** @param {string} selector */
export function field(selector) {
  return /** @type {HTMLInputElement} */ (find(selector));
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
 * It has no listener of its own, since `show` may keep an older button in its place. See `onAction`.
 * @param {string} action
 * @param {string} value
 * @param {string} text
 * @param {string} [label] for a screen reader
 */
export function button(action, value, text, label = text) {
  const made = element("button", "", text);
  Object.assign(made.dataset, { action, value });
  made.ariaLabel = label;
  return made;
}

/**
 * @param {string} action
 * @param {(value: string) => void} act
 */
export function onAction(action, act) {
  addEventListener("click", ({ target }) => {
    if (target instanceof HTMLElement && target.dataset.action === action) act(target.dataset.value ?? "");
  });
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function copyAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The content security policy refuses a style attribute, but not this.
    if (name === "style" && old instanceof HTMLElement) old.style.cssText = value;
    else old.setAttribute(name, value);
  }
}

/**
 * @param {Node} parent
 * @param {Node[]} children
 */
function patch(parent, children) {
  const olds = [...parent.childNodes];
  olds.slice(children.length).forEach((old) => old.remove());
  children.forEach((fresh, index) => {
    const old = olds[index];
    if (!old) parent.appendChild(fresh);
    else if (old.nodeName !== fresh.nodeName) old.replaceWith(fresh);
    else if (old instanceof Element && fresh instanceof Element) {
      copyAttributes(old, fresh);
      patch(old, [...fresh.childNodes]);
    } else if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  });
}

/**
 * Changes only what differs, so that a selection, the focus and a screen reader's place all survive.
 * @param {string} selector
 * @param {...Content} children
 */
export function show(selector, ...children) {
  const [target, focused] = [find(selector), document.activeElement];
  const held = focused instanceof HTMLElement && target.contains(focused) ? { ...focused.dataset } : {};
  patch(target, [...element("div", "", ...children).childNodes]);
  // The focus follows its row to a new rank.
  const isHeld = (/** @type {HTMLElement} */ { dataset }) => dataset.action === held.action && dataset.value === held.value;
  if (held.action && !isHeld(/** @type {HTMLElement} */ (document.activeElement))) {
    [...target.querySelectorAll("button")].find(isHeld)?.focus({ preventScroll: true });
  }
}

/**
 * One of the daemon's own sentences, in which backticks mark code.
 * @param {string} sentence
 */
export function prose(sentence) {
  return sentence.split("`").map((part, index) => (index % 2 ? element("code", "", part) : part));
}

/** @param {string} text */
export function url(text) {
  return element("code", "url", text);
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
 * @param {string} name for a screen reader
 * @param {Row[]} rows
 * @param {Column<Row>[]} columns
 */
export function table(name, rows, columns) {
  const head = columns.map(([heading, className]) => Object.assign(element("th", className, heading), { scope: "col" }));
  const body = rows.map((row) =>
    element("tr", "", ...columns.map(([, className, cell]) => element("td", className, ...[cell(row)].flat()))),
  );
  const made = element("table", "", element("thead", "", element("tr", "", ...head)), element("tbody", "", ...body));
  made.ariaLabel = name;
  return made;
}

/** The tables that show all their rows. */
const expanded = new Set();

/** @param {string} selector */
export function toggleRows(selector) {
  if (!expanded.delete(selector)) expanded.add(selector);
}

/**
 * Shows the first rows, and says so if there are more.
 * @template Row
 * @param {string} selector
 * @param {Row[]} rows
 * @param {string} whenEmpty
 * @param {Column<Row>[]} columns
 */
export function showTable(selector, rows, whenEmpty, columns) {
  if (rows.length === 0) return show(selector, element("p", "", whenEmpty));
  const name = find(selector).closest("section")?.querySelector("h3")?.textContent ?? "";
  const [shown, verb] = expanded.has(selector) ? [rows, "Show fewer"] : [rows.slice(0, ROWS), "Show all"];
  const more = element("p", "", `${shown.length} of ${rows.length} `, button("rows", selector, verb, `${verb}: ${name}`));
  show(selector, table(name, shown, columns), ...(rows.length > ROWS ? [more] : []));
}
