// Calls to the admin API, and the token that goes with them.

const DEADLINE_MILLIS = 5000;

/** The daemon answered, with a failure. */
export class Refusal extends Error {}

let wasRefused = false;

export function tokenState() {
  if (sessionStorage.getItem("token") !== null) return "held";
  return wasRefused ? "refused" : "none";
}

/** @param {string} token */
export function setToken(token) {
  // No header can carry the others, so `fetch` would fail as if the daemon were gone.
  wasRefused = !/^[ -~]+$/.test(token);
  if (wasRefused) sessionStorage.removeItem("token");
  else sessionStorage.setItem("token", token);
}

/**
 * @param {string} target
 * @param {RequestInit} [request]
 */
export async function call(target, request) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(target, { ...request, headers: token ? { Authorization: `Bearer ${token}` } : {} });
  if (response.ok) return response;
  if (response.status === 401 && token !== null && token === sessionStorage.getItem("token")) {
    sessionStorage.removeItem("token");
    wasRefused = true;
  }
  const failure = await response.json().catch(() => null);
  throw new Refusal(failure?.error ?? `status ${response.status}`);
}

/**
 * For the figures, which need no token.
 * @param {string} target
 * @returns {Promise<unknown>}
 */
export async function get(target) {
  const token = sessionStorage.getItem("token");
  try {
    return await (await call(target, { signal: AbortSignal.timeout(DEADLINE_MILLIS) })).json();
  } catch (error) {
    if (token !== sessionStorage.getItem("token")) return get(target);
    throw error;
  }
}

/**
 * @param {string} target
 * @param {object} body
 * @param {AbortSignal} signal
 * @returns {Promise<unknown>}
 */
export async function post(target, body, signal) {
  return (await call(target, { method: "POST", body: JSON.stringify(body), signal })).json();
}

/**
 * Reads an answer of JSON lines, and hangs up after `most` of them.
 * @param {string} target
 * @param {number} most
 * @param {AbortSignal} signal
 * @returns {Promise<unknown[]>}
 */
export async function lines(target, most, signal) {
  const reader = (await call(target, { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
  const found = [];
  let unfinished = "";
  while (reader && found.length < most) {
    const { value, done } = await reader.read();
    if (done) break;
    const texts = (unfinished + value).split("\n");
    unfinished = texts.pop() ?? "";
    found.push(...texts.filter(Boolean).map((text) => JSON.parse(text)));
  }
  await reader?.cancel();
  if (found.at(-1)?.error) throw new Refusal(found.at(-1).error);
  return found.slice(0, most);
}
