// The controls that all curves of a page share.
import { h } from "preact";
import { useEffect, useState } from "preact/hooks";
import { TIME } from "#charts/reply.js";
import { MOST_SMOOTHING, useSettings } from "#charts/settings.js";
import { update } from "#core/address.js";
import { MetricPicker } from "#workspace/metric-picker.js";

const WEIGHTS = [
  0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.97, 0.98, 0.99, 0.995, 0.998, 0.999,
];
const AXES = [
  { value: "iteration", text: "iteration" },
  { value: TIME, text: "time (s)" },
];
// A slider on its way passes values that nobody wants computed.
const SETTLE_MS = 120;

export function CurveControls() {
  const { x, smooth, isLog, ignoresOutliers, isOverview, hasBand } = useSettings();
  /** @param {string} name */
  const onPick = (name) =>
    update({ x: name === "iteration" ? null : name, zoom: null, zoomed: null });
  return h(
    "div",
    { class: "curve-controls", role: "group", "aria-label": "Curves" },
    h(
      "span",
      { class: "control" },
      h("span", { "aria-hidden": true }, "X"),
      h(MetricPicker, { id: "x-axis", label: "X axis", value: x, extra: AXES, onPick }),
    ),
    h(Smoothing, { smooth }),
    toggle("log-scale", "Log", "Make the y-axis logarithmic", isLog, { log: isLog ? null : 1 }),
    toggle(
      "outliers",
      "Ignore outliers",
      "Fit the y-axis to the bulk of each curve",
      ignoresOutliers,
      {
        outliers: ignoresOutliers ? null : "ignore",
      },
    ),
    isOverview &&
      toggle("band", "Others", "Draw the quartiles of the other trials in grey", hasBand, {
        band: hasBand ? 0 : null,
      }),
  );
}

/**
 * @param {string} id @param {string} text @param {string} title @param {boolean} checked
 * @param {import("#core/address.js").Changes} changes
 */
function toggle(id, text, title, checked, changes) {
  const box = h("input", { id, type: "checkbox", checked, onChange: () => update(changes) });
  return h("label", { class: "control", title }, box, text);
}

/** @param {{smooth: number}} props */
function Smoothing({ smooth }) {
  const [moving, setMoving] = useState(/** @type {number | null} */ (null));
  useEffect(() => {
    if (moving === null) return;
    const timer = setTimeout(() => {
      update({ smooth: moving || null });
      setMoving(null);
    }, SETTLE_MS);
    return () => clearTimeout(timer);
  }, [moving]);
  const weight = moving ?? smooth;
  /** @param {Event} event */
  const numberIn = (event) => Number(/** @type {HTMLInputElement} */ (event.target).value) || 0;
  return h(
    "span",
    { class: "control", title: "The weight that a moving average gives to the past" },
    h("span", { "aria-hidden": true }, "Smoothing"),
    h("input", {
      id: "smooth",
      type: "range",
      max: WEIGHTS.length - 1,
      value: WEIGHTS.findLastIndex((each) => each <= weight),
      "aria-label": "Smoothing",
      "aria-valuetext": `${weight}`,
      onInput: (/** @type {Event} */ event) => setMoving(WEIGHTS[numberIn(event)]),
    }),
    h("input", {
      // A new element for each value, or else a poll would undo what is being typed.
      key: weight,
      id: "smooth-weight",
      type: "number",
      min: 0,
      max: MOST_SMOOTHING,
      step: "any",
      defaultValue: weight,
      "aria-label": "Smoothing weight",
      onChange: (/** @type {Event} */ event) =>
        setMoving(Math.min(MOST_SMOOTHING, Math.max(0, numberIn(event)))),
    }),
  );
}
