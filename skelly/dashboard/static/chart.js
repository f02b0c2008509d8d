// One chart: axes, zoom and a read-out around some layers (see paint.js).
(() => {
  "use strict";

  const HEIGHT = 220;
  const READOUT_ROWS = 10;
  const FONT = "11px system-ui, sans-serif";
  const EMPTY = [Infinity, -Infinity];
  const charts = new Set();

  const widen = ([low, high], value) => [Math.min(low, value), Math.max(high, value)];

  function pad([low, high], share) {
    if (low > high) return [0, 1];
    const flat = high - low <= Math.abs(high) * 1e-9;
    const margin = flat ? Math.abs(high) * 0.1 || 1 : (high - low) * share;
    return [low - margin, high + margin];
  }

  function inRange(x, values, [from, to]) {
    return values.filter((value, i) => x[i] >= from && x[i] <= to && Number.isFinite(value));
  }

  function yRange(layers, range) {
    const reach = (x, y) => [
      ...inRange(x, y, range),
      ...range.map((edge) => Skelly.series.interpolate({ x, y }, edge)).filter(Number.isFinite),
    ];
    const extent = (some) =>
      some
        .flatMap(({ x, y, low, high }) => [y, low, high].flatMap((ys) => (ys ? reach(x, ys) : [])))
        .reduce(widen, EMPTY);
    const [low, high] = extent(layers.filter((layer) => !layer.backdrop));
    const all = extent(layers);
    if (!(low < high)) return pad(all, 0.06);
    // Diverged trials in the backdrop must not flatten the lines in front of it.
    const room = (high - low) / 2;
    return pad([Math.max(all[0], low - room), Math.min(all[1], high + room)], 0.06);
  }

  function logarithm(layer) {
    const log = (values) => values?.map((value) => (value > 0 ? Math.log10(value) : null));
    return { ...layer, y: log(layer.y), low: log(layer.low), high: log(layer.high) };
  }

  function readoutRows(layers, position) {
    const nearest = layers
      .filter((layer) => layer.label && layer.x.length)
      .map((layer) => {
        const { x } = layer;
        const after = Math.min(Skelly.series.bisect(x, position), x.length - 1);
        const i = after > 0 && position - x[after - 1] < x[after] - position ? after - 1 : after;
        return { layer, x: x[i], y: layer.y[i] };
      });
    if (!nearest.length) return [];
    const { x: at } = Skelly.sorted(nearest, ({ x }) => Math.abs(x - position))[0];
    const present = nearest.filter(({ layer }) => layer.x[0] <= at && at <= layer.x.at(-1));
    const { el, format, swatch } = Skelly;
    const rows = Skelly.sorted(present, ({ y }) => y, true).slice(0, READOUT_ROWS);
    return [
      el("div", { class: "muted" }, `at ${format(at)}`),
      ...rows.map(({ layer, y }) =>
        el(
          "div",
          {},
          swatch(layer.color),
          el("span", {}, layer.label),
          el("b", {}, format(y ?? NaN)),
        ),
      ),
    ];
  }

  /** Add an empty chart. `show({layers, xLabel, log, zoom, note})` draws in it. */
  Skelly.chart = (container, { title, onZoom }) => {
    const { el } = Skelly;
    const reset = el(
      "button",
      { type: "button", hidden: true, onclick: () => onZoom(null) },
      "Reset zoom",
    );
    const axisName = el("span", { class: "muted" });
    const area = el("div", { class: "chart-area", role: "img", "aria-label": `Chart of ${title}` });
    const readout = el("div", { class: "readout", hidden: true });
    const note = el("p", { class: "chart-note" });
    const caption = el("figcaption", {}, el("h3", { title }, title), axisName, reset);
    const node = el("figure", { class: "card chart" }, caption, area, readout, note);
    container.append(node);
    let plot, shown, painted, ranges;

    function hover() {
      const { left } = plot.cursor;
      const rows = left >= 0 ? readoutRows(shown.layers, plot.posToVal(left, "x")) : [];
      readout.replaceChildren(...rows);
      readout.hidden = !rows.length;
      readout.classList.toggle("on-left", left > plot.over.clientWidth / 2);
    }

    function select() {
      const { left, width } = plot.select;
      plot.setSelect({ width: 0, height: 0 }, false);
      if (width > 4) onZoom([left, left + width].map((pixel) => plot.posToVal(pixel, "x")));
    }

    function create() {
      const { linearTicks, logTicks, tickText } = Skelly.ticks;
      const grid = { stroke: Skelly.cssColor("--line"), width: 1 };
      const axis = { stroke: Skelly.cssColor("--muted"), font: FONT, grid, ticks: { show: false } };
      const yText = (tick) => tickText(shown.log ? 10 ** tick : tick);
      const options = {
        width: area.clientWidth,
        height: HEIGHT,
        padding: [8, 14, 0, 0],
        legend: { show: false },
        cursor: { y: false, points: { show: false }, drag: { x: true, y: false, setScale: false } },
        scales: { x: { time: false, range: () => ranges.x }, y: { range: () => ranges.y } },
        series: [{}, { paths: () => null, points: { show: false } }],
        axes: [
          { ...axis, size: 26, space: 64, values: (_, ticks) => ticks.map(tickText) },
          {
            ...axis,
            size: (_, texts) => 12 + 7 * Math.max(3, ...(texts ?? []).map((text) => text.length)),
            splits: (_, __, low, high) =>
              shown.log ? logTicks(low, high) : linearTicks(low, high, 6),
            // The ticks are ours, but uPlot hides an axis unless offered a step that it likes.
            incrs: (_, __, low, high) => [Math.max(5, high - low)],
            values: (_, ticks) => ticks.map(yText),
          },
        ],
        hooks: {
          draw: [(self) => Skelly.paint(self, painted)],
          setCursor: [() => plot && hover()],
          setSelect: [select],
        },
      };
      plot = new uPlot(options, [ranges.x, ranges.y], area);
      plot.over.addEventListener("dblclick", () => onZoom(null));
    }

    function show(next) {
      shown = next;
      const { layers, xLabel, log, zoom } = next;
      painted = log ? layers.map(logarithm) : layers;
      const ends = layers.flatMap(({ x }) => (x.length ? [x[0], x.at(-1)] : []));
      const x = pad(zoom ?? ends.reduce(widen, EMPTY), 0);
      ranges = { x, y: yRange(painted, x) };
      const visible = (layer) => inRange(layer.x, layer.y, x).filter((value) => !log || value > 0);
      const lines = layers.filter((layer) => !layer.backdrop);
      const drawn = lines.flatMap(visible);
      node.dataset.points = lines.filter((layer) => !layer.faint).flatMap(visible).length;
      node.dataset.max = drawn.length ? drawn.reduce(widen, EMPTY)[1] : "";
      const nothing = log ? "No positive values to draw here." : "No finite values to draw here.";
      note.textContent = next.note || (drawn.length ? "" : nothing);
      axisName.textContent = xLabel ? `by ${xLabel}` : "";
      reset.hidden = !zoom;
      if (plot) plot.setData([ranges.x, ranges.y]);
      else create();
    }

    const resizing = new ResizeObserver(() => {
      if (area.clientWidth) plot?.setSize({ width: area.clientWidth, height: HEIGHT });
    });
    resizing.observe(area);
    charts.add({ node, release: () => (resizing.disconnect(), plot?.destroy()) });
    return { node, show };
  };

  /** Free the charts that have left the page, which uPlot's window listeners would keep alive. */
  Skelly.releaseCharts = () => {
    for (const chart of charts) {
      if (chart.node.isConnected) continue;
      chart.release();
      charts.delete(chart);
    }
  };

  /** A chart of fixed series: [{label, color, x, y}]. */
  Skelly.lineChart = (container, { title, xLabel, series }) => {
    const finite = (value) => (Number.isFinite(value) ? value : null);
    const layers = series.map((each) => ({ ...each, y: each.y.map(finite) }));
    const show = (zoom) => chart.show({ layers, xLabel, zoom });
    const chart = Skelly.chart(container, { title, onZoom: show });
    show(null);
    return chart.node;
  };
})();
