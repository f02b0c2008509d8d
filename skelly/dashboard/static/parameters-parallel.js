// Parallel coordinates. A brush is a range of one axis, as two positions between 0 and 1.
(() => {
  "use strict";

  const [HEIGHT, TOP, BOTTOM, SIDE, LEAST_GAP] = [380, 44, 16, 60, 104];
  const KEY_STEP = 0.1;
  const clamp = (position) => Math.round(Math.min(1, Math.max(0, position)) * 1000) / 1000;
  const yOf = (position) => HEIGHT - BOTTOM - position * (HEIGHT - TOP - BOTTOM);

  function rangeAfterKey(range, { key, shiftKey }) {
    if (!range) return key === "ArrowUp" ? [0, 0.3] : [0.7, 1];
    const [low, high] = range;
    const step = key === "ArrowUp" ? KEY_STEP : -KEY_STEP;
    if (shiftKey) return [clamp(Math.min(low + step, high - KEY_STEP)), high];
    const shift = Math.min(1 - high, Math.max(-low, step));
    return [clamp(low + shift), clamp(high + shift)];
  }

  function listen(handle, { range, set, commit }) {
    let anchor = null;
    const positionOf = (event) => {
      const y = event.clientY - handle.ownerSVGElement.getBoundingClientRect().top;
      return clamp((yOf(0) - y) / (yOf(0) - yOf(1)));
    };
    const drag = (event) => {
      const ends = [anchor, positionOf(event)].sort((a, b) => a - b);
      set(ends[1] - ends[0] > 0.01 ? ends : null);
    };
    handle.addEventListener("pointerdown", (event) => {
      anchor = positionOf(event);
      handle.setPointerCapture(event.pointerId);
      drag(event);
    });
    handle.addEventListener("pointermove", (event) => anchor === null || drag(event));
    handle.addEventListener("lostpointercapture", () => {
      anchor = null;
      commit();
    });
    handle.addEventListener("keydown", (event) => {
      if (!["ArrowUp", "ArrowDown", "Escape"].includes(event.key)) return;
      event.preventDefault();
      set(event.key === "Escape" ? null : rangeAfterKey(range(), event));
      commit();
    });
  }

  function drawAxis(axis, x, gap, { brushes, changed, commit }) {
    const { svg, axes } = Skelly;
    const band = svg("rect", { class: "brush", x: x - 9, width: 18, rx: 3 });
    const show = () => {
      const range = brushes.get(axis.name);
      band.setAttribute("y", range ? yOf(range[1]) - 3 : 0);
      band.setAttribute("height", range ? yOf(range[0]) - yOf(range[1]) + 6 : 0);
    };
    const handle = svg("rect", {
      class: "handle",
      "data-axis": axis.name,
      x: x - 14,
      y: TOP - 10,
      width: 28,
      height: HEIGHT - TOP - BOTTOM + 20,
      tabindex: 0,
      role: "application",
      "aria-label": `Range of ${axis.name}. Arrows move it, with Shift they resize it, Escape clears it.`,
    });
    const set = (range) => {
      if (range) brushes.set(axis.name, range);
      else brushes.delete(axis.name);
      show();
      changed();
    };
    listen(handle, { range: () => brushes.get(axis.name), set, commit });
    show();
    const ticks = axis.ticks.flatMap(({ label, position }) => [
      svg("line", { class: "axis", x1: x - 4, x2: x, y1: yOf(position), y2: yOf(position) }),
      axes.text(label, Math.min(gap, x) - 10, { class: "tick end", x: x - 8, y: yOf(position) + 4 }),
    ]);
    const title = axes.text(axis.title, Math.min(gap - 14, 2 * SIDE), { class: "name", x, y: 20 });
    const rule = svg("line", { class: "axis", x1: x, x2: x, y1: yOf(0), y2: yOf(1) });
    return svg("g", {}, rule, band, ...ticks, title, handle);
  }

  /** `marks` are `{trial, color, description}`, best first. `brushes` is edited in place. */
  Skelly.parallelCoordinates = (width, { axes: given, marks, brushes, onBrush, commit }) => {
    const { svg } = Skelly;
    // The score comes last, unless it would have to be scrolled to.
    const fits = 2 * SIDE + (given.length - 1) * LEAST_GAP <= width;
    const axes = fits ? given : [given.at(-1), ...given.slice(0, -1)];
    const gap = Math.max(LEAST_GAP, (width - 2 * SIDE) / Math.max(1, axes.length - 1));
    const xOf = (index) => SIDE + index * gap;
    const lines = marks.map((mark) => {
      const positions = axes.map((axis) => axis.position(mark.trial));
      const points = positions.map((position, index) => `${xOf(index)},${yOf(position).toFixed(1)}`);
      const line = svg("polyline", { points: points.join(" ") });
      return { mark, positions, points, node: Skelly.parts.markLink(mark, line) };
    });
    const changed = () => {
      const ranges = axes.map((axis) => brushes.get(axis.name) ?? [0, 1]);
      const inside = new Set();
      for (const { mark, positions, node } of lines) {
        const isInside = positions.every((at, i) => at >= ranges[i][0] && at <= ranges[i][1]);
        node.classList.toggle("outside", !isInside);
        if (isInside) inside.add(mark.trial);
      }
      onBrush(inside);
    };
    changed();
    const layer = svg("g", { "aria-hidden": "true" });
    for (const { node } of lines) layer.prepend(node);
    layer.prepend(svg("path", { class: "all-lines", d: lines.map(({ points }) => `M${points.join(" ")}`).join("") }));
    return svg(
      "svg",
      { class: "parallel", width: Math.floor(xOf(axes.length - 1) + SIDE), height: HEIGHT },
      layer,
      ...axes.map((axis, index) => drawAxis(axis, xOf(index), gap, { brushes, changed, commit })),
    );
  };
})();
