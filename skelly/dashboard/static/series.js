// Arithmetic on curves. A curve is {x, y}, with x ascending and null in y for a gap.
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

  /** The curve's value at a position, or null outside it and in its gaps. */
  function interpolate({ x, y }, position) {
    const i = bisect(x, position);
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

  /** The curve against another of the same trial, matched by iteration. */
  function against(curve, axis) {
    if (!axis?.x.length) return { x: [], y: [] };
    const points = curve.x
      .map((iteration, i) => [interpolate(axis, iteration), curve.y[i]])
      .filter(([position]) => position !== null)
      .sort((a, b) => a[0] - b[0]);
    return { x: points.map(([x]) => x), y: points.map(([, y]) => y) };
  }

  /** One point per position: against an axis such as the epoch, many share one. */
  function averageTies({ x, y }) {
    const curve = { x: [], y: [] };
    for (let start = 0, end = 0; start < x.length; start = end) {
      while (x[end] === x[start]) end++;
      const values = y.slice(start, end).filter((value) => value !== null);
      curve.x.push(x[start]);
      curve.y.push(values.length ? mean(values) : null);
    }
    return curve;
  }

  /** Summarise several curves at common positions, as {x, y, low, high}. */
  function across(given, summarise) {
    const curves = given.map(averageTies);
    const all = [...new Set(curves.flatMap((curve) => curve.x))].sort((a, b) => a - b);
    const step = Math.ceil(all.length / GRID_POINTS);
    const x = all.filter((_, i) => i % step === 0 || i === all.length - 1);
    const rows = x.map((position) => {
      const values = curves.map((curve) => interpolate(curve, position)).filter((v) => v !== null);
      return values.length ? summarise(values) : [null, null, null];
    });
    const [low, y, high] = [0, 1, 2].map((i) => rows.map((row) => row[i]));
    return { x, y, low, high };
  }

  const meanAndDeviation = (curves) =>
    across(curves, (values) => {
      const centre = mean(values);
      const squares = values.reduce((sum, value) => sum + (value - centre) ** 2, 0);
      const deviation = Math.sqrt(squares / Math.max(1, values.length - 1));
      return [centre - deviation, centre, centre + deviation];
    });

  const quartiles = (curves) =>
    across(curves, (values) => {
      values.sort((a, b) => a - b);
      return [0.25, 0.5, 0.75].map((share) => values[Math.round(share * (values.length - 1))]);
    });

  Skelly.series = { mean, bisect, interpolate, smooth, against, meanAndDeviation, quartiles };
})();
