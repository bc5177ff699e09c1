// Polls the daemon, and says so whenever the figures are not live.

import { Refusal, get, setToken, tokenState } from "./api.js";
import { field, find, onAction, show, toggleRows } from "./dom.js";
import { showHealth } from "./health.js";
import { showHistory } from "./history.js";
import { showPanels } from "./panels.js";
import { startTools } from "./tools.js";
import { clock } from "./units.js";

/** @import { Point, Stats } from "./types.js" */

const POLL_MILLIS = 2000;
const HOUR_MILLIS = 3_600_000;

/** @type {Point[]} */
let points = [];
/** @type {Stats | null} */
let stats = null;
let isPaused = false;

/** The link's fragment is sent to no server. It leaves the address bar, where others might see it. */
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return;
  setToken(token);
  history.replaceState(null, "", location.pathname);
}

/**
 * @param {string} state
 * @param {string} text
 * @param {string} [notice]
 */
function showState(state, text, notice = "") {
  document.body.dataset.state = state;
  show("#state", text);
  show("#gone", notice);
  find("#gone").hidden = notice === "";
}

/** @param {unknown} error */
function showFailure(error) {
  const what = error instanceof Refusal ? `The admin port refuses this page: ${error.message}.` : "The daemon is not answering.";
  const figures = stats ? `These figures are from ${clock(stats.snapshot.time)}.` : "";
  const state = error instanceof Refusal ? "refused" : "not answering";
  document.title = `larder: ${state}`;
  showState("gone", state, `${what} ${figures} Still trying.`);
}

function showStats() {
  if (!stats) return;
  const verdict = showHealth(stats);
  document.title = verdict ? `larder: ${verdict}` : "larder";
  showPanels(stats);
  showHistory(points);
}

async function refresh() {
  const answers = await Promise.all([get("stats"), get(`history?after=${points.at(-1)?.time ?? 0}`)]).catch((error) => {
    if (!isPaused) showFailure(error);
  });
  document.body.dataset.token = tokenState();
  if (!answers || isPaused) return;
  const [latest, fresh] = /** @type {[Stats, Point[]]} */ (answers);
  const oldest = Math.max(latest.snapshot.start_time * 1000, (fresh.at(-1)?.time ?? 0) - HOUR_MILLIS);
  points = [...points, ...fresh].filter(({ time }) => time >= oldest);
  stats = latest;
  showState("live", "live");
  showStats();
}

async function poll() {
  if (!isPaused) await refresh().catch(reportError);
  setTimeout(poll, POLL_MILLIS);
}

onAction("pause", () => {
  isPaused = !isPaused;
  show("#pause", isPaused ? "Resume" : "Pause");
  showState("paused", isPaused ? `paused at ${clock(stats?.snapshot.time ?? Date.now())}` : "connecting");
});
onAction("rows", (selector) => {
  toggleRows(selector);
  showStats();
});
find("#ranking").addEventListener("change", showStats);
find("#locked form").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(field("#token").value.trim());
  field("#token").value = "";
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", showStats);
addEventListener("hashchange", takeToken);
takeToken();
startTools();
await poll();
