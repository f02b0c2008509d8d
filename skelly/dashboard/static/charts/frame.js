// A chart's card: its title, its picture, its legend and its notes.
import { h } from "preact";
import { useMemo } from "preact/hooks";
import { Canvas } from "#charts/canvas.js";
import { within, xRangeOf, yRangeOf } from "#charts/layers.js";
import { sceneNotes } from "#charts/notes.js";

/** @typedef {import("preact").ComponentChildren} Children */
/** @typedef {Pick<import("#charts/layers.js").Scene, "layers" | "backdrop" | "markers">} Content */

/**
 * @param {object} props
 * @param {import("preact").Ref<HTMLElement>} props.cardRef
 * @param {string} props.title
 * @param {string} props.xLabel
 * @param {Content | null} props.content Null until it has come.
 * @param {boolean} props.isVisible A canvas takes megabytes, so only charts in view have one.
 * @param {number[] | null} props.zoom
 * @param {import("#charts/canvas.js").OnZoom} props.onZoom
 * @param {Children} [props.instead] What to show in place of axes.
 * @param {Children} [props.legend]
 * @param {Children} [props.actions]
 * @param {import("#charts/notes.js").Note[]} [props.notes]
 * @param {boolean} [props.isLog]
 * @param {boolean} [props.ignoresOutliers]
 * @param {boolean} [props.isLarge]
 * @param {boolean} [props.isStale]
 */
export function Frame(props) {
  const { title, xLabel, content, zoom, onZoom, instead, isStale } = props;
  const { isLog = false, ignoresOutliers = false } = props;
  const [from, to] = zoom ?? [];
  const fitted = useMemo(
    () => content && fit(content, from < to ? [from, to] : null, isLog, ignoresOutliers),
    [content, from, to, isLog, ignoresOutliers],
  );
  const shown = instead ? null : fitted;
  const notes = [...(shown?.notes ?? []), ...(props.notes ?? [])];
  const isZoomed = Boolean(zoom);
  return h(
    "figure",
    {
      ref: props.cardRef,
      class: `card chart${props.isLarge ? " large" : ""}`,
      "data-metric": title,
      "data-points": fitted?.points,
      "aria-busy": Boolean(isStale),
    },
    h(
      "figcaption",
      null,
      h(
        "div",
        { class: "chart-title" },
        h("h3", null, title),
        shown && h("span", { class: "muted" }, `by ${xLabel}${isLog ? ", log scale" : ""}`),
      ),
      shown &&
        isZoomed &&
        h("button", { type: "button", class: "small", onClick: () => onZoom(null) }, "Reset zoom"),
      props.actions,
    ),
    h(
      "div",
      { class: "chart-area" },
      instead,
      shown &&
        props.isVisible &&
        h(Canvas, { scene: shown.scene, title, xLabel, isZoomed, onZoom }),
    ),
    props.legend,
    h(
      "p",
      { class: "chart-note" },
      notes.map(({ kind, text }) => h("span", { "data-kind": kind }, `${text} `)),
    ),
  );
}

/** @param {Content} content @param {number[] | null} zoom @param {boolean} isLog @param {boolean} ignoresOutliers */
function fit(content, zoom, isLog, ignoresOutliers) {
  const { layers, backdrop } = content;
  const hasLines = layers.some(({ stretches }) => stretches.length);
  const xRange = xRangeOf(hasLines || !backdrop ? layers : [backdrop], zoom);
  const { yRange, ...fitting } = yRangeOf({ ...content, isLog, xRange }, ignoresOutliers);
  const scene = { ...content, isLog, xRange, yRange };
  const inView = layers.flatMap(({ stretches }) => within(stretches, xRange));
  const notes = sceneNotes(scene, fitting, Boolean(zoom));
  const most = inView.reduce((size, { count }) => Math.max(size, count), 0);
  if (most > 1) {
    const text = `Means of up to ${most.toLocaleString("en")} values.`;
    notes.unshift({ kind: "thinned", text });
  }
  return { scene, notes, points: inView.filter(({ count }) => count).length };
}
