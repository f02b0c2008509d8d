// The x-axis, smoothing, scale and zoom, which all curves of a page share through its address.
import { useEffect } from "preact/hooks";
import { TIME } from "#charts/reply.js";
import { address, update, useAddress } from "#core/address.js";
import { useStudy } from "#core/study.js";

export const MOST_SMOOTHING = 0.9999;

/** What a zoom belongs to: the overview, one trial or one pair. @param {import("#core/address.js").Address} view */
function placeOf({ page, trial, a, b }) {
  if (page === "trial") return `${trial}`;
  return page === "compare" ? `${a} ${b}` : "overview";
}

/** @param {string} x */
export const axisLabel = (x) => (x === TIME ? "time (s)" : x);

/** @param {import("#core/address.js").Address} view @param {readonly string[]} metrics */
function settingsOf(view, metrics) {
  const asked = view.x ?? "";
  const isTime = asked === TIME || asked === "time";
  const isKnown = asked !== "" && metrics.includes(asked);
  const ends = (view.zoom ?? "").split(",").map(Number);
  const isRange = ends.length === 2 && ends.every(Number.isFinite) && ends[0] < ends[1];
  // A range of a metric that is gone means nothing on the axis that takes its place.
  const isOwn = (view.zoomed ?? placeOf(view)) === placeOf(view) && (isKnown || isTime || !asked);
  return {
    x: isKnown ? asked : isTime ? TIME : "iteration",
    smooth: Math.min(MOST_SMOOTHING, Math.max(0, Number(view.smooth) || 0)),
    isLog: view.log === "1",
    ignoresOutliers: view.outliers === "ignore",
    isOverview: placeOf(view) === "overview",
    hasBand: view.band !== "0",
    zoom: isRange && isOwn ? ends : null,
  };
}

export function useSettings() {
  const view = useAddress();
  useEffect(() => {
    // A link need not say whose zoom it has.
    const isUnclaimed = view === address.value && view.zoom && !view.zoomed;
    if (isUnclaimed) update({ zoomed: placeOf(view) });
  }, [view]);
  return settingsOf(view, useStudy().metrics);
}

/** @param {number[] | null} range */
export function zoomTo(range) {
  const size = range ? Math.max(...range.map(Math.abs)) / (range[1] - range[0]) : 1;
  const digits = Math.min(17, 4 + Math.max(0, Math.ceil(Math.log10(size))));
  const zoom = range?.map((end) => Number(end.toPrecision(digits))).join(",");
  update({ zoom, zoomed: range && placeOf(address.value) });
}
