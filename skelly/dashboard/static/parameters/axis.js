// Places the values of one parameter, or the scores, between 0 and 1, and turns places into values.
import { linearTicks } from "#charts/ticks.js";
import { digitsToTellApart, naturally, setting } from "#core/format.js";

const LOG_RATIO = 50;
// Beside a zero, smaller ratios than that already put the lowest two values on top of each other.
const LOG_RATIO_WITH_ZERO = 20;
const MOST_CATEGORY_TICKS = 12;
// The room for what has no place on a scale: trials with no number, and a log scale's zero.
const STEP = 0.12;

/**
 * @typedef {{label: string, position: number}} Tick
 * @typedef {{from?: number, to?: number, names?: string[]}} Range Numbers, and other values.
 *
 * @typedef {object} Scale
 * @property {boolean} isLog
 * @property {Tick[]} ticks
 * @property {(value: unknown) => number} position
 * @property {(low: number, high: number) => Range} range What lies between two positions.
 */

/** @param {unknown} value @returns {value is number} */
const isFiniteNumber = (value) => Number.isFinite(value);

/** @param {unknown} value */
export const nameOf = (value) => (value === undefined ? "not set" : setting(value));

/** @param {Range} range @param {unknown} value */
export function holds({ from, to, names }, value) {
  const isBetween = isFiniteNumber(value) && value >= Number(from) && value <= Number(to);
  return isBetween || Boolean(names?.includes(nameOf(value)));
}

/** @param {unknown[]} values @param {(value: unknown) => string} name @returns {Scale} */
function categories(values, name) {
  const names = [...new Set(values.map(name))].sort(naturally);
  const places = new Map(
    names.map((each, at) => [each, names.length > 1 ? at / (names.length - 1) : 0.5]),
  );
  const all = [...places].map(([label, position]) => ({ label, position }));
  const stride = Math.ceil(names.length / MOST_CATEGORY_TICKS);
  return {
    isLog: false,
    ticks: all.filter((_, at) => at % stride === 0),
    position: (value) => places.get(name(value)) ?? Number.NaN,
    range: (low, high) => ({
      names: all
        .filter(({ position }) => position >= low && position <= high)
        .map(({ label }) => label),
    }),
  };
}

/** @param {number} low @param {number} high */
const evenTicks = (low, high) =>
  linearTicks(low, high, 5).map((tick) => Number(tick.toPrecision(12)));

/** @param {number} low @param {number} high */
function decadeTicks(low, high) {
  const first = Math.ceil(Math.log10(low));
  const count = Math.floor(Math.log10(high)) - first + 1;
  const powers = Array.from({ length: count }, (_, at) => Number(`1e${first + at}`));
  return powers.filter((_, at) => at % Math.ceil(count / 6) === 0);
}

/** Uniform draws from near zero span decades too, but a log axis would crowd them at its top.
 * @param {number[]} sorted @param {number} ratio */
function spansDecades(sorted, ratio) {
  const [low, high] = [sorted[0], sorted[sorted.length - 1]];
  return low > 0 && high / low >= ratio && sorted[(sorted.length - 1) >> 1] < high / 4;
}

/** @param {number[]} numbers @param {string | undefined} foot @param {boolean} setsZeroApart @returns {Scale} */
function numeric(numbers, foot, setsZeroApart) {
  const all = [...new Set(numbers)].sort((a, b) => a - b);
  const hasZero = setsZeroApart && all[0] === 0 && spansDecades(all.slice(1), LOG_RATIO_WITH_ZERO);
  const sorted = hasZero ? all.slice(1) : all;
  const [low, high] = [sorted[0], sorted[sorted.length - 1]];
  const isLog = hasZero || spansDecades(sorted, LOG_RATIO);
  const scale = isLog ? Math.log10 : (/** @type {number} */ x) => x / 2; // Halves cannot overflow.
  const zero = foot === undefined ? 0 : STEP;
  const start = zero + (hasZero ? STEP : 0);
  /** @param {unknown} value */
  const position = (value) => {
    if (!isFiniteNumber(value)) return 0;
    if (isLog && value < low) return hasZero && value <= 0 ? zero : start;
    const share = low === high ? 0.5 : (scale(value) - scale(low)) / (scale(high) - scale(low));
    return start + (1 - start) * share;
  };
  /** The shortest number that lies at a position, give or take a pixel. @param {number} at */
  const valueAt = (at) => {
    if (at >= 1 || at <= start || low === high) return at >= 1 ? high : low;
    const scaled = scale(low) + ((at - start) / (1 - start)) * (scale(high) - scale(low));
    const value = isLog ? 10 ** scaled : 2 * scaled;
    const rounded = Array.from({ length: 15 }, (_, digits) =>
      Number(value.toPrecision(digits + 1)),
    );
    return rounded.find((each) => Math.abs(position(each) - at) < 0.002) ?? value;
  };
  /** @param {number} bottom @param {number} top */
  const range = (bottom, top) => {
    const names = foot !== undefined && bottom <= 0 ? { names: [foot] } : {};
    const isZeroIn = hasZero && bottom <= zero && top >= zero;
    if (top < position(low) || bottom > position(high))
      return isZeroIn ? { from: 0, to: 0, ...names } : names;
    return { from: isZeroIn ? 0 : valueAt(bottom), to: valueAt(top), ...names };
  };
  const isRoomy = sorted.every((x, at) => !at || position(x) - position(sorted[at - 1]) > 0.06);
  const spaced =
    sorted.length <= 8 && isRoomy ? sorted : (isLog ? decadeTicks : evenTicks)(low, high);
  const marks = hasZero ? [0, ...spaced] : spaced;
  const digits = digitsToTellApart(marks);
  const ticks = marks.map((value) => ({
    label: setting(value, digits),
    position: position(value),
  }));
  if (foot !== undefined) ticks.push({ label: foot, position: 0 });
  return { isLog, ticks, position, range };
}

/** @param {unknown[]} values @returns {Scale} */
export function scaleOf(values, name = nameOf, setsZeroApart = true) {
  const numbers = values.filter(isFiniteNumber);
  const others = [...new Set(values.filter((value) => !isFiniteNumber(value)).map(name))];
  const isNumeric = numbers.length > 0 && others.length <= 1;
  return isNumeric ? numeric(numbers, others[0], setsZeroApart) : categories(values, name);
}

/** Where a range is drawn, or null if nothing of it is on the scale. @param {Scale} scale @param {Range} range */
export function extentOf(scale, { from, to, names = [] }) {
  const named = scale.range(0, 1).names ?? [];
  const isNumeric = scale.range(0, 1).from !== undefined;
  const ends = [
    ...(isNumeric && from !== undefined ? [from, to] : []),
    ...names.filter((name) => named.includes(name)),
  ];
  const places = ends.map((end) => Math.min(1, Math.max(0, scale.position(end))));
  return places.length ? [Math.min(...places), Math.max(...places)] : null;
}
