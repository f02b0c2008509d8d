// Histograms: one as bars, and all of a trial's as a heat map of step against value.
import { h } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { linearTicks, tickText } from "#charts/ticks.js";
import { count, digitsToTellApart, format } from "#core/format.js";
import { allEdges, extent, fraction, rangeOf, spread, valueAt } from "#media/bins.js";
import { setStep } from "#media/slider.js";

/** @typedef {import("#media/bins.js").Range} Range */
/**
 * @typedef {object} Heat See answers/media/heat_maps.py.
 * @property {string} trial_id
 * @property {number} steps
 * @property {number} merged The most steps in one column.
 * @property {{first: number, last: number, low: number | null, high: number | null,
 *   weights: number[], non_finite: number}[]} columns
 */

const [WIDTH, ROWS] = [600, 96];

/** @param {number} share */
const percent = (share) => `${share * 100}%`;

/** @param {{range: Range, side: "left" | "bottom", isWhole?: boolean}} props */
function Axis({ range, side, isWhole }) {
  const ticks = linearTicks(range[0], range[1], side === "left" ? 6 : 4).filter(
    (t) => !isWhole || Number.isInteger(t),
  );
  const along = side === "left" ? "bottom" : "left";
  return h(
    "div",
    { class: `heat-axis heat-${side}`, "aria-hidden": true },
    ticks.map((tick) =>
      h("span", { style: { [along]: percent(fraction(tick, range)) } }, tickText(tick)),
    ),
  );
}

/** A bar's area is its count, so that bins of unequal width do not mislead.
 * @param {{item: import("#media/items.js").Item, color: string, range?: Range}} props */
export function Bars({ item, color, range = rangeOf(extent(item)) }) {
  const [pointed, setPointed] = useState(/** @type {number | null} */ (null));
  const counts = item.counts ?? [];
  const edges = allEdges(item.edges ?? [], counts.length);
  const bars = counts.flatMap((n, i) => {
    const x = fraction(edges[i], range);
    const width = Math.max(0.004, fraction(edges[i + 1], range) - x);
    return n > 0 ? [{ x: Math.min(x, 0.996), width, density: n / width }] : [];
  });
  const peak = bars.reduce((most, bar) => Math.max(most, bar.density), 0);
  const outline = bars.map(({ x, width, density }) => {
    const height = Math.max(0.025, density / peak);
    return `M${x} 1v${-height}h${width}v${height}z`;
  });
  const value = pointed === null ? Number.NaN : valueAt(pointed, range);
  const bin = counts.findIndex((_, i) => edges[i] <= value && value <= edges[i + 1]);
  const ends = bin < 0 ? extent(item) : edges.slice(bin, bin + 2);
  const [from, to] = ends.map((end) => format(end, digitsToTellApart(ends)));
  const held = bin < 0 ? counts.reduce((sum, n) => sum + n, 0) : counts[bin];
  const apart = Object.entries({ NaN: item.nan, "∞": item.posinf, "-∞": item.neginf })
    .filter(([, n]) => n)
    .map(([what, n]) => `${n?.toLocaleString("en")} ${what}`);
  return h(
    "div",
    { class: "histogram" },
    h(
      "svg",
      {
        viewBox: "0 0 1 1",
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": "Histogram",
        onPointerMove: (/** @type {any} */ event) => setPointed(shareAcross(event)),
        onPointerLeave: () => setPointed(null),
      },
      h("path", { d: outline.join(""), fill: color }),
    ),
    h(Axis, { range, side: "bottom" }),
    h(
      "p",
      { class: "histogram-facts" },
      from ? `${count(held, "value")} in [${from}, ${to}]` : "No finite value",
      apart.length > 0 && h("strong", { "data-kind": "non-finite" }, ` · ${apart.join(" · ")}`),
      item.caption && ` · ${item.caption}`,
    ),
  );
}

/** @param {MouseEvent} event */
function shareAcross(event) {
  const box = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
  return (event.clientX - box.left) / box.width;
}

/** Each column reaches halfway to its neighbours, and the outer ones as far outwards.
 * @param {Heat} heat @returns {Range[]} */
export const spans = ({ columns }) =>
  columns.map(({ first, last }, i) => {
    const [before, after] = [first - columns[i - 1]?.last, columns[i + 1]?.first - last];
    return [first - (before || after || 1) / 2, last + (after || before || 1) / 2];
  });

/** @param {{heat: Heat, color: string, values: Range, steps: Range, step: number | null}} props */
export function HeatMap({ heat, color, values, steps, step }) {
  const canvas = useRef(/** @type {HTMLCanvasElement | null} */ (null));
  const [[low, high], [start, end]] = [values, steps];
  useLayoutEffect(() => {
    const pen = canvas.current?.getContext("2d");
    if (!pen) return;
    pen.clearRect(0, 0, WIDTH, ROWS);
    pen.fillStyle = color;
    spans(heat).forEach((span, i) => {
      const column = heat.columns[i];
      if (column.low === null || column.high === null) return;
      const edges = allEdges([column.low, column.high], column.weights.length);
      const rows = spread(edges, column.weights, [low, high], ROWS);
      const peak = Math.max(...rows);
      const [left, right] = span.map((at) => Math.round(fraction(at, [start, end]) * WIDTH));
      rows.forEach((weight, row) => {
        if (!weight) return;
        pen.globalAlpha = 0.1 + 0.9 * (weight / peak); // An outlier stays visible.
        pen.fillRect(left, ROWS - 1 - row, Math.max(1, right - left), 1);
      });
    });
  }, [heat, color, low, high, start, end]);
  /** @param {MouseEvent} event */
  const onClick = (event) => {
    const wanted = valueAt(shareAcross(event), steps);
    const column = heat.columns[spans(heat).findIndex(([, to]) => wanted <= to)];
    const { first, last } = column ?? heat.columns[heat.columns.length - 1];
    setStep(Math.max(first, Math.min(last, Math.round(wanted))));
  };
  const marks = spans(heat).map(([from, to], i) => {
    const { non_finite: n, first, last } = heat.columns[i];
    if (!n) return null;
    const left = fraction(from, steps);
    const when = first === last ? `at step ${first}` : `in steps ${first} to ${last}`;
    return h("i", {
      class: "heat-apart",
      title: `${n.toLocaleString("en")} NaN or infinite ${when}`,
      style: { left: percent(left), width: percent(fraction(to, steps) - left) },
    });
  });
  return h(
    "div",
    { class: "heat", "data-low": low, "data-high": high },
    h(Axis, { range: values, side: "left" }),
    h(
      "div",
      { class: "heat-plot" },
      h("canvas", {
        ref: canvas,
        width: WIDTH,
        height: ROWS,
        role: "img",
        "aria-label": `Values over ${count(heat.steps, "step")}`,
        title: "Each step is shaded against its own fullest bin. Click to go to a step.",
        onClick,
      }),
      marks,
      step !== null &&
        h("i", { class: "heat-now", style: { left: percent(fraction(step, steps)) } }),
    ),
    h(Axis, { range: steps, side: "bottom", isWhole: true }),
    heat.merged > 1 &&
      h(
        "p",
        { class: "histogram-facts", "data-kind": "merged" },
        `${count(heat.steps, "step")}: a column is the mean of up to ${heat.merged}`,
      ),
  );
}
