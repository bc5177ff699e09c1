// Polls the daemon, and says so when it stops answering.

import { find, show } from "./dom.js";
import { showHistory } from "./history.js";
import { showStats } from "./panels.js";

/** @import { Point, Stats } from "./api.js" */

const POLL_MILLIS = 2000;
const DEADLINE_MILLIS = 5000;
const HOUR_MILLIS = 3_600_000;

/** @type {Point[]} */
let points = [];
/** @type {Date | null} */
let lastHeard = null;

/** The link's fragment is sent to no server. It leaves the address bar, where others might see it. */
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  sessionStorage.setItem("token", token);
  history.replaceState(null, "", location.pathname);
}

/**
 * @param {string} target
 * @returns {Promise<unknown>}
 */
async function get(target) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(target, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(DEADLINE_MILLIS),
  });
  if (response.status === 401 && token) {
    // A restarted daemon has a new token; the totals need none.
    sessionStorage.removeItem("token");
    return get(target);
  }
  if (!response.ok) throw new Error(`${target} answered ${response.status}`);
  return response.json();
}

/** @param {boolean} isLive */
function showState(isLive) {
  document.body.dataset.state = isLive ? "live" : "gone";
  document.title = isLive ? "larder" : "larder is not answering";
  show("#state", isLive ? "live" : "not answering");
  const figures = lastHeard ? `These figures are from ${lastHeard.toLocaleTimeString()}.` : "";
  const notice = isLive ? "" : `The daemon is not answering. ${figures} Still trying.`;
  // A screen reader speaks an alert each time that it is set.
  if (find("#gone").textContent !== notice) show("#gone", notice);
  find("#gone").hidden = isLive;
}

async function poll() {
  const answers = await Promise.all([get("stats"), get(`history?after=${points.at(-1)?.time ?? 0}`)]).catch(() => null);
  setTimeout(poll, POLL_MILLIS);
  showState(answers !== null);
  if (!answers) return;
  const [stats, fresh] = /** @type {[Stats, Point[]]} */ (answers);
  lastHeard = new Date();
  showStats(stats);
  find("#locked").hidden = sessionStorage.getItem("token") !== null;

  const oldest = Math.max(stats.snapshot.start_time * 1000, (fresh.at(-1)?.time ?? 0) - HOUR_MILLIS);
  points = [...points, ...fresh].filter(({ time }) => time >= oldest);
  if (fresh.length > 0 || points.length === 0) showHistory(points);
}

addEventListener("hashchange", takeToken);
addEventListener("resize", () => showHistory(points));
takeToken();
await poll();
