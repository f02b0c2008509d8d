// Talking to the server, and knowing whether what the page shows is still true.
import { about } from "#core/about.js";
import { decode } from "#core/json.js";
import { Store } from "#core/store.js";

/**
 * @typedef {object} Connection
 * @property {"connecting" | "live" | "updating" | "lost" | "replaced"} state
 * @property {number} trueAt When the page was last known to be up to date, in milliseconds.
 * @property {string} reason What the server said, if it is why the page is not live.
 */

const POLL_MS = 1000;
const POLL_TIMEOUT_MS = 4000;
const MAX_ADDRESS = 2000;
// A browser opens six connections to a server. The rest are for the poll and for images.
const MAX_REQUESTS = 4;
const REPLACED = 409;
// A proxy sends these when the server behind it is gone.
const UNREACHED = [502, 503, 504];

/** The server's own reply that it cannot do what was asked. */
export class Refusal extends Error {
  /** @param {string} message @param {number} status */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const version = new Store(/** @type {string | null} */ (null));
export const connection = new Store(
  /** @type {Connection} */ ({ state: "connecting", trueAt: Date.now(), reason: "" }),
);

/** @type {Omit<Connection, "trueAt">} What the last poll found. */
let polled = { state: "connecting", reason: "" };
let trueAt = Date.now();
/** @type {Set<object>} The answers that are late. */
const late = new Set();
let wake = () => {};

function show() {
  const state = polled.state === "live" && late.size ? "updating" : polled.state;
  const { value } = connection;
  if (state !== value.state || polled.reason !== value.reason) {
    connection.set({ state, trueAt, reason: polled.reason });
  }
}

/** While anything is late, the page does not claim to be live. @param {object} what @param {boolean} isLate */
export function setLate(what, isLate) {
  if (isLate) late.add(what);
  else late.delete(what);
  show();
}

/**
 * Send one request. It throws a `Refusal`, or else the browser's error if no whole reply came.
 * @param {string} path @param {Record<string, string>} fields
 * @param {RequestInit & {timeoutMs: number}} options
 * @returns {Promise<any>} Null for a reply with no content.
 */
export async function request(path, fields, { timeoutMs, signal, ...options }) {
  const address = `${path}?${new URLSearchParams({ id: about.id ?? "", ...fields })}`;
  const signals = [AbortSignal.timeout(timeoutMs), ...(signal ? [signal] : [])];
  const response = await fetch(address, { ...options, signal: AbortSignal.any(signals) });
  if (response.status === 204) return null;
  if (response.ok) return decode(await response.json());
  if (UNREACHED.includes(response.status)) throw new Error(response.statusText);
  throw new Refusal((await response.text()) || response.statusText, response.status);
}

let free = MAX_REQUESTS;
/** @type {(() => void)[]} */
const waiting = [];

/**
 * Ask for an answer once, when a connection is free.
 * @param {string} name @param {unknown} query @param {number} timeoutMs @param {AbortSignal} [signal]
 */
export async function requestAnswer(name, query, timeoutMs, signal) {
  if (free) free--;
  else await new Promise((resolve) => waiting.push(() => resolve(null)));
  try {
    const q = JSON.stringify(query);
    return await (encodeURIComponent(q).length > MAX_ADDRESS
      ? request(`api/${name}`, {}, { method: "POST", body: q, timeoutMs, signal })
      : request(`api/${name}`, { q }, { timeoutMs, signal }));
  } finally {
    const next = waiting.shift();
    if (next) next();
    else free++;
  }
}

/** Whether an error only means that this page's server is not there now. @param {unknown} error */
export const isUnreached = (error) =>
  !(error instanceof Refusal) || error.status === REPLACED || error.status === 403;

async function poll() {
  try {
    const since = version.value ?? "";
    const reply = await request("api/version", { since }, { timeoutMs: POLL_TIMEOUT_MS });
    if (reply?.version) version.set(reply.version);
    polled = { state: reply?.version === null ? "updating" : "live", reason: "" };
    if (polled.state === "live" && !late.size) trueAt = Date.now();
  } catch (error) {
    const refusal = error instanceof Refusal ? error : null;
    const state = refusal?.status === REPLACED ? "replaced" : "lost";
    polled = { state, reason: refusal?.message ?? "" };
  }
  show();
}

/** Look for changes without waiting for the next poll. */
export const pollNow = () => wake();

/** Poll for ever, one request at a time, and rest while the tab is hidden. */
export async function followServer() {
  document.addEventListener("visibilitychange", () => {
    if (!document.hidden && polled.state === "live") polled = { state: "updating", reason: "" };
    show();
    pollNow();
  });
  for (;;) {
    const woken = new Promise((resolve) => {
      wake = () => resolve(null);
    });
    if (!document.hidden || polled.state === "connecting") await poll();
    const timer = document.hidden ? undefined : setTimeout(wake, POLL_MS);
    await woken;
    clearTimeout(timer);
  }
}
