// skelly's JSON, which spells out the numbers that JSON itself has no room for.

/** @type {Record<string, number>} */
const FLOATS = { nan: Number.NaN, inf: Infinity, "-inf": -Infinity };

/**
 * Turn `$float` into a number and `$int` into a BigInt, in place. A walk is several times quicker
 * than a reviver, which is called for each number.
 * @param {any} value @returns {any}
 */
export function decode(value) {
  if (value === null || typeof value !== "object") return value;
  if (Object.hasOwn(value, "$float")) return FLOATS[value.$float];
  if (Object.hasOwn(value, "$int")) return BigInt(value.$int);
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
