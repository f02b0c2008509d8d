import { h } from "preact";

/** @param {{metrics: string[], isLarge?: boolean, actions?: import("preact").ComponentChildren}} props */
export function Chart({ metrics, actions }) {
  return h(
    "figure",
    {
      class: "card chart",
      "data-metric": metrics.join(", "),
      style: { height: "280px", margin: 0 },
    },
    h("h3", null, metrics.join(", ")),
    actions,
  );
}
