// Answers that come as changes to the previous one; see changes.py.
import { ask, isLive } from "#core/source.js";

/**
 * @typedef {object} Changes
 * @property {string} mark
 * @property {Record<string, any>} whole
 * @property {Record<string, Record<string, any>>} entries
 * @property {Record<string, string[]>} removed
 */

/** What did not change keeps its identity, so that nothing is drawn again for it.
 * @param {Record<string, any>} before @param {Changes} changes */
export function patched(before, { whole, entries, removed }) {
  const after = { ...before, ...whole };
  for (const [name, changed] of Object.entries(entries)) {
    after[name] = { ...before[name], ...changed };
    for (const key of removed[name]) delete after[name][key];
  }
  return after;
}

/** Make a stand-in for `ask` that remembers its last reply. @returns {typeof ask} */
export function askingForChanges() {
  let latest = { mark: "", document: {} };
  return async (name, query, signal) => {
    if (!isLive()) return ask(name, query, signal);
    const base = latest;
    const changes = await ask(name, { ...query, since: base.mark }, signal);
    latest = { mark: changes.mark, document: patched(base.document, changes) };
    return latest.document;
  };
}
