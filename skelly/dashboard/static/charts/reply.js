// What the answers `curves` and `band` hold. answers/curve_lines.py writes them.

/**
 * @typedef {object} Stretch Neighbouring values taken together. With no `count`, it is a gap.
 * @property {number} first Its lowest x.
 * @property {number} last Its highest x.
 * @property {number} count How many of its values are numbers. What follows is of those.
 * @property {number} gaps How many are NaN or infinite.
 * @property {number} mean
 * @property {number} low
 * @property {number} high
 * @property {number} [smoothed] The mean of the smoothed values.
 * @property {number} [spread] The mean of the deviation between seeds.
 * @property {number} [smoothedSpread]
 * @property {boolean} [isInherited] Whether a fork has it from its parent.
 *
 * @typedef {Record<string, (number | null)[]>} Columns Stretches as sent. Null is NaN.
 *
 * @typedef {object} Mark Something that happened to a trial.
 * @property {string} kind "fork", or an alert's level.
 * @property {number} x
 * @property {string} trial
 * @property {number} iteration
 * @property {string} [title]
 * @property {string} [parent]
 *
 * @typedef {object} Curve One metric of one line.
 * @property {string} metric
 * @property {string} key The line's.
 * @property {Columns} stretches
 * @property {number[]} inherited Where the inherited stretches start and end.
 * @property {string[]} doubts How it may mislead: see `Doubt` in postprocess/curves.py.
 * @property {number} unplaced How many values have no place on the x-axis.
 * @property {Mark[]} marks
 * @property {{value: number, spread?: number | null, seeds?: number, isInherited?: boolean}} [only]
 *   If each trial has one value.
 * @property {number} [seeds] How many it is the mean of.
 * @property {Record<string, number>} [leftOut] Trials that are not in the mean, by their flaw.
 * @property {Record<string, number>} [unfinished] Those that are, for lack of better ones.
 * @property {number[] | null} [cutShort] Where the mean ends, and where its longest seed does.
 * @property {Estimate[]} [estimates] What a report file worked out from stretches.
 *
 * @typedef {"x" | "values" | "smoothed"} Estimate
 *
 * @typedef {object} Curves
 * @property {string} x "iteration", "logged_at" or a metric.
 * @property {number} smooth
 * @property {Curve[]} curves
 * @property {{key: string, metric: string, why: "room" | "axis"}[]} [refused] By a report file.
 *
 * @typedef {object} Band
 * @property {number} trials How many have a curve.
 * @property {Columns | null} quartiles first, last, trials, lower, median and upper.
 * @property {string[]} doubts
 * @property {boolean} [isApproximate]
 * @property {number} [refused] How many a report file cannot draw.
 */

/** The x-axis of seconds since a trial's first row. */
export const TIME = "logged_at";

const OPTIONAL = /** @type {const} */ (["smoothed", "spread", "smoothedSpread"]);

/** @param {Pick<Stretch, "first" | "last">} stretch */
export const middle = ({ first, last }) => first + (last - first) / 2;

/** @param {Pick<Curve, "stretches" | "inherited">} curve @returns {Stretch[]} */
export function stretchesOf({ stretches: columns, inherited: [from, to] }) {
  return columns.first.map((first, i) => {
    const mean = columns.mean[i] ?? Number.NaN;
    const isGap = Number.isNaN(mean);
    /** @type {Stretch} */
    const stretch = {
      first: Number(first),
      last: Number(columns.last?.[i] ?? first),
      count: columns.count?.[i] ?? Number(!isGap),
      gaps: columns.gaps?.[i] ?? Number(isGap),
      mean,
      low: columns.low?.[i] ?? mean,
      high: columns.high?.[i] ?? mean,
      isInherited: from <= i && i < to,
    };
    for (const name of OPTIONAL) if (columns[name]) stretch[name] = columns[name][i] ?? Number.NaN;
    return stretch;
  });
}

/** Undo `stretchesOf`. @param {Stretch[]} stretches @returns {Pick<Curve, "stretches" | "inherited">} */
export function packed(stretches) {
  const usual = /** @type {const} */ (["first", "last", "count", "gaps", "mean", "low", "high"]);
  const names = [...usual, ...OPTIONAL.filter((name) => stretches[0]?.[name] !== undefined)];
  const columns = names.map((name) => [name, stretches.map((stretch) => stretch[name])]);
  const flags = stretches.map((stretch) => stretch.isInherited);
  const inherited = [Math.max(0, flags.indexOf(true)), flags.lastIndexOf(true) + 1];
  return { stretches: Object.fromEntries(columns), inherited };
}
