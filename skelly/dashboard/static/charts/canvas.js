// A scene on axes, with its read-out and its zoom, by mouse, touch or keyboard.
import { h } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { drawn, height, nearest, passesAt, within } from "#charts/layers.js";
import { paint } from "#charts/paint.js";
import { Readout } from "#charts/readout.js";
import { middle } from "#charts/reply.js";
import { linearTicks, logTicks, tickText } from "#charts/ticks.js";
import { useStore } from "#core/store.js";
import { highlighted } from "#core/study.js";
import { cssColor, useTheme } from "#core/theme.js";

/** @typedef {import("#charts/layers.js").Scene} Scene */
/** @typedef {{x: number, top?: number}} Pointer `top` is in pixels, and a keyboard has none. */
/** @typedef {(range: number[] | null) => void} OnZoom */

const FONT = "11px system-ui, sans-serif";
const [LEAST_DRAG_PX, LEAST_SWIPE_PX, NEAR_PX] = [5, 24, 7];
const KEYS = "Arrow keys read its values, plus and minus zoom, and 0 resets the zoom.";

let endReading = () => {};

/** @param {HTMLElement} holder @param {() => Scene} scene */
function createPlot(holder, scene) {
  const grid = { stroke: () => cssColor("--line"), width: 1 };
  const axis = { stroke: () => cssColor("--muted"), font: FONT, grid, ticks: { show: false } };
  /** @type {uPlot.Options} */
  const options = {
    width: holder.clientWidth,
    height: holder.clientHeight,
    padding: [8, 16, 0, 0],
    legend: { show: false },
    cursor: { show: false },
    scales: {
      x: { time: false, range: () => [scene().xRange[0], scene().xRange[1]] },
      y: { range: () => [scene().yRange[0], scene().yRange[1]] },
    },
    series: [{}, { paths: () => null, points: { show: false } }],
    // The ticks are ours, but uPlot hides an axis unless it is offered a step that it likes.
    axes: [
      {
        ...axis,
        size: 26,
        incrs: (_, __, low, high) => [Math.max(5, high - low)],
        splits: (plot, _, low, high) => xTicks(scene(), low, high, plot.width),
        values: (_, ticks) => ticks.map(tickText),
      },
      {
        ...axis,
        size: (_, texts) => 12 + 7 * Math.max(3, ...(texts ?? []).map((text) => text.length)),
        incrs: (_, __, low, high) => [Math.max(5, high - low)],
        splits: (plot, _, low, high) =>
          scene().isLog ? logTicks(low, high) : linearTicks(low, high, plot.height > 300 ? 10 : 6),
        values: (_, ticks) => ticks.map((tick) => tickText(scene().isLog ? 10 ** tick : tick)),
      },
    ],
    hooks: { draw: [(plot) => paint(plot, scene())] },
  };
  return new uPlot(options, [scene().xRange, scene().yRange], holder);
}

/** There is no epoch 1.5. @param {Scene} scene @param {number} low @param {number} high @param {number} width */
function xTicks({ layers }, low, high, width) {
  const rough = linearTicks(low, high, Math.max(2, Math.min(14, Math.floor(width / 50))));
  const room = 18 + 7 * Math.max(...rough.map((tick) => tickText(tick).length));
  const ticks =
    room * rough.length > width
      ? linearTicks(low, high, Math.max(2, Math.floor(width / room)))
      : rough;
  const isCounted = layers.every((layer) =>
    layer.stretches.every((s) => Number.isInteger(s.first)),
  );
  const whole = ticks.filter(Number.isInteger);
  return isCounted && whole.length ? whole : ticks;
}

