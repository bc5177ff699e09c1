// What the token allows: explain a URL, list a prefix, and purge after a preview.

import { Refusal, lines, post } from "./api.js";
import { button, element, field, find, onAction, table, url } from "./dom.js";
import { explained, freshness, size } from "./explain.js";
import { bytes, plural } from "./units.js";

/** @import { Content } from "./dom.js" */
/** @import { Explanation, Purged, StoredObject } from "./types.js" */

const MOST_LISTED = 200;
/** Longer than the daemon waits for an origin by default. */
const DEADLINE_MILLIS = 150_000;

/**
 * What each tool is waiting for.
 * @type {Map<string, AbortController>}
 */
const running = new Map();

/**
 * The purge whose preview is on the page. Nothing else can be confirmed.
 * @type {object | null}
 */
let previewed = null;

/** @param {string} tool */
function reset(tool) {
  running.get(tool)?.abort();
  find(`#${tool}-result`).replaceChildren();
}

/**
 * Shows what `work` gives, or why it failed, and moves the focus there for a screen reader to read.
 * @param {string} tool
 * @param {(signal: AbortSignal) => Promise<Content[]>} work
 */
async function run(tool, work) {
  reset(tool);
  const [result, own] = [find(`#${tool}-result`), new AbortController()];
  running.set(tool, own);
  result.append(element("p", "", "Asking the daemon…"));
  const content = await work(AbortSignal.any([own.signal, AbortSignal.timeout(DEADLINE_MILLIS)])).catch((error) => [
    element("p", "faulty", error instanceof Refusal ? `Failed: ${error.message}` : "The daemon did not answer."),
  ]);
  if (own.signal.aborted) return;
  result.replaceChildren(...content);
  result.focus();
}

function explain() {
  const headers = field("#explain-headers").value.split("\n").filter((line) => line.trim());
  const question = { url: field("#explain-url").value, headers, fetch: field("#explain-fetch").checked };
  const caveat = "Part of this URL was hidden as a possible secret. Put it back for a true answer.";
  return run("explain", async (signal) => [
    explained(/** @type {Explanation} */ (await post("explain", question, signal))),
    ...(question.url.includes("REDACTED") ? [element("p", "", caveat)] : []),
  ]);
}

function list() {
  const query = new URLSearchParams({ prefix: field("#list-prefix").value });
  return run("list", async (signal) => {
    const found = /** @type {StoredObject[]} */ (await lines(`objects?${query}`, MOST_LISTED + 1, signal));
    if (found.length === 0) return [element("p", "", "Nothing is stored under this prefix.")];
    const objects = found.slice(0, MOST_LISTED).sort((a, b) => a.url.localeCompare(b.url));
    const cut = `Only ${MOST_LISTED} objects are shown, and there are more. Narrow the prefix, or run larder ls.`;
    return [
      element("p", "", found.length > MOST_LISTED ? cut : `${plural(found.length, "object")}.`),
      table("Stored objects", objects, [
        ["URL", "text", (it) => [url(it.url), element("small", "", [it.status, size(it), freshness(it), it.variant].filter(Boolean).join(", "))]],
        ["Action", "", (it) => button("explain", it.url, "Explain", `Explain ${it.url}`)],
      ]),
    ];
  });
}

/** @param {Purged} purged */
function amount({ objects, bytes: size }) {
  return `${plural(objects, "object")} (${bytes(size)})`;
}

function preview() {
  const [kind, target, soft] = [field("#purge-kind").value, field("#purge-target").value.trim(), field("#purge-soft").checked];
  const order = { [kind]: [target], soft };
  previewed = null;
  return run("purge", async (signal) => {
    const found = /** @type {Purged} */ (await post("purge", { ...order, dry_run: true }, signal));
    previewed = order;
    const confirm = button("purge", "", soft ? "Mark stale" : "Purge", `${soft ? "Mark stale" : "Purge"} ${target}`);
    confirm.className = "danger";
    const text = `This would ${soft ? "mark stale" : "remove"} ${amount(found)} on this node. In a fleet it reaches every node.`;
    return [element("p", "", text), element("div", "row", confirm, button("cancel", "", "Cancel"))];
  });
}

function purge() {
  const order = previewed;
  previewed = null;
  if (!order) return;
  // Once it is sent, its outcome must be shown, whatever is typed meanwhile.
  field("#purge-form fieldset").disabled = true;
  run("purge", async (signal) => {
    const purged = /** @type {Purged} */ (await post("purge", order, signal));
    reset("list");
    return [element("p", "", `${purged.soft ? "Marked stale" : "Purged"} ${amount(purged)}.${purged.fleet ? " The fleet was told." : ""}`)];
  }).finally(() => (field("#purge-form fieldset").disabled = false));
}

function cancel() {
  previewed = null;
  reset("purge");
}

export function startTools() {
  for (const [tool, act] of Object.entries({ explain, list, purge: preview })) {
    find(`#${tool}-form`).addEventListener("submit", (event) => {
      event.preventDefault();
      act();
    });
  }
  find("#purge-form").addEventListener("input", cancel);
  onAction("purge", purge);
  onAction("cancel", () => {
    cancel();
    find("#purge-target").focus();
  });
  onAction("explain", (target) => {
    field("#explain-url").value = target;
    // A GET can act on an origin, so a row's button never sends one.
    field("#explain-fetch").checked = false;
    find("#explain-form").scrollIntoView();
    explain();
  });
}
