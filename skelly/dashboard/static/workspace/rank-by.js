// The metric and the direction that every page ranks by.
import { h } from "preact";
import { update, useAddress } from "#core/address.js";
import { useStudy } from "#core/study.js";
import { MetricPicker } from "#workspace/metric-picker.js";

export function RankBy() {
  const { metric, mode, metrics } = useStudy();
  const asked = useAddress().metric;
  if (!metrics.length) return null;
  return h(
    "div",
    { class: "rank-by" },
    h("span", { class: "muted" }, "Rank by"),
    h(MetricPicker, {
      id: "metric",
      label: "Metric to rank by",
      value: asked ?? metric,
      onPick: (name) => update({ metric: name, mode: null, sort: null, order: null }),
    }),
    metric !== null &&
      h(
        "select",
        {
          id: "mode",
          "aria-label": "Direction",
          value: mode ?? "",
          // A direction in a link holds for its own metric, whatever the default becomes.
          onChange: (/** @type {Event} */ event) =>
            update({ metric, mode: /** @type {HTMLSelectElement} */ (event.target).value }),
        },
        !mode && h("option", { value: "", disabled: true }, "direction?"),
        h("option", { value: "max" }, "highest"),
        h("option", { value: "min" }, "lowest"),
      ),
  );
}
