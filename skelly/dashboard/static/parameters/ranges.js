// The ranges that are dragged on the axes, as the address keeps them: by value, so that a link
// means the same trials when more are added or the filter changes.
import { format } from "#core/format.js";
import { nameOf, scaleOf } from "#parameters/axis.js";

/** @typedef {import("#parameters/axis.js").Range} Range */

/** @param {unknown} value */
const olderName = (value) =>
  value === undefined
    ? "not set"
    : typeof value === "object"
      ? JSON.stringify(value, (_, x) => (typeof x === "bigint" ? Number(x) : x))
      : String(value);

/** Older links hold two positions on the axis as it was drawn then.
 * @param {number[]} positions @param {unknown[]} values @returns {Range} */
function fromPositions([low, high], values) {
  const { position } = scaleOf(values, olderName, false);
  const inside = values.filter((value) => position(value) >= low && position(value) <= high);
  const isNumeric = scaleOf(values).range(0, 1).from !== undefined;
  const numbers = /** @type {number[]} */ (isNumeric ? inside.filter(Number.isFinite) : []);
  const names = [...new Set(inside.filter((x) => !isNumeric || !Number.isFinite(x)).map(nameOf))];
  numbers.sort((a, b) => a - b);
  return { from: numbers[0], to: numbers.at(-1), names: names.length ? names : undefined };
}

/**
 * Links are edited by hand and cut short by mail programs, so what does not parse is no range.
 * @param {string | undefined} text
 * @param {(axis: string) => unknown[] | undefined} valuesOf
 * @returns {Map<string, Range>}
 */
export function readRanges(text, valuesOf) {
  const ranges = new Map();
  try {
    for (const [name, range] of JSON.parse(text ?? "[]")) {
      const values = valuesOf(name);
      if (!values) continue;
      if (!Array.isArray(range)) {
        const [from, to] = [range.from, range.to].every(Number.isFinite)
          ? [range.from, range.to]
          : [];
        ranges.set(name, { from, to, names: range.names?.map(String) });
      } else if (range.length === 2 && range.every(Number.isFinite)) {
        ranges.set(name, fromPositions(range, values));
      }
    }
  } catch {
    ranges.clear();
  }
  return ranges;
}

/** @param {Map<string, Range>} ranges */
export const writeRanges = (ranges) => (ranges.size ? JSON.stringify([...ranges]) : null);

/** @param {Range} range */
export function describeRange({ from, to, names = [] }) {
  const ends = [...new Set([from, to])].map((end) => format(end, 6)).join(" to ");
  const listed = names.length > 4 ? [...names.slice(0, 3), `${names.length - 3} more`] : names;
  return [...(from === undefined ? [] : [ends]), ...listed].join(", ") || "nothing";
}
