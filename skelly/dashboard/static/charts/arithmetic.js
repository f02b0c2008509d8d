// Arithmetic on stretches, for a report file, which has no Python to ask. On single values it is
// that of postprocess/curves.py, as tests/plugins/curve_cases.py checks.
import { middle } from "#charts/reply.js";

/** @typedef {import("#charts/reply.js").Stretch} Stretch */
/** @typedef {{x: number[], y: number[]}} Polyline With x rising, and NaN in y for a gap. */

/** @param {number[]} values */
const sum = (values) => values.reduce((total, value) => total + value, 0);

/** How many of some ascending values are at most the target. @param {number[]} values @param {number} target */
export function countUpTo(values, target) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const at = (low + high) >> 1;
    if (values[at] <= target) low = at + 1;
    else high = at;
  }
  return low;
}

/** A line's value somewhere, which is NaN outside it. @param {Polyline} line @param {number} at */
export function interpolate({ x, y }, at) {
  const i = countUpTo(x, at) - 1;
  if (x[i] === at) return y[i];
  if (i < 0 || i === x.length - 1) return Number.NaN;
  return y[i] + ((y[i + 1] - y[i]) * (at - x[i])) / (x[i + 1] - x[i]);
}

/**
 * Add the exponential moving average, as though all values of a stretch were its mean.
 * @template {Stretch} T @param {T[]} stretches @param {number} weight @returns {T[]}
 */
export function smooth(stretches, weight) {
  let [total, mass] = [0, 0];
  return stretches.map((stretch) => {
    let averages = 0;
    // Beyond this many steps the past weighs nothing.
    const steps = Math.min(stretch.count, Math.ceil(20 / (1 - weight)));
    for (let step = 0; step < steps; step++) {
      total = total * weight + stretch.mean;
      mass = mass * weight + 1;
      averages += total / mass;
    }
    const smoothed = (averages + (stretch.count - steps) * stretch.mean) / stretch.count;
    return { ...stretch, smoothed };
  });
}

/**
 * Join neighbours that share an x, as the steps of one epoch do.
 * @param {Stretch[]} stretches @param {boolean} gapsSpread Whether one gap makes a gap of them all.
 * @returns {Stretch[]}
 */
export function pool(stretches, gapsSpread) {
  /** @type {Stretch[][]} */
  const runs = [];
  for (const stretch of stretches) {
    const run = runs.at(-1);
    if (run && run[0].first === stretch.first && run[0].last === stretch.last) run.push(stretch);
    else runs.push([stretch]);
  }
  return runs.map((run) => {
    const [all, missing] = [sum(run.map((s) => s.count + s.gaps)), sum(run.map((s) => s.gaps))];
    const held = gapsSpread && missing ? [] : run.filter((stretch) => stretch.count);
    const count = sum(held.map((stretch) => stretch.count));
    /** @param {"mean" | "smoothed"} name */
    const mean = (name) => sum(held.map((s) => Number(s[name]) * s.count)) / count;
    return {
      first: run[0].first,
      last: run[0].last,
      count,
      gaps: all - count,
      mean: mean("mean"),
      low: count ? Math.min(...held.map((stretch) => stretch.low)) : Number.NaN,
      high: count ? Math.max(...held.map((stretch) => stretch.high)) : Number.NaN,
      smoothed: run[0].smoothed === undefined ? undefined : mean("smoothed"),
      isInherited: run.every((stretch) => stretch.isInherited),
    };
  });
}

/**
 * A line along x, on which values that share an x are their mean.
 * @param {Stretch[]} stretches @param {"mean" | "smoothed"} name @returns {Polyline}
 */
export function polyline(stretches, name) {
  /** @type {Map<number, number[]>} */
  const byX = new Map();
  for (const stretch of stretches) {
    const isGap = stretch.gaps > 0 && stretch.first === stretch.last;
    const values = byX.get(middle(stretch)) ?? [];
    values.push(isGap ? Number.NaN : Number(stretch[name]));
    byX.set(middle(stretch), values);
  }
  const entries = [...byX].sort(([a], [b]) => a - b);
  return { x: entries.map(([x]) => x), y: entries.map(([, ys]) => sum(ys) / ys.length) };
}

