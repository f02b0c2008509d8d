// The numbers under the pointer, each under a heading that says what it is.
import { h } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { drawn } from "#charts/layers.js";
import { Swatch } from "#charts/legend.js";
import { count, digitsToTellApart, format, sorted } from "#core/format.js";

/** @typedef {import("#charts/reply.js").Stretch} Stretch */
/** @typedef {{layer: import("#charts/layers.js").Layer, stretch: Stretch, pass?: number}} Reading */

const MOST_ROWS = 20;
const [DIGITS, MOST_DIGITS] = [6, 10];
const GAP_PX = 6;

/** Drop the rounding error of sums, by which a mean of ones could read as 0.9999999999999999.
 * @param {number} value @param {number} digits */
export const numberText = (value, digits) =>
  format(Number.isInteger(value) ? value : Number(value.toPrecision(12)), digits);

/** @param {number} x */
const xText = (x) => (Number.isSafeInteger(x) ? x.toLocaleString("en") : format(x, 8));

/** @param {Stretch} stretch */
const rangeText = ({ first, last }) =>
  first === last ? xText(first) : `${xText(first)} to ${xText(last)}`;

/** @param {Reading} reading @param {...import("#charts/reply.js").Estimate} kinds */
const about = ({ layer }, ...kinds) => (kinds.some((k) => layer.estimates?.includes(k)) ? "≈" : "");

/** @param {Reading} reading */
const placeText = (reading) => about(reading, "x") + rangeText(reading.stretch);

/**
 * The columns that these readings need: a heading, and the text of each cell.
 * @param {Reading[]} readings @param {string} xLabel
 * @returns {{where: string | null, columns: [string, (reading: Reading) => string][]}}
 */
function tabulate(readings, xLabel) {
  const all = readings.map(({ stretch }) => stretch);
  const digits = Math.max(DIGITS, digitsToTellApart(all.map(drawn), MOST_DIGITS));
  /** @param {"mean" | "smoothed" | "spread" | "smoothedSpread" | "low" | "high"} name */
  const number = (name) => (/** @type {Reading} */ reading) => {
    const { stretch } = reading;
    if (name === "mean" && !stretch.count) return "NaN or ∞";
    if (!Number.isFinite(stretch[name])) return "";
    const sign = about(reading, "values", name.startsWith("smoothed") ? "smoothed" : "values");
    return sign + numberText(Number(stretch[name]), digits);
  };
  const isShared = new Set(readings.map(placeText)).size === 1;
  const isMany = all.some((stretch) => stretch.count > 1);
  const sd = isMany ? "mean sd" : "sd";
  const hasSeeds = readings.some(({ layer }) => layer.seeds !== undefined);
  const hasEnds = all.some((stretch) => stretch.count > 1 && !Number.isNaN(stretch.low));
  /** @param {keyof Stretch} name */
  const has = (name) => all.some((stretch) => stretch[name] !== undefined);
  /** @type {[boolean, string, (reading: Reading) => string][]} */
  const columns = [
    [!isShared, xLabel, placeText],
    [has("smoothed"), "smoothed", number("smoothed")],
    [has("smoothedSpread"), `${sd} smoothed`, number("smoothedSpread")],
    [true, isMany || hasSeeds ? "mean" : "value", number("mean")],
    [has("spread"), sd, number("spread")],
    [hasSeeds, "seeds", ({ layer }) => `${layer.seeds ?? ""}`],
    [isMany, hasSeeds ? "points" : "values", (r) => about(r, "values") + xText(r.stretch.count)],
    [hasEnds, "lowest", number("low")],
    [hasEnds, "highest", number("high")],
    [
      all.some((s) => s.count && s.gaps),
      "in gaps",
      (r) => about(r, "values") + xText(r.stretch.gaps),
    ],
  ];
  return {
    where: isShared ? `${xLabel} ${placeText(readings[0])}` : null,
    columns: columns.filter(([isNeeded]) => isNeeded).map(([, name, text]) => [name, text]),
  };
}

