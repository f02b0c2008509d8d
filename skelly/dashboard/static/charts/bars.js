// A metric that each trial logged once, such as a final test score.
import { h } from "preact";
import { numberText } from "#charts/readout.js";
import { count, digitsToTellApart, format } from "#core/format.js";

/** @typedef {{label: string, color: string, value: number, spread?: number | null, seeds?: number}} Bar */

/** Bars start at zero, so that their lengths compare. @param {{bars: Bar[]}} props */
export function Bars({ bars }) {
  const ends = bars.flatMap(({ value, spread }) => [value - (spread ?? 0), value + (spread ?? 0)]);
  const finite = [0, ...ends.filter(Number.isFinite)];
  const [low, high] = [Math.min(...finite), Math.max(...finite)];
  const digits = Math.max(
    6,
    digitsToTellApart(
      bars.map(({ value }) => value),
      10,
    ),
  );
  /** @param {number} a @param {number} b */
  const span = (a, b) => ({
    left: `${(100 * (Math.min(a, b) - low)) / (high - low || 1)}%`,
    width: `${(100 * Math.abs(a - b)) / (high - low || 1)}%`,
  });
  /** @param {Bar} bar */
  const row = ({ label, color, value, spread, seeds }) =>
    h(
      "li",
      null,
      h("span", { class: "bar-label" }, label),
      h(
        "span",
        { class: "bar-value" },
        h("b", null, numberText(value, digits)),
        typeof spread === "number" && ` ± ${format(spread)} sd`,
        seeds !== undefined && `, ${count(seeds, "seed")}`,
      ),
      h(
        "span",
        { class: "bar-track" },
        Number.isFinite(value) &&
          h("span", { class: "bar-fill", style: { ...span(0, value), background: color } }),
        Number(spread) > 0 &&
          h("span", {
            class: "bar-spread",
            style: span(value - Number(spread), value + Number(spread)),
          }),
      ),
    );
  return h("ul", { class: "chart-bars", tabIndex: 0, "aria-label": "Values" }, bars.map(row));
}
