// The arithmetic of drawing histograms whose bins differ on one axis.

/** @typedef {[number, number]} Range */

/** Where a value lies in a range, from 0 to 1. Halves keep the widest range finite.
 * @param {number} value @param {Range} range */
export const fraction = (value, [low, high]) => (value / 2 - low / 2) / (high / 2 - low / 2);

/** @param {number} share @param {Range} range */
export const valueAt = (share, [low, high]) => low * (1 - share) + high * share;

/** All edges, where only the two ends of equal bins are stored.
 * @param {number[]} edges @param {number} bins */
export const allEdges = (edges, bins) =>
  edges.length === 2
    ? Array.from({ length: bins + 1 }, (_, i) => valueAt(i / bins, [edges[0], edges[1]]))
    : edges;

/** The range that holds these values, never of no width. @param {number[]} values @returns {Range} */
export function rangeOf(values) {
  const low = values.reduce((a, b) => Math.min(a, b), Infinity);
  const high = values.reduce((a, b) => Math.max(a, b), -Infinity);
  if (low < high) return [low, high];
  const margin = Math.abs(low) / 2 || 0.5;
  return values.length ? [low - margin, high + margin] : [0, 1];
}

/** The outer edges of the bins that hold something.
 * @param {{counts?: number[], edges?: number[]}} histogram */
export function extent({ counts = [], edges = [] }) {
  const all = allEdges(edges, counts.length);
  const [first, last] = [counts.findIndex(Boolean), counts.findLastIndex(Boolean)];
  return first < 0 ? [] : [all[first], all[last + 1]];
}

/**
 * Spread each bin's count over the equal rows of a range that it overlaps.
 * @param {number[]} edges @param {number[]} counts @param {Range} range @param {number} rows
 */
export function spread(edges, counts, range, rows) {
  const result = new Float64Array(rows);
  counts.forEach((count, bin) => {
    const [from, to] = [edges[bin], edges[bin + 1]].map((edge) => fraction(edge, range) * rows);
    if (!count || to < 0 || from > rows) return;
    if (to === from) result[Math.min(rows - 1, Math.floor(from))] += count;
    else {
      for (let row = Math.max(0, Math.floor(from)); row < Math.min(rows, to); row++) {
        result[row] += (count * (Math.min(to, row + 1) - Math.max(from, row))) / (to - from);
      }
    }
  });
  return result;
}