/** @param {import("#charts/layers.js").Backdrop} backdrop @param {Stretch} stretch @param {string} xLabel */
function othersText({ isSmoothed, isApproximate }, stretch, xLabel) {
  const [median, lower, upper] = [stretch.mean, stretch.low, stretch.high].map(
    (value) => `${isApproximate ? "≈" : ""}${numberText(value, DIGITS)}`,
  );
  const whose = `${count(stretch.count, "other")}${isSmoothed ? ", smoothed" : ""}`;
  const where = `${stretch.first < stretch.last ? "each averaged over" : "at"} ${xLabel}`;
  return `${whose}, ${where} ${rangeText(stretch)}: median ${median}, quartiles ${lower} and ${upper}`;
}

/**
 * It lies in the top layer, so that no card or dialog cuts it off.
 * @param {{readings: Reading[], closest?: Reading, markers: import("#charts/layers.js").Marker[],
 *   backdrop: import("#charts/layers.js").Backdrop | null, others?: Stretch, xLabel: string,
 *   area: Element, left: number}} props `left` is the pointer's place in the window.
 */
export function Readout({ readings, closest, markers, backdrop, others, xLabel, area, left }) {
  const ref = useRef(/** @type {HTMLDivElement | null} */ (null));
  useLayoutEffect(() => {
    if (ref.current) float(ref.current, area.getBoundingClientRect(), left);
  });
  const kept = readings.filter((reading, i) => i < MOST_ROWS || reading === closest);
  const rows = sorted(kept, ({ stretch }) => drawn(stretch), true);
  const { where, columns } = tabulate(rows, xLabel);
  const more = readings.length - kept.length;
  /** @param {Reading} reading */
  const row = (reading) =>
    h(
      "tr",
      { class: reading === closest && rows.length > 1 ? "closest" : undefined },
      h(
        "th",
        { scope: "row" },
        h(Swatch, reading.layer),
        reading.layer.label,
        reading.pass && h("span", { class: "muted" }, ` (pass ${reading.pass})`),
        reading.stretch.isInherited && h("span", { class: "muted" }, " (inherited)"),
      ),
      columns.map(([, text]) => h("td", null, text(reading))),
    );
  const headings = [where, ...columns.map(([name]) => name)];
  return h(
    "div",
    { ref, class: "readout", popover: "manual", role: "status" },
    rows.length > 0 &&
      h(
        "table",
        null,
        h(
          "thead",
          null,
          h(
            "tr",
            null,
            headings.map((text) => h("th", { scope: "col" }, text)),
          ),
        ),
        h("tbody", null, rows.map(row)),
      ),
    more > 0 &&
      h("p", { "data-kind": "more" }, `and ${count(more, "more line")}: point at one to read it`),
    backdrop &&
      others &&
      others.count > 0 &&
      h("p", { "data-kind": "others" }, othersText(backdrop, others, xLabel)),
    markers.slice(0, 5).map(({ kind, text }) => h("p", { "data-kind": kind }, text)),
    markers.length > 5 && h("p", null, `and ${count(markers.length - 5, "more mark")}`),
  );
}

/** Put it under or over the chart, or failing that beside the pointer.
 * @param {HTMLElement} box @param {DOMRect} area @param {number} pointer */
function float(box, area, pointer) {
  if (!box.matches(":popover-open")) box.showPopover();
  const { offsetWidth: width, offsetHeight: height } = box;
  const { clientWidth, clientHeight } = document.documentElement;
  const outside = [area.bottom, area.top - height].find(
    (top) => top >= 0 && top + height <= clientHeight,
  );
  const isInside = outside === undefined || area.height > 2.5 * height + 150;
  const beside = pointer > area.left + area.width / 2 ? pointer - width - 16 : pointer + 16;
  const left = isInside ? beside : pointer - width / 2;
  const top = isInside ? Math.min(area.top + GAP_PX, clientHeight - height) : outside;
  box.style.left = `${Math.max(GAP_PX, Math.min(left, clientWidth - width - GAP_PX))}px`;
  box.style.top = `${Math.max(0, top)}px`;
}