/** @param {{scene: Scene, title: string, xLabel: string, isZoomed: boolean, onZoom: OnZoom}} props */
export function Canvas({ scene, title, xLabel, isZoomed, onZoom }) {
  const holder = useRef(/** @type {HTMLDivElement | null} */ (null));
  const latest = useRef(scene);
  const [plot, setPlot] = useState(/** @type {uPlot | null} */ (null));
  const [pointer, setPointer] = useState(/** @type {Pointer | null} */ (null));
  const [dragFrom, setDragFrom] = useState(/** @type {number | null} */ (null));
  const fingers = useRef(/** @type {Map<number, number>} */ (new Map()));
  const theme = useTheme();
  const pointed = useStore(highlighted);
  const focus = scene.layers.find(({ key }) => key === pointed)?.key;

  useLayoutEffect(() => {
    const element = /** @type {HTMLElement} */ (holder.current);
    const created = createPlot(element, () => latest.current);
    const resizing = new ResizeObserver(() => {
      const { clientWidth: width, clientHeight: height } = element;
      if (width && (width !== created.width || height !== created.height)) {
        created.setSize({ width, height });
      }
    });
    resizing.observe(element);
    setPlot(created);
    return () => {
      resizing.disconnect();
      created.destroy();
    };
  }, []);
  // biome-ignore lint/correctness/useExhaustiveDependencies: painting reads the theme's colours.
  useLayoutEffect(() => {
    latest.current = { ...scene, focus };
    plot?.setData([scene.xRange, scene.yRange]);
  }, [plot, scene, focus, theme]);
  const isPointing = pointer !== null;
  useEffect(() => {
    if (!isPointing) return;
    const leave = () => setPointer(null);
    // A page has one read-out, even if a keyboard or a finger left one on another chart.
    endReading();
    endReading = leave;
    addEventListener("scroll", leave, true);
    return () => {
      if (endReading === leave) endReading = () => {};
      removeEventListener("scroll", leave, true);
    };
  }, [isPointing]);

  const [from, to] = scene.xRange;
  const box = () => /** @type {uPlot} */ (plot).over.getBoundingClientRect();
  /** @param {PointerEvent} event @returns {Pointer} */
  function pointerOf({ clientX, clientY }) {
    const share = Math.min(1, Math.max(0, (clientX - box().left) / box().width));
    return { x: from + share * (to - from), top: clientY - box().top };
  }
  /** @param {number} a @param {number} b @param {number} leastPx */
  function zoomBetween(a, b, leastPx) {
    const isWide = (Math.abs(a - b) / (to - from)) * box().width >= leastPx;
    if (isWide) onZoom([Math.min(a, b), Math.max(a, b)]);
  }

  const handlers = {
    /** @param {PointerEvent} event */
    onPointerDown(event) {
      if (event.button) return;
      const at = pointerOf(event);
      setPointer(at);
      if (event.pointerType === "touch") fingers.current.set(event.pointerId, at.x);
      else {
        setDragFrom(at.x);
        holder.current?.setPointerCapture(event.pointerId);
      }
    },
    /** @param {PointerEvent} event */
    onPointerMove(event) {
      const at = pointerOf(event);
      if (fingers.current.has(event.pointerId)) fingers.current.set(event.pointerId, at.x);
      setPointer(at);
    },
    /** @param {PointerEvent} event */
    onPointerUp(event) {
      // One finger reads, and two zoom to what lies between them.
      const [a, b] = fingers.current.values();
      if (b !== undefined) zoomBetween(a, b, LEAST_SWIPE_PX);
      if (dragFrom !== null) zoomBetween(dragFrom, pointerOf(event).x, LEAST_DRAG_PX);
      fingers.current.clear();
      setDragFrom(null);
    },
    onPointerCancel() {
      fingers.current.clear();
      setDragFrom(null);
      setPointer(null);
    },
    /** @param {PointerEvent} event */
    onPointerLeave: (event) => event.pointerType === "touch" || setPointer(null),
    onDblClick: () => onZoom(null),
    onBlur: () => setPointer(null),
    /** @param {KeyboardEvent} event */
    onKeyDown(event) {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      const centre = pointer?.x ?? (from + to) / 2;
      /** @param {number} factor */
      const scaled = (factor) => scene.xRange.map((end) => centre + (end - centre) * factor);
      const x = stepped(scene, pointer?.x, event);
      if (x !== undefined) setPointer({ x });
      else if (event.key === "+" || event.key === "=") onZoom(scaled(0.25));
      else if (event.key === "-" && isZoomed) onZoom(scaled(4));
      else if (event.key === "0") onZoom(null);
      else if (event.key === "Escape" && pointer) setPointer(null);
      else return;
      event.preventDefault();
      event.stopPropagation();
    },
  };
  const isInView = pointer && from <= pointer.x && pointer.x <= to;
  return h(
    "div",
    { class: "chart-canvas" },
    h("div", {
      ref: holder,
      class: "chart-axes",
      tabIndex: 0,
      role: "application",
      "aria-label": `Chart of ${title} by ${xLabel}. ${KEYS}`,
      ...(plot && handlers),
    }),
    plot && isInView && h(Cursor, { plot, scene, pointer, dragFrom, xLabel }),
  );
}

