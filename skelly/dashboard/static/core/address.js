// The view, kept in the URL's hash so that a link, a reload or Back shows the same thing.
import { h } from "preact";
import { Store, useStore } from "#core/store.js";

/** @typedef {Readonly<Record<string, string | undefined>>} Address */
/** @typedef {Record<string, string | number | null | undefined>} Changes Empty removes a key. */

/** @returns {Address} */
const read = () => Object.fromEntries(new URLSearchParams(globalThis.location?.hash.slice(1)));

export const address = new Store(read());
globalThis.addEventListener?.("hashchange", () => address.set(read()));

export const useAddress = () => useStore(address);

/** The link to the view with these changes. @param {Changes} changes */
export function href(changes) {
  const entries = Object.entries({ ...address.value, ...changes });
  const kept = entries.flatMap(([key, value]) => ((value ?? "") === "" ? [] : [[key, `${value}`]]));
  return `#${new URLSearchParams(kept)}`;
}

/** Change the view. Only a `step` is one that Back undoes. @param {Changes} changes */
export function update(changes, { step = false } = {}) {
  history[step ? "pushState" : "replaceState"](step ? null : history.state, "", href(changes));
  address.set(read());
}

/** Read a list of names, which may hold commas. @param {string | undefined} text @returns {string[]} */
export function readList(text) {
  try {
    const items = JSON.parse(text ?? "[]");
    return Array.isArray(items) ? items.filter((item) => typeof item === "string") : [];
  } catch {
    return [];
  }
}

/** @param {readonly string[]} items */
export const writeList = (items) => (items.length ? JSON.stringify(items) : null);

/**
 * @param {{to: Changes, class?: string, title?: string, id?: string, "aria-current"?: "page",
 *   children?: import("preact").ComponentChildren}} props
 */
export function Link({ to, ...attributes }) {
  useAddress();
  return h("a", { ...attributes, href: href(to) });
}
