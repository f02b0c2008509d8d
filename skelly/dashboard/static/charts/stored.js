// One trial's curve out of a report file, on any x-axis. answers/curve_file.py stores them.
import { countUpTo, interpolate, pool, smooth } from "#charts/arithmetic.js";
import { placing, timingOf } from "#charts/axis.js";
import { stretchesOf, TIME } from "#charts/reply.js";

/** @typedef {import("#charts/reply.js").Stretch} Stretch */
/** @typedef {import("#charts/reply.js").Mark} Mark */
/**
 * @typedef {number[] | {start: number, step: number}} Numbers
 * @typedef {{rows: Numbers, iterations: Numbers, times: number[]}} Place Where values were logged.
 * @typedef {{row: number, iteration: number, time: number}} Row
 *
 * @typedef {object} StoredCurve Whole, with `values` and their `place`, or else as `stretches`.
 * @property {string} name
 * @property {string | null} flaw Why a mean would rather do without it.
 * @property {(number | null)[]} [values]
 * @property {number} place
 * @property {import("#charts/reply.js").Columns} stretches
 * @property {number[]} inherited
 * @property {number[]} [ends] The places of the stretches' first and last values.
 * @property {(Omit<Place, "times"> & {values: (number | null)[]}) | null} [steps] Where it changes.
 * @property {boolean} [isInherited] Whether a fork has no value of its own.
 * @property {boolean} [isFolded] Whether its iterations go back over each other.
 * @property {number} [only]
 *
 * @typedef {object} StoredTrial
 * @property {string} id
 * @property {string} startedAt
 * @property {number} rows
 * @property {number} seed What repeats of a seed share.
 * @property {Mark[]} alerts
 * @property {number} alertPlace
 * @property {Mark | null} fork
 * @property {number[]} late Where each run of rows that `reopen` logged starts, and ends.
 * @property {StoredCurve[]} curves
 * @property {boolean} isComplete Whether it has no other curves.
 *
 * @typedef {{trials: StoredTrial[], places: Place[]}} Stored
 * @typedef {{stretches: Stretch[], marks: Mark[], unplaced: number, isWhole: boolean, doubts: string[],
 *   estimates: import("#charts/reply.js").Estimate[]}} Placed
 */

/** @param {Numbers} numbers @param {number} i */
const nth = (numbers, i) =>
  Array.isArray(numbers) ? Number(numbers[i]) : Number(numbers.start) + i * Number(numbers.step);

/** The names that hold. @template {string} T @param {Record<T, unknown>} facts */
export const holding = (facts) =>
  /** @type {T[]} */ (Object.keys(facts)).filter((name) => facts[name]);

/** @param {Place} place @returns {Row[]} */
const rowsOf = ({ rows, iterations, times }) =>
  times.map((time, i) => ({ row: nth(rows, i), iteration: nth(iterations, i), time }));

/** @param {StoredTrial} trial @param {string} name */
export const curveOf = (trial, name) => trial.curves.find((curve) => curve.name === name);

/**
 * The stretches in the order logged, each with its first and last row.
 * @param {Stored} file @param {StoredCurve} curve @returns {(Stretch & {from: Row, to: Row})[]}
 */
function logged(file, curve) {
  if (!curve.values) {
    const [from, to] = curve.ends?.map((end) => rowsOf(file.places[end])) ?? [[], []];
    return stretchesOf(curve).map((stretch, i) => ({ ...stretch, from: from[i], to: to[i] }));
  }
  const rows = rowsOf(file.places[curve.place]);
  const stretches = { first: rows.map((row) => row.iteration), mean: curve.values };
  const inherited = [0, rows.filter(({ row }) => row < 0).length];
  return stretchesOf({ stretches, inherited }).map((s, i) => ({
    ...s,
    from: rows[i],
    to: rows[i],
  }));
}

/**
 * What finds a row's x on a metric's axis, or null if the file holds too little of that metric.
 * @param {Stored} file @param {StoredTrial} trial @param {StoredCurve} axis
 * @param {import("#charts/axis.js").Run[]} runs Those of the curve that is to be placed.
 * @returns {{at: (row: Row) => number, isExact: boolean, isUnsure?: boolean} | null}
 */