/** Where a key moves the cursor to, if it does. @param {Scene} scene @param {number | undefined} x @param {KeyboardEvent} event */
function stepped({ layers, markers, xRange }, x, { key, shiftKey }) {
  const stretches = layers.flatMap((layer) => within(layer.stretches, xRange));
  const places = [...stretches.map(middle), ...markers.map((marker) => marker.x)];
  const stops = [...new Set(places)].filter((at) => xRange[0] <= at && at <= xRange[1]);
  stops.sort((a, b) => a - b);
  const stride = shiftKey ? Math.ceil(stops.length / 20) : 1;
  if (key === "Home") return stops[0];
  if (key === "End") return stops.at(-1);
  if (key === "ArrowRight")
    return stops.filter((at) => x === undefined || at > x)[stride - 1] ?? stops.at(-1);
  if (key === "ArrowLeft")
    return stops.filter((at) => x === undefined || at < x).at(-stride) ?? stops[0];
  return undefined;
}

/** @param {{plot: uPlot, scene: Scene, pointer: Pointer, dragFrom: number | null, xLabel: string}} props */
function Cursor({ plot, scene, pointer, dragFrom, xLabel }) {
  const { layers, backdrop, isLog, xRange, yRange } = scene;
  const { offsetLeft, offsetTop, offsetWidth: width, offsetHeight } = plot.over;
  const perPixel = (xRange[1] - xRange[0]) / width;
  /** @param {number} x */
  const leftOf = (x) => (x - xRange[0]) / perPixel;
  /** @param {import("#charts/reply.js").Stretch} stretch */
  const topOf = (stretch) =>
    (offsetHeight * (yRange[1] - height(drawn(stretch), isLog))) / (yRange[1] - yRange[0]);
  /** @param {import("#charts/reply.js").Stretch} stretch */
  const above = (stretch) => (pointer.top === undefined ? 0 : pointer.top - topOf(stretch));
  const readings = layers
    .filter((layer) => layer.stretches.length)
    .flatMap((layer) => {
      const found = nearest(layer.stretches, pointer.x, (each) => above(each) * perPixel);
      return passesAt(layer.stretches, found).map((stretch, i, passes) => {
        const [left, top] = [leftOf(middle(stretch)), topOf(stretch)];
        const distance = Math.hypot(left - leftOf(pointer.x), above(stretch));
        return { layer, stretch, pass: passes.length > 1 ? i + 1 : undefined, left, top, distance };
      });
    });
  const [closest] = readings.filter((r) => r.distance >= 0).sort((a, b) => a.distance - b.distance);
  const markers = scene.markers.filter(({ x }) => Math.abs(x - pointer.x) <= NEAR_PX * perPixel);
  const others = backdrop ? nearest(backdrop.stretches, pointer.x) : undefined;
  const [start, end] = [pointer.x, dragFrom ?? pointer.x].map(leftOf).sort((a, b) => a - b);
  const left = plot.over.getBoundingClientRect().left + leftOf(pointer.x);
  const shown = { readings, markers, backdrop, others, xLabel, area: plot.root, left };
  return h(
    "div",
    {
      class: "chart-cursor",
      style: pixels({ left: offsetLeft, top: offsetTop, width, height: offsetHeight }),
    },
    h("div", { class: "chart-rule", style: pixels({ left: start, width: end - start }) }),
    readings
      .filter(({ left, top }) => left >= 0 && left <= width + 1 && top >= 0 && top <= offsetHeight)
      .map(({ layer, left, top }) =>
        h("div", {
          class: "chart-dot",
          style: { ...pixels({ left, top }), background: layer.color },
        }),
      ),
    (readings.length > 0 || others) &&
      h(Readout, { ...shown, closest: pointer.top === undefined ? undefined : closest }),
  );
}

/** @param {Record<string, number>} sizes */
const pixels = (sizes) =>
  Object.fromEntries(Object.entries(sizes).map(([name, size]) => [name, `${size}px`]));
