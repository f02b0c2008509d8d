// Pins and columns, which come back when a project is opened again with a bare address.
import { useLayoutEffect } from "preact/hooks";
import { address, update } from "#core/address.js";

/** @typedef {"pins" | "columns"} Setting */

/** @type {Setting[]} */
const SETTINGS = ["pins", "columns"];
const wasBare = Object.keys(address.value).length === 0;

/** Storage may be forbidden or full, and the address holds the view all the same.
 * @template T @param {(storage: Storage) => T} use */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch (error) {
    if (error instanceof DOMException) return null;
    throw error;
  }
}

/** Change a setting as the reader asked. Merely opening a link changes nothing that is stored.
 * @param {string} project @param {Setting} setting @param {string | null} value */
export function remember(project, setting, value) {
  update({ [setting]: value });
  const key = `skelly:${project}:${setting}`;
  withStorage((storage) => (value ? storage.setItem(key, value) : storage.removeItem(key)));
}

/** @param {string} project */
export function useRestoring(project) {
  useLayoutEffect(() => {
    for (const setting of wasBare ? SETTINGS : []) {
      const value = withStorage((storage) => storage.getItem(`skelly:${project}:${setting}`));
      if (value) update({ [setting]: value });
    }
  }, [project]);
}
