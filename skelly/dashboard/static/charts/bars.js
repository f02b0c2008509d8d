// A metric that each trial logged once, such as a final test score.
import { h } from "preact";
import { MOST_BARS } from "#charts/notes.js";
import { numberText } from "#charts/readout.js";
import { count, digitsToTellApart, format } from "#core/format.js";

/** @typedef {{label: string, color: string, value: number, spread?: number | null, seeds?: number}} Bar */

/** Bars start at zero, so that their lengths compare. @param {{bars: Bar[]}} props */
export function Bars({ bars: given }) {
  // A wide integer comes as a BigInt, which is kept only for its digits.
  const bars = given.map((bar) => ({ ...bar, value: Number(bar.value), exact: bar.value }));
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
  /** @param {(typeof bars)[number]} bar */
  const row = ({ label, color, value, exact, spread, seeds }) =>
    h(
      "li",
      null,
      h("span", { class: "bar-label" }, label),
      h(
        "span",
        { class: "bar-value" },
        h("b", null, typeof exact === "bigint" ? `${exact}` : numberText(value, digits)),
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
  const kind = bars.length > MOST_BARS ? "chart-bars many" : "chart-bars";
  return h("ul", { class: kind, tabIndex: 0, "aria-label": "Values" }, bars.map(row));
}
