import { h } from "preact";

/**
 * A whole card, for series already at hand.
 * @param {{title: string, xLabel: string,
 *   series: {label: string, color: string, x: number[], y: (number | null)[]}[]}} props
 */
export function Plot({ title }) {
  return h("figure", { class: "card chart" }, h("h3", null, title));
}
