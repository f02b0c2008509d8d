// What a chart paints, and the ranges of its axes.
import { middle } from "#charts/reply.js";

/** @typedef {import("#charts/reply.js").Stretch} Stretch */
/**
 * @typedef {object} Layer One line.
 * @property {string} [key] Its line's.
 * @property {string} label
 * @property {string} color
 * @property {Stretch[]} stretches
 * @property {number[]} [dash]
 * @property {number} [seeds] How many it is the mean of.
 * @property {string} [metric]
 * @property {import("#charts/reply.js").Estimate[]} [estimates]
 *
 * @typedef {object} Backdrop The other trials: `mean` is their median, between the quartiles.
 * @property {Stretch[]} stretches Whose `count` is of trials.
 * @property {boolean} isSmoothed
 * @property {boolean} [isApproximate]
 *
 * @typedef {{kind: string, x: number, text: string, layer: Layer}} Marker
 *
 * @typedef {object} Scene
 * @property {Layer[]} layers The first is the most important.
 * @property {Backdrop | null} backdrop
 * @property {Marker[]} markers
 * @property {string} [focus] The key of the line to bring forward.
 * @property {boolean} isLog
 * @property {number[]} xRange
 * @property {number[]} yRange As exponents, if `isLog`.
 */

const EMPTY = [Infinity, -Infinity];
const MARGIN = 0.06;
const [BULK, FENCE] = [0.1, 1.5];
// A line has blown up if it is so many times the usual line, or the least and where lines start.
const [TIMES_USUAL, TIMES_LEAST] = [100, 1e6];

/** The value that the line itself has. @param {Stretch} stretch */
export const drawn = (stretch) => stretch.smoothed ?? stretch.mean;

/** The ends of the band between seeds, if there is one. @param {Stretch} stretch */
export function deviation(stretch) {
  const spread = stretch.smoothedSpread ?? stretch.spread ?? Number.NaN;
  return [drawn(stretch) - spread, drawn(stretch) + spread];
}

/** Where a value lies on the y-axis, which is NaN if nowhere. @param {number} value @param {boolean} isLog */
export const height = (value, isLog) =>
  !isLog ? value : value > 0 ? Math.log10(value) : Number.NaN;

/** @param {number[]} values */
const extent = (values) =>
  values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], EMPTY);

/** @param {number[]} range @param {number} share */
function padded([low, high], share) {
  if (low > high) return [0, 1];
  const isFlat = high - low <= Math.abs(high) * 1e-10;
  const margin = isFlat ? Math.abs(high) * 0.1 || 1 : (high - low) * share;
  return [low - margin, high + margin];
}

/** @param {{stretches: Stretch[]}[]} layers @param {number[] | null} zoom */
export const xRangeOf = (layers, zoom) =>
  padded(zoom ?? extent(layers.flatMap((l) => l.stretches.flatMap((s) => [s.first, s.last]))), 0);

/** @param {Stretch[]} stretches @param {number[]} range */
export const within = (stretches, [from, to]) =>
  stretches.filter(({ first, last }) => last >= from && first <= to);

/** The heights of a line inside a range, with those at which it crosses the ends.
 * @param {Stretch[]} stretches @param {number[]} range @param {boolean} isLog */
function lineHeights(stretches, range, isLog) {
  const crossings = stretches.slice(1).flatMap((stretch, i) => {
    const [from, to] = [middle(stretches[i]), middle(stretch)];
    const crossed = range.filter((edge) => (from - edge) * (to - edge) < 0);
    const [start, end] = [stretches[i], stretch].map((each) => height(drawn(each), isLog));
    return crossed.map((edge) => start + ((end - start) * (edge - from)) / (to - from));
  });
  const inside = within(stretches, range).map((stretch) => height(drawn(stretch), isLog));
  return [...inside, ...crossings].filter(Number.isFinite);
}

/**
 * Fit the y-axis to what is in view, and say whether outliers were left off it.
 * @param {Pick<Scene, "layers" | "backdrop" | "isLog" | "xRange">} scene
 * @param {boolean} ignoresOutliers
 */
