// Parallel coordinates: a line for each trial, and a range that can be dragged on each axis.
import { h } from "preact";
import { useMemo, useRef } from "preact/hooks";
import { extentOf } from "#parameters/axis.js";
import { fitted, markOf, useWidth } from "#parameters/marks.js";

/** @import {Axis, Mark} from "#parameters/marks.js" */
/** @import {Range} from "#parameters/axis.js" */
/** @typedef {(name: string, range: Range | null, isFinal: boolean) => void} OnRange */

const [HEIGHT, TOP, BOTTOM, SIDE, LEAST_GAP] = [380, 44, 16, 70, 104];
const KEY_STEP = 0.1;

/** @param {number} position */
const clamp = (position) => Math.round(Math.min(1, Math.max(0, position)) * 1000) / 1000;
/** @param {number} position */
const yOf = (position) => HEIGHT - BOTTOM - position * (HEIGHT - TOP - BOTTOM);

/** @param {number[] | null} extent @param {KeyboardEvent} event */
function afterKey(extent, { key, shiftKey }) {
  if (!extent) return key === "ArrowUp" ? [0, 0.3] : [0.7, 1];
  const [low, high] = extent;
  const step = key === "ArrowUp" ? KEY_STEP : -KEY_STEP;
  if (shiftKey) return [clamp(Math.min(low + step, high - KEY_STEP)), high];
  const shift = Math.min(1 - high, Math.max(-low, step));
  return [clamp(low + shift), clamp(high + shift)];
}

/** @param {{axis: Axis, x: number, gap: number, range: Range | undefined, onRange: OnRange}} props */
function AxisLine({ axis, x, gap, range, onRange }) {
  const anchor = useRef(/** @type {number | null} */ (null));
  // A range of names snaps to them, so the band is drawn where it was put for as long as it holds.
  const put = useRef({ key: "", extent: [0, 1] });
  const keyOf = (/** @type {Range} */ { from, to, names }) => JSON.stringify([from, to, names]);
  const isAsPut = range && keyOf(range) === put.current.key && range.from === undefined;
  const extent = isAsPut ? put.current.extent : range ? extentOf(axis, range) : null;
  /** @param {number[] | null} ends @param {boolean} isFinal */
  const set = (ends, isFinal) => {
    const next = ends && axis.range(ends[0], ends[1]);
    if (ends && next) put.current = { key: keyOf(next), extent: ends };
    onRange(axis.name, next, isFinal);
  };
  /** @param {PointerEvent} event */
  const positionOf = ({ currentTarget, clientY }) => {
    const top = /** @type {SVGElement} */ (currentTarget).ownerSVGElement?.getBoundingClientRect()
      .top;
    return clamp((yOf(0) - clientY + (top ?? 0)) / (yOf(0) - yOf(1)));
  };
  /** @param {PointerEvent} event @param {boolean} isFinal */
  const drag = (event, isFinal) => {
    if (anchor.current === null) return;
    const ends = [anchor.current, positionOf(event)].sort((a, b) => a - b);
    if (isFinal) anchor.current = null;
    set(ends[1] - ends[0] > 0.01 ? ends : null, isFinal);
  };
  const ys = axis.ticks.map(({ position }) => yOf(position));
  const labels = axis.ticks.map(({ label }) => label);
  return h(
    "g",
    null,
    h("line", { class: "axis", x1: x, x2: x, y1: yOf(0), y2: yOf(1) }),
    extent &&
      h("rect", {
        ...{ class: "brush", x: x - 9, width: 18, rx: 3 },
        ...{ y: yOf(extent[1]) - 3, height: yOf(extent[0]) - yOf(extent[1]) + 6 },
      }),
    ys.map((y) => h("line", { class: "axis", x1: x - 4, x2: x, y1: y, y2: y })),
    fitted(labels, Math.min(gap, x) - 10, (at) => ({ class: "tick end", x: x - 8, y: ys[at] + 4 })),
    h("rect", {
      ...{ class: "handle", "data-axis": axis.name, tabindex: 0, role: "application" },
      ...{ x: x - 14, y: TOP - 10, width: 28, height: HEIGHT - TOP - BOTTOM + 20 },
      "aria-label": `Range of ${axis.name}. Arrows move it, with Shift they resize it, Escape clears it.`,
      onPointerDown: (/** @type {PointerEvent} */ event) => {
        anchor.current = positionOf(event);
        /** @type {Element} */ (event.currentTarget).setPointerCapture(event.pointerId);
      },
      onPointerMove: (/** @type {PointerEvent} */ event) => drag(event, false),
      onPointerUp: (/** @type {PointerEvent} */ event) => drag(event, true),
      onPointerCancel: (/** @type {PointerEvent} */ event) => drag(event, true),
      onKeyDown: (/** @type {KeyboardEvent} */ event) => {
        if (!["ArrowUp", "ArrowDown", "Escape"].includes(event.key)) return;
        event.preventDefault();
        set(event.key === "Escape" ? null : afterKey(extent, event), true);
      },
    }),
  );
}

/** @param {{axes: Axis[], marks: Mark[], inside: boolean[], ranges: Map<string, Range>, onRange: OnRange}} props
 *   The score's axis is the last, and the best trial's mark the first. */
export function ParallelCoordinates({ axes: given, marks, inside, ranges, onRange }) {
  const { ref, width } = useWidth();
  const gap = Math.max(LEAST_GAP, (width - 2 * SIDE) / Math.max(1, given.length - 1));
  const xOf = (/** @type {number} */ at) => SIDE + at * gap;
  const { axes, points, lines } = useMemo(() => {
    // The score comes last, unless it would have to be scrolled to.
    const fits = 2 * SIDE + (given.length - 1) * LEAST_GAP <= width;
    const axes = fits ? given : [...given.slice(-1), ...given.slice(0, -1)];
    const points = marks.map((_, mark) =>
      axes
        .map((axis, at) => `${SIDE + at * gap},${yOf(axis.position(axis.values[mark])).toFixed(1)}`)
        .join(" "),
    );
    const lines = marks.map((mark, at) => markOf(mark, "polyline", { points: points[at] }));
    return { axes, points, lines };
  }, [given, marks, width, gap]);
  const outside = points.filter((_, at) => !inside[at]).map((each) => `M${each}`);
  const titles = axes.map((axis) => axis.title);
  return h(
    "div",
    { ref, class: "parameter-plot sideways" },
    width > 0 &&
      h(
        "svg",
        { class: "parallel", width: Math.floor(xOf(axes.length - 1) + SIDE), height: HEIGHT },
        h("path", { class: "outside", d: outside.join("") }),
        h("g", { "aria-hidden": true }, lines.filter((_, at) => inside[at]).reverse()),
        fitted(titles, Math.min(gap - 8, 2 * SIDE), (at) => ({ class: "name", x: xOf(at), y: 20 })),
        axes.map((axis, at) =>
          h(AxisLine, {
            key: axis.name,
            axis,
            x: xOf(at),
            gap,
            range: ranges.get(axis.name),
            onRange,
          }),
        ),
      ),
  );
}