function metricAxis(file, trial, axis, runs) {
  /** @param {{row: number}} row */
  const isLate = ({ row }) => countUpTo(trial.late, row) % 2 === 1;
  const training = runs.filter(({ from }) => !isLate(from));
  const source = axis.steps ?? (axis.values && { ...file.places[axis.place], values: axis.values });
  if (!source) {
    if (!axis.ends) return null;
    const all = logged(file, axis);
    const y = all.map((stretch) => stretch.mean);
    const [byRow, byIteration] = /** @type {const} */ (["row", "iteration"]).map((key) => {
      const x = all.map(({ from, to }) => (from[key] + to[key]) / 2);
      /** @param {Row} row */
      return (row) =>
        row[key] < all[0].from[key]
          ? Number.NaN
          : interpolate({ x, y }, Math.min(Math.max(row[key], x[0]), x[x.length - 1]));
    });
    return {
      at: (row) => (isLate(row) || isLate(all[0].from) ? byIteration : byRow)(row),
      isExact: false,
    };
  }
  const steps = source.values.map((value, i) => ({
    row: nth(source.rows, i),
    iteration: nth(source.iterations, i),
    value: value ?? Number.NaN,
  }));
  const timing = timingOf(
    steps.filter((step) => !isLate(step)),
    training,
  );
  const isExact = !axis.steps || training.length === runs.length;
  return { at: placing(steps, isLate, timing), isExact, isUnsure: timing === "unknown" };
}

/**
 * A curve along an axis, or why the file cannot give it.
 * @param {Stored} file @param {StoredTrial} trial @param {StoredCurve} curve
 * @param {string} x @param {number} weight @returns {Placed | "room" | "axis"}
 */
export function placed(file, trial, curve, x, weight) {
  const isWhole = Boolean(curve.values);
  const isMetric = x !== "iteration" && x !== TIME;
  const stored = isMetric ? curveOf(trial, x) : undefined;
  if (isMetric && !stored && !trial.isComplete) return "room";
  /** @type {ReturnType<typeof metricAxis>} */
  let axis = {
    at: (row) => (x === TIME ? row.time : isMetric ? Number.NaN : row.iteration),
    isExact: true,
  };
  if (x !== "iteration" && !isWhole && !curve.ends) return "axis";
  let all = logged(file, curve);
  if (stored) axis = metricAxis(file, trial, stored, all);
  if (!axis) return "axis";
  const { at, isExact, isUnsure } = axis;

  if (x === "iteration") all.sort((a, b) => a.first - b.first);
  if (weight) all = smooth(all, weight);
  if (x === TIME) all = all.map((s) => ({ ...s, first: s.from.time, last: s.to.time }));
  if (isMetric) {
    all = all.map((s) => {
      const row = Math.floor((s.from.row + s.to.row) / 2);
      const place = at({ ...s.from, row, iteration: (s.first + s.last) / 2 });
      return { ...s, first: place, last: place };
    });
  }
  const lost = all.filter((stretch) => Number.isNaN(stretch.first));
  const alerts = trial.alerts.length ? rowsOf(file.places[trial.alertPlace]) : [];
  const marks = trial.alerts.map((alert, i) => ({ ...alert, x: at(alerts[i]) }));
  const border = all.findLast((stretch) => stretch.isInherited);
  if (border && trial.fork) marks.push({ ...trial.fork, x: border.last });
  return {
    stretches: pool(
      all.filter((stretch) => !Number.isNaN(stretch.first)),
      isMetric,
    ),
    marks: marks.filter((mark) => !Number.isNaN(mark.x)),
    unplaced: lost.reduce((total, { count, gaps }) => total + count + gaps, 0),
    doubts: holding({ early: isUnsure, folded: x === "iteration" && curve.isFolded }),
    // A stretch that goes to one exact x may have values from the next.
    estimates: holding({
      x: !isExact,
      values: !isWhole && isMetric && isExact,
      smoothed: !isWhole && weight > 0,
    }),
    isWhole,
  };
}
