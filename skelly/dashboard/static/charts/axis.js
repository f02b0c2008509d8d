// Where rows lie on a metric's axis, in a report file: the rules of postprocess/curves.py.
import { countUpTo } from "#charts/arithmetic.js";

/** @typedef {import("#charts/stored.js").Row} Row */
/** @typedef {Pick<Row, "row" | "iteration"> & {value: number}} Step One value of an axis. */
/** @typedef {{from: Row, to: Row, count: number, gaps: number}} Run Values, between two rows. */
/** @typedef {"leads" | "trails" | "unknown"} Timing */

const GENERATION = 2 ** 32;
const [ROWS_OF_TRAINING, ALIKE] = [5, 1.5];

/** How many values lie up to a row, if those of a run are evenly spread. @param {Run[]} runs @param {number} row */
const valuesUpTo = (runs, row) =>
  runs.reduce((total, { from, to, count, gaps }) => {
    if (row < from.row) return total;
    const share = row >= to.row ? 1 : (row - from.row) / (to.row - from.row);
    return total + 1 + Math.floor(share * (count + gaps - 1));
  }, 0);

/** When an axis is logged. Both are of training rows. @param {Step[]} axis @param {Run[]} runs @returns {Timing} */
export function timingOf(axis, runs) {
  if (!axis.length) return "leads";
  const [first, next] = axis;
  const run = runs.find(({ to }) => to.row > first.row);
  if (!run) return "leads";
  // A thinned curve may not say which value came next.
  const second = run.from.row > first.row ? run.from : undefined;
  const before = axis.findLast(({ row }) => row <= (second ?? run.to).row);
  if (second ? before?.row === second.row : run.from.row === first.row) return "leads";
  const head = valuesUpTo(runs, first.row - 1);
  if (!next) return head > 1 ? "unknown" : "leads";
  const [lead, gap] = [
    ((first.row % GENERATION) + GENERATION) % GENERATION,
    next.row - first.row - 1,
  ];
  const between = valuesUpTo(runs, next.row - 1) - valuesUpTo(runs, first.row);
  const tail = valuesUpTo(runs, Infinity) - valuesUpTo(runs, axis[axis.length - 1].row);
  const isBeside = second?.iteration === before?.iteration;
  if (!gap || (isBeside && head < 2 && between < 2)) return "leads";
  const isAStep = gap <= ALIKE * lead && lead <= ALIKE * gap;
  const isSure = lead >= ROWS_OF_TRAINING || second?.iteration === next.iteration;
  if (isAStep && isSure && tail < head && head <= ALIKE * between) return "trails";
  return isAStep || head > 1 || (between > 1 && !tail) ? "unknown" : "leads";
}

/** What gives the value at a key, or else the one before it or the next.
 * @param {Step[]} steps @param {"row" | "iteration"} name @param {Timing} timing */
function nearby(steps, name, timing) {
  const ordered = steps.toSorted((a, b) => a[name] - b[name]);
  const keys = ordered.map((step) => step[name]);
  /** @param {Row} row */
  return (row) => {
    const key = row[name];
    const i = timing === "trails" ? countUpTo(keys, Math.ceil(key) - 1) : countUpTo(keys, key) - 1;
    return ordered[i]?.value ?? Number.NaN;
  };
}

/** What gives a row's x. @param {Step[]} steps @param {(row: {row: number}) => boolean} isLate @param {Timing} timing */
export function placing(steps, isLate, timing) {
  const training = steps.filter((step) => !isLate(step));
  const own = new Map(steps.map(({ row, value }) => [row, value]));
  const byRow = nearby(training, "row", timing);
  const byIteration = nearby(training.length ? training : steps, "iteration", timing);
  /** @param {Row} row */
  return (row) => own.get(row.row) ?? (isLate(row) || !training.length ? byIteration : byRow)(row);
}
