// skelly's JSON, which spells out the numbers that JSON itself has no room for.

/** @type {Record<string, number>} */
const FLOATS = { nan: Number.NaN, inf: Infinity, "-inf": -Infinity };
const LONG = /^-?\d{16,}$/;

/**
 * Turn `$float` into a number and `$int` into a BigInt, in place. A walk is several times quicker
 * than a reviver, which is called for each number.
 * @param {any} value @returns {any}
 */
export function decode(value) {
  if (value === null || typeof value !== "object") return value;
  // A user's own dictionary may have such a key too.
  if ((value.$float ?? value.$int) && Object.keys(value).length === 1) {
    if (typeof value.$float === "string") return own(FLOATS, value.$float) ?? value;
    if (typeof value.$int === "string") return LONG.test(value.$int) ? BigInt(value.$int) : value;
  }
  for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
    if (typeof value[key] === "object") value[key] = decode(value[key]);
  }
  return value;
}

/**
 * Look up a key of the user's choosing, which may be named like something that objects inherit.
 * @template T @param {Record<string, T> | null | undefined} object @param {string} key
 * @returns {T | undefined}
 */
export const own = (object, key) =>
  object && Object.hasOwn(object, key) ? object[key] : undefined;
