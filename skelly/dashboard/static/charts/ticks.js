// Where an axis has its ticks, and what they say. A log axis is given as exponents.

/** Round values in a range, `most` steps at most. @param {number} low @param {number} high @param {number} most */
export function linearTicks(low, high, most) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = [1, 2, 5, 10].map((m) => m * power).find((size) => (high - low) / size <= most);
  if (!step) return [low];
  const first = Math.ceil(low / step);
  const ticks = Array.from({ length: most + 1 }, (_, i) => (first + i) * step);
  return ticks.filter((tick) => tick <= high);
}

/** The exponents of round values between two exponents. @param {number} low @param {number} high */
export function logTicks(low, high) {
  if (high - low < 0.8) return linearTicks(10 ** low, 10 ** high, 6).map(Math.log10);
  if (high - low > 6) return linearTicks(low, high, 6);
  const multiples = high - low < 2.4 ? [1, 2, 5] : [1];
  return Array.from({ length: 8 }, (_, i) => Math.floor(low) + i)
    .flatMap((power) => multiples.map((multiple) => power + Math.log10(multiple)))
    .filter((tick) => tick >= low && tick <= high);
}

/** @param {number} exact */
export function tickText(exact) {
  const value = Number(exact.toPrecision(13));
  const size = Math.abs(value);
  if (size >= 1e9 && size < 1e12 && value % 1e7 === 0) return `${value / 1e9}B`;
  if (size >= 1e9 || (size > 0 && size < 1e-4)) return value.toExponential();
  if (size >= 1e6 && value % 1e4 === 0) return `${value / 1e6}M`;
  return size >= 1e4 && value % 100 === 0 ? `${value / 1e3}k` : String(value);
}
