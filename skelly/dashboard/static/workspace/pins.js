// What can be pinned or enlarged: a name, several metrics on one chart, or all that match a search.
import { compileSearch } from "#workspace/search.js";

/** @typedef {string | string[] | {search: string}} Pin */

/** More lines than these could not be told apart. */
export const MOST_ON_A_CHART = 24;

/** @param {any} value @returns {value is Pin} */
const isPin = (value) =>
  Array.isArray(value)
    ? value.every((name) => typeof name === "string")
    : typeof value === "string" || typeof value?.search === "string";

/** @param {string | undefined} text JSON, or one name as a person would type it. @returns {Pin[]} */
export function readPins(text) {
  if (!text) return [];
  try {
    const found = JSON.parse(text);
    return Array.isArray(found) ? found.filter(isPin) : [text];
  } catch {
    return [text];
  }
}

/** @param {Pin[]} pins */
export const writePins = (pins) => (pins.length ? JSON.stringify(pins) : null);

/** @param {Pin} one @param {Pin} other */
export const isSamePin = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/** @param {Pin} pin @param {readonly string[]} metrics @returns {string[]} */
export function namesOf(pin, metrics) {
  if (typeof pin === "string") return [pin];
  return Array.isArray(pin) ? pin : metrics.filter(compileSearch(pin.search).matches);
}

/** @param {Pin} pin */
export const titleOf = (pin) =>
  typeof pin === "string" || Array.isArray(pin) ? [pin].flat().join(", ") : pin.search;