/** Whether an axis both rises and falls. @param {number[]} x */
export const turns = (x) => x.some((at, i) => at > x[i - 1]) && x.some((at, i) => at < x[i - 1]);

/** Whether some axes go back, and all in the same way for as long as each lasts. @param {number[][]} axes */
export function turnAlike(axes) {
  const longest = axes.reduce((a, b) => (b.length > a.length ? b : a), []);
  return turns(longest) && axes.every((x) => x.every((at, i) => at === longest[i]));
}

/** The mean and sample deviation of each place in the order logged. @param {Polyline[]} lines */
export function meanInOrder(lines) {
  const { x } = lines.reduce((a, b) => (b.x.length < a.x.length ? b : a));
  const rows = x.map((_, i) => lines.map(({ y }) => y[i]));
  return meanOfRows(x, rows);
}

/** @param {number[]} x @param {number[][]} rows */
function meanOfRows(x, rows) {
  const y = rows.map((row) => sum(row) / row.length);
  const squares = rows.map((row, i) => sum(row.map((value) => (value - y[i]) ** 2)));
  return { x, y, spread: squares.map((total, i) => Math.sqrt(total / (rows[i].length - 1))) };
}

/** The mean and sample deviation, wherever all lines have a value. @param {Polyline[]} lines */
export function meanLine(lines) {
  const from = Math.max(...lines.map(({ x }) => x[0]));
  const to = Math.min(...lines.map(({ x }) => x[x.length - 1]));
  const x = [...new Set(lines.flatMap((line) => line.x))]
    .filter((at) => from <= at && at <= to)
    .sort((a, b) => a - b);
  const rows = x.map((at) => lines.map((line) => interpolate(line, at)));
  return meanOfRows(x, rows);
}

/**
 * The quartiles of some trials, by the rule of postprocess/stretches.py.
 * @param {Stretch[][]} curves @param {"mean" | "smoothed"} name @param {number} points
 * @returns {import("#charts/reply.js").Columns}
 */
export function quartiles(curves, name, points) {
  const all = curves.flat();
  const isWhole =
    all.every(({ first, last }) => first === last) &&
    new Set(all.map(({ first }) => first)).size <= 2 * points;
  const start = all.reduce((least, { first }) => Math.min(least, first), Infinity);
  const end = all.reduce((most, { last }) => Math.max(most, last), -Infinity);
  const widest = all.reduce((most, { first, last }) => Math.max(most, last - first), 0);
  const width = 2 ** Math.ceil(Math.log2(Math.max((end - start) / points, widest)));
  /** @type {Map<number, {first: number, last: number, held: Map<number, number[]>}>} */
  const cells = new Map();
  curves.forEach((stretches, trial) => {
    for (const stretch of stretches) {
      const key = isWhole ? stretch.first : Math.floor(stretch.first / width);
      const cell = cells.get(key) ?? { first: Infinity, last: -Infinity, held: new Map() };
      const [total, count] = cell.held.get(trial) ?? [0, 0];
      const added = stretch.count && Number(stretch[name]) * stretch.count;
      cell.held.set(trial, [total + added, count + stretch.count]);
      cell.first = Math.min(cell.first, stretch.first);
      cell.last = Math.max(cell.last, stretch.last);
      cells.set(key, cell);
    }
  });
  const grid = [...cells.values()].sort((a, b) => a.first - b.first);
  const lines = curves.map((_, trial) => {
    const own = grid.filter(({ held }) => held.has(trial));
    const totals = own.map(({ held }) => held.get(trial) ?? []);
    return { x: own.map(middle), y: totals.map(([total, count]) => total / count) };
  });
  const rows = grid.map((cell) =>
    lines
      .map((line) => interpolate(line, middle(cell)))
      .filter((value) => !Number.isNaN(value))
      .sort((a, b) => a - b),
  );
  /** @param {number} share */
  const quantile = (share) =>
    rows.map((row) => {
      const at = share * (row.length - 1);
      return row[Math.floor(at)] + (row[Math.ceil(at)] - row[Math.floor(at)]) * (at % 1);
    });
  return {
    first: grid.map((cell) => cell.first),
    last: grid.map((cell) => cell.last),
    trials: rows.map((row) => row.length),
    lower: quantile(0.25),
    median: quantile(0.5),
    upper: quantile(0.75),
  };
}
