// Where answers come from: the server, or the data inside a report file.
import { useEffect, useRef, useState } from "preact/hooks";
import { decode } from "#core/json.js";
import { Store, useStore } from "#core/store.js";

/** @typedef {Record<string, unknown>} Query Plain JSON. */
/** @typedef {Record<string, any>} ReportFile Each part's snapshot, by its name in answers/. */
/** @typedef {Record<string, (file: ReportFile, query: any) => unknown>} Offline */
/**
 * @template T
 * @typedef {object} Answer
 * @property {T | undefined} value The latest reply, which is of an earlier query while `isStale`.
 * @property {string | null} error Why this query was refused. There is then no value.
 * @property {boolean} isStale
 */

const POLL_MS = 1000;

/** @type {{file: ReportFile, answers: Offline} | null} */
let snapshot = null;
const version = new Store("");

/** Answer from a report file. @param {ReportFile} file @param {Offline} answers */
export function readFrom(file, answers) {
  snapshot = { file, answers };
}

export const isLive = () => snapshot === null;

/** @param {string} name @param {Query} query @param {AbortSignal} [signal] @returns {Promise<any>} */
export async function ask(name, query, signal) {
  if (snapshot) return snapshot.answers[name](snapshot.file, query);
  const address = `api/${name}?${new URLSearchParams({ q: JSON.stringify(query) })}`;
  const response = await fetch(address, { signal });
  if (!response.ok) throw new Error((await response.text()) || response.statusText);
  return decode(await response.json());
}

export async function followServer() {
  for (;;) {
    await ask("version", {}).then(
      (reply) => version.set(reply.version),
      () => {},
    );
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

/**
 * Ask, and ask again whenever the project changes.
 * @param {string} name
 * @param {Query | null} query Null asks nothing.
 * @param {string} [revision] Ask again only when this changes, and not with the whole project.
 * @returns {Answer<any>}
 */
export function useAnswer(name, query, revision) {
  const latest = useStore(version);
  const key = JSON.stringify([name, query]);
  const wanted = revision ?? latest;
  const [reply, setReply] = useState({ key: "", revision: "", value: undefined, error: null });
  const asking = useRef(/** @type {{key: string, stop: AbortController} | null} */ (null));
  useEffect(() => {
    if (asking.current?.key === key || (reply.key === key && reply.revision === wanted)) return;
    asking.current?.stop.abort();
    asking.current = null;
    const [name, query] = JSON.parse(key);
    if (query === null) return;
    const stop = new AbortController();
    asking.current = { key, stop };
    ask(name, query, stop.signal)
      .then(
        (value) => ({ value, error: null }),
        (error) => ({ value: undefined, error: error.message }),
      )
      .then((outcome) => {
        if (stop.signal.aborted) return;
        asking.current = null;
        setReply({ key, revision: wanted, ...outcome });
      });
  }, [key, wanted, reply]);
  useEffect(() => () => asking.current?.stop.abort(), []);
  const isStale = reply.key !== key;
  return { value: reply.value, error: isStale ? null : reply.error, isStale };
}
