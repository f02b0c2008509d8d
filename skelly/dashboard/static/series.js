// Arithmetic on curves. A curve is {x, y}, with x ascending and null in y for a gap.
// One table of cases holds it to postprocess/curves.py.
(() => {
  "use strict";

  const GRID_POINTS = 200;

  const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

  /** The index of the first value that is not below the target. */
  function bisect(values, target) {
    let [low, high] = [0, values.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (values[middle] < target) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** The curve's value at a position, or null outside it and in its gaps. Of ties, the last. */
  function interpolate({ x, y }, position) {
    let i = bisect(x, position);
    while (x[i + 1] === position) i++;
    if (x[i] === position) return y[i];
    if (i === 0 || i === x.length || y[i - 1] === null || y[i] === null) return null;
    return y[i - 1] + ((y[i] - y[i - 1]) * (position - x[i - 1])) / (x[i] - x[i - 1]);
  }

  /** An exponential moving average, corrected so that it does not start from zero. */
  function smooth({ x, y }, weight) {
    let [sum, total] = [0, 0];
    const averaged = y.map((value) => {
      if (value === null) return null;
      sum = sum * weight + value;
      total = total * weight + 1;
      return sum / total;
    });
    return { x, y: averaged };
  }

  const picked = ({ x, y }, indices) => ({
    x: indices.map((i) => x[i]),
    y: indices.map((i) => y[i]),
  });
  const ascending = (values) => [...values.keys()].sort((a, b) => values[a] - values[b]);
  const asLogged = (curve) => (curve.order ? picked(curve, ascending(curve.order)) : curve);

  /** An axis' values at some iterations: row for row if they are its own. */
  function matched(iterations, axis) {
    const { x, y } = asLogged(axis);
    if (x.length === iterations.length && x.every((at, i) => at === iterations[i])) return y;
    return iterations.map((iteration) => interpolate(axis, iteration));
  }

  /** Replace neighbours that share an x, as the steps of one epoch do, with their mean. */
  function pooled({ x, y }) {
    const curve = { x: [], y: [] };
    for (let start = 0, end = 0; start < x.length; start = end) {
      while (x[end] === x[start]) end++;
      const values = y.slice(start, end);
      curve.x.push(x[start]);
      curve.y.push(values.includes(null) ? null : mean(values));
    }
    return curve;
  }

  /** A trial's line, by iteration or against another of its curves, as the server sent them. */
  function line(curve, { axis, isTime, weight }) {
    if (!axis) return smooth(curve, weight);
    const { x, y } = smooth(asLogged(curve), weight);
    const placed = { x: matched(x, axis), y };
    // Thinning keeps the extremes, and their mean is not that of the stretch.
    const points = isTime || curve.total > x.length ? placed : pooled(placed);
    const known = picked(points, [...points.x.keys()].filter((i) => points.x[i] !== null));
    return picked(known, ascending(known.x));
  }

  /** Summarise several curves at common positions within a range, as {x, y, low, high}. */
  function across(given, summarise, [from, to] = [-Infinity, Infinity]) {
    const curves = given.map(pooled);
    const all = [...new Set(curves.flatMap((curve) => curve.x))]
      .filter((position) => from <= position && position <= to)
      .sort((a, b) => a - b);
    const step = Math.ceil(all.length / GRID_POINTS);
    const x = all.filter((_, i) => i % step === 0 || i === all.length - 1);
    const rows = x.map((position) => {
      const values = curves.map((curve) => interpolate(curve, position)).filter((v) => v !== null);
      return values.length ? summarise(values) : [null, null, null];
    });
    const [low, y, high] = [0, 1, 2].map((i) => rows.map((row) => row[i]));
    return { x, y, low, high };
  }

  /** Only where every curve has a value: a mean of the rest would jump as each one ended. */
  function meanAndDeviation(curves) {
    const from = Math.max(...curves.map(({ x }) => x[0]));
    const to = Math.min(...curves.map(({ x }) => x.at(-1)));
    const summarise = (values) => {
      if (values.length < curves.length) return [null, null, null];
      const centre = mean(values);
      if (values.length === 1) return [null, centre, null];
      const squares = values.reduce((sum, value) => sum + (value - centre) ** 2, 0);
      const deviation = Math.sqrt(squares / (values.length - 1));
      return [centre - deviation, centre, centre + deviation];
    };
    return across(curves, summarise, [from, to]);
  }

  const quartiles = (curves) =>
    across(curves, (values) => {
      values.sort((a, b) => a - b);
      return [0.25, 0.5, 0.75].map((share) => values[Math.round(share * (values.length - 1))]);
    });

  Skelly.series = { mean, bisect, interpolate, line, meanAndDeviation, quartiles };
})();