export function yRangeOf({ layers, backdrop, isLog, xRange }, ignoresOutliers) {
  /** @param {Stretch[]} stretches */
  const heights = (stretches) => {
    const around = within(stretches, xRange).flatMap((s) => [s.low, s.high, ...deviation(s)]);
    const line = lineHeights(stretches, xRange, isLog);
    return { line, all: [...line, ...around.map((y) => height(y, isLog)).filter(Number.isFinite)] };
  };
  const each = layers.map((layer) => heights(layer.stretches));
  const full = extent(each.flatMap(({ all }) => all));
  const bulks = ignoresOutliers ? each.map(bulk) : [];
  const blown = blownUp(layers, bulks, isLog);
  const sound = bulks.filter((_, i) => !blown.includes(layers[i]));
  const [low, high] = ignoresOutliers ? extent(sound.flat()) : full;
  const behind = extent(heights(backdrop?.stretches ?? []).all);
  // Diverged trials in the backdrop must not flatten the lines in front of it.
  const room = low < high ? (high - low) / 2 : Infinity;
  const reach =
    low > high ? behind : [Math.max(behind[0], low - room), Math.min(behind[1], high + room)];
  const yRange = padded([Math.min(low, reach[0]), Math.max(high, reach[1])], MARGIN);
  const isCut = full[0] < yRange[0] || full[1] > yRange[1];
  return { yRange, isEmpty: full[0] > full[1], isCut, blown };
}

/** The lines whose bulk dwarfs that of the others of their metric.
 * @param {Layer[]} layers @param {number[][]} bulks @param {boolean} isLog */
function blownUp(layers, bulks, isLog) {
  const sized = bulks
    .map((heights, i) => ({
      layer: layers[i],
      size: heights.reduce((most, y) => Math.max(most, isLog ? 10 ** y : Math.abs(y)), 0),
      start: Math.abs(layers[i].stretches.find(({ count }) => count)?.low || 0),
    }))
    .filter(({ size }) => size > 0);
  /** @param {number[]} values */
  const median = (values) => values.sort((a, b) => a - b)[(values.length - 1) >> 1];
  return [...new Set(sized.map(({ layer }) => layer.metric))].flatMap((metric) => {
    const own = sized.filter(({ layer }) => layer.metric === metric);
    const sizes = own.map(({ size }) => size);
    const least = Math.max(Math.min(...sizes), median(own.map(({ start }) => start)));
    const limit = Math.min(TIMES_USUAL * median(sizes), TIMES_LEAST * least);
    return own.filter(({ size }) => size > limit).map(({ layer }) => layer);
  });
}

/** The heights that are not far beyond the middle four fifths of a line.
 * @param {{line: number[], all: number[]}} heights */
function bulk({ line, all }) {
  if (line.length < 4) return all;
  const ordered = [...line].sort((a, b) => a - b);
  const skipped = Math.ceil(BULK * (line.length - 1));
  const [low, high] = [ordered[skipped], ordered[line.length - 1 - skipped]];
  const reach = FENCE * (high - low);
  return all.filter((value) => low - reach <= value && value <= high + reach);
}

/** Each time that a line comes to the x of one of its stretches. @param {Stretch[]} stretches @param {Stretch} stretch */
export const passesAt = (stretches, { first, last }) =>
  stretches.filter((each) => each.first === first && each.last === last);

/** The stretch nearest to an x. On a line that turns back, `y` chooses between its passes.
 * @param {Stretch[]} stretches @param {number} x @param {(stretch: Stretch) => number} [offset]
 *   How far off the pointer's height is, in the units of x. */
export function nearest(stretches, x, offset) {
  const turns = offset && stretches.some((s, i) => i > 0 && s.first < stretches[i - 1].first);
  let [best, least] = [stretches[0], Infinity];
  for (const stretch of stretches) {
    const along = Math.max(stretch.first - x, x - stretch.last, 0);
    const distance = turns ? Math.hypot(along, offset(stretch) || 0) : along;
    if (distance < least) [best, least] = [stretch, distance];
  }
  return best;
}
