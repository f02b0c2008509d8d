// Which line is which.
import { h } from "preact";

const DASHES = [[], [7, 4], [2, 3], [9, 3, 2, 3], [13, 4], [2, 3, 2, 8]];

/**
 * Colour tells lines apart and dashes metrics, unless there is one line or too few dashes.
 * @param {number} metrics @param {number} lines
 */
export function pensFor(metrics, lines) {
  const colorsMetrics =
    metrics > 1 && (lines === 1 || (metrics > DASHES.length && metrics > lines));
  const dashed = colorsMetrics ? lines : metrics;
  return {
    colorsMetrics,
    /** @param {number} i */
    dashOf: (i) => (dashed > 1 ? DASHES[i % DASHES.length] : undefined),
    repeats: dashed > DASHES.length,
  };
}

/** A piece of a line. @param {{color: string, dash?: number[]}} props */
export const Swatch = ({ color, dash }) =>
  h(
    "svg",
    { class: "line-sample", width: dash ? 22 : 14, height: 8, "aria-hidden": true },
    h("path", {
      d: "M0 4h22",
      stroke: color,
      "stroke-width": 2.5,
      "stroke-dasharray": dash?.join(" "),
    }),
  );

/** @param {{entries: {label: string, color: string, dash?: number[]}[], class?: string}} props */
export const Legend = ({ entries, class: kind = "" }) =>
  h(
    "ul",
    { class: `chart-legend ${kind}`, "aria-label": "Legend" },
    entries.map((entry) => h("li", null, h(Swatch, entry), entry.label)),
  );
