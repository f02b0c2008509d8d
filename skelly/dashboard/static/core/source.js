// Where answers come from: the server, or the data inside a report file.
import { useEffect, useMemo, useState } from "preact/hooks";
import { isUnreached, Refusal, requestAnswer, setLate, version } from "#core/connection.js";

/** @typedef {Record<string, unknown>} Query Plain JSON. */
/** @typedef {Record<string, any>} ReportFile Each part's snapshot, by its name in answers/. */
/** @typedef {Record<string, (file: ReportFile, query: any) => unknown>} Offline */
/** @typedef {(name: string, query: any, signal?: AbortSignal) => Promise<any>} Fetcher */
/**
 * @template T
 * @typedef {object} Answer
 * @property {T | undefined} value The latest reply, which is of an earlier query while `isStale`.
 * @property {string | null} error Why this query was refused. There is then no value.
 * @property {boolean} isStale
 */
/** @typedef {{key: string, value: any, error: string | null}} Reply */

const FIRST_TIMEOUT_MS = 15_000;
const RETRY_MS = 1000;
const RETRY_FAULT_MS = 5000;
const LATE_MS = 2500;

/** @type {{file: ReportFile, answers: Offline} | null} */
let snapshot = null;

/** Answer from a report file. @param {ReportFile} file @param {Offline} answers */
export function readFrom(file, answers) {
  snapshot = { file, answers };
}

export const isLive = () => snapshot === null;

/**
 * Get one answer, trying for as long as the server cannot be reached. It throws if the server
 * refuses, or once `signal` aborts.
 * @type {Fetcher}
 */
export async function ask(name, query, signal) {
  if (snapshot) return snapshot.answers[name](snapshot.file, query);
  const attempt = {};
  const timer = setTimeout(() => setLate(attempt, true), LATE_MS);
  try {
    for (let timeoutMs = FIRST_TIMEOUT_MS; ; ) {
      try {
        return await requestAnswer(name, query, timeoutMs, signal);
      } catch (error) {
        if (signal?.aborted || !isUnreached(error)) throw error;
        // The answer may really take that long.
        if (/** @type {Error} */ (error).name === "TimeoutError") timeoutMs *= 2;
      }
      setLate(attempt, true);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  } finally {
    clearTimeout(timer);
    setLate(attempt, false);
  }
}

/**
 * Keeps one answer up to date. A new query cancels the request in flight, so that its reply cannot
 * win. A new revision waits for it, so that a project that changes quickly still gets drawn.
 */
export class Follower {
  /** @type {{key: string, revision: string | null, fetcher: Fetcher} | null} */
  #wanted = null;
  /** @type {{key: string, revision: string | null} | null} What is shown, or is on its way. */
  #asked = null;
  /** @type {AbortController | null} */
  #flight = null;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #retry;
  #onReply;

  /** @param {(reply: Reply) => void} onReply */
  constructor(onReply) {
    this.#onReply = onReply;
  }

  /** @param {string} key The name and the query, as JSON.
   * @param {string | null} revision @param {Fetcher} fetcher */
  want(key, revision, fetcher) {
    if (key !== this.#wanted?.key) this.stop();
    this.#wanted = { key, revision, fetcher };
    this.#catchUp();
  }

  stop() {
    this.#flight?.abort();
    clearTimeout(this.#retry);
    setLate(this, false);
    // A reply that is shown still holds when a chart scrolls back into view.
    if (this.#flight || this.#retry) this.#asked = null;
    this.#wanted = this.#flight = null;
    this.#retry = undefined;
  }

  async #catchUp() {
    const wanted = this.#wanted;
    if (!wanted || this.#flight) return;
    if (this.#asked?.key === wanted.key && this.#asked.revision === wanted.revision) return;
    const [name, query] = JSON.parse(wanted.key);
    if (query === null) return;
    clearTimeout(this.#retry);
    this.#retry = undefined;
    const flight = new AbortController();
    [this.#asked, this.#flight] = [wanted, flight];
    /** @type {Reply} */
    const reply = { key: wanted.key, value: undefined, error: null };
    try {
      reply.value = await wanted.fetcher(name, query, flight.signal);
    } catch (error) {
      if (flight.signal.aborted) return;
      reply.error = /** @type {Error} */ (error).message;
      if (error instanceof Refusal && error.status >= 500) {
        this.#retry = setTimeout(() => this.#askAgain(), RETRY_FAULT_MS);
      }
    }
    if (flight.signal.aborted) return;
    this.#flight = null;
    setLate(this, this.#retry !== undefined);
    this.#onReply(reply);
    this.#catchUp();
  }

  #askAgain() {
    this.#asked = null;
    this.#catchUp();
  }
}

/**
 * Ask, and ask again whenever the project changes.
 * @param {string} name
 * @param {Query | null} query Null asks nothing.
 * @param {string} [revision] Ask again only when this changes, and not with the whole project.
 * @param {Fetcher} [fetcher] What to call in place of `ask`.
 * @returns {Answer<any>}
 */
export function useAnswer(name, query, revision, fetcher = ask) {
  const [reply, setReply] = useState(
    /** @type {Reply} */ ({ key: "", value: undefined, error: null }),
  );
  const follower = useMemo(() => new Follower(setReply), []);
  const key = JSON.stringify([name, query]);
  const isStale = reply.key !== key;
  const error = isStale ? null : reply.error;
  // Any change may mend a refusal, whatever the revision says.
  const pinned = error === null ? revision : undefined;
  useEffect(() => {
    const follow = () => {
      // Until the first poll, there is no version to compare later ones with.
      if (snapshot || version.value !== null) {
        follower.want(key, pinned ?? `${revision} ${version.value}`, fetcher);
      }
    };
    follow();
    return version.subscribe(follow);
  }, [follower, key, revision, pinned, fetcher]);
  useEffect(() => () => follower.stop(), [follower]);
  return { value: reply.value, error, isStale };
}
