// A chart per metric, loaded as it scrolls into view.
(() => {
  "use strict";

  const LINE_POINTS = 1500;
  const POINTS_PER_CHART = 60000;
  const BAND_POINTS = 100;
  const BAND_TRIALS = 100;
  const panels = new Set();

  const evenSample = (items, most) =>
    items.length <= most
      ? items
      : Array.from({ length: most }, (_, i) => items[Math.floor((i * items.length) / most)]);

  /** A loader, by trial id, of functions from smoothing to a line. It asks only for what changed. */
  function loader(metric) {
    let cache = new Map();
    return async (trials, axis, options) => {
      const key = (trial) =>
        JSON.stringify([trial.trial_id, trial.rows, trial.corrected, axis, options]);
      const known = cache;
      const ids = trials.filter((trial) => !known.has(key(trial))).map((trial) => trial.trial_id);
      const [curves, axes] = await Promise.all([
        Skelly.data.curves(metric, ids, options),
        axis ? Skelly.data.curves(axis, ids, options) : null,
      ]);
      const isTime = axis === Skelly.curveControls.TIME;
      const fresh = ({ trial_id: id }) =>
        curves[id] && (!axis || axes[id])
          ? (weight) => Skelly.series.line(curves[id], { axis: axes?.[id], isTime, weight })
          : null;
      cache = new Map(trials.map((trial) => [key(trial), known.get(key(trial)) ?? fresh(trial)]));
      return new Map(trials.map((trial) => [trial.trial_id, cache.get(key(trial))]));
    };
  }

  /** The trials of a mean, by seed, chosen as postprocess/plots.py chooses them. */
  function seedsOf(trials, metric) {
    const sound = trials.filter(
      (trial) => trial.status === "completed" && Number.isFinite(trial.stats[metric][0]),
    );
    const seeds = new Map();
    for (const trial of sound.length ? sound : trials)
      seeds.set(trial.run, [...(seeds.get(trial.run) ?? []), trial]);
    const longest = (same) => [same.reduce((a, b) => (b.rows > a.rows ? b : a))];
    return [...seeds.values()].map((same) => (sound.length ? same : longest(same)));
  }

  /** Name a group's version of the code, if another group that is drawn has another. */
  function codeText(group, groups) {
    const codes = (trials) => [...new Set(trials.map((trial) => trial.code ?? "unknown"))].sort();
    const own = codes(group).join(", ");
    return groups.some((other) => codes(other).join(", ") !== own) ? `code ${own}` : "";
  }

  function groupLayers(group, curves, { metric, weight, overview, groups }) {
    const found = group.filter((trial) => curves.get(trial.trial_id));
    if (!found.length) return [];
    const [first] = group;
    const color = Skelly.color(first.trial_id);
    const lineOf = (trial, smoothing = weight) => curves.get(trial.trial_id)(smoothing);
    if (group.length === 1) {
      const line = { ...lineOf(first), color, label: Skelly.label(first) };
      return weight ? [line, { ...lineOf(first, 0), color, faint: true }] : [line];
    }
    const shared = overview.params
      .filter((name) => Object.hasOwn(first.params, name))
      .map((name) => [name, first.params[name]])
      .filter(([name, value]) => group.every((trial) => trial.params[name] === value));
    const { meanAndDeviation } = Skelly.series;
    const lines = new Map(found.map((trial) => [trial, lineOf(trial)]));
    const placed = found.filter((trial) => lines.get(trial).x.length);
    const seeds = seedsOf(placed, metric)
      .map((same) => same.map((trial) => lines.get(trial)))
      .map((same) => (same.length > 1 ? meanAndDeviation(same) : same[0]));
    const words = [Skelly.describe(Object.fromEntries(shared)), codeText(group, groups)];
    const label = [...words.filter(Boolean), `(n=${seeds.length})`].join(" ");
    return [{ ...meanAndDeviation(seeds), color, label }];
  }

  function backdrop(curves, weight) {
    const found = [...curves.values()].filter(Boolean);
    if (!found.length) return [];
    const band = Skelly.series.quartiles(found.map((line) => line(weight)));
    const color = Skelly.cssColor("--muted");
    return [
      { ...band, color, opacity: 0.13, dashed: true, backdrop: true, label: "others (median)" },
    ];
  }

  function metricChart(grid, metric, onZoom) {
    const chart = Skelly.chart(grid, { title: metric, onZoom });
    chart.node.dataset.metric = metric;
    const [loadLines, loadBand] = [loader(metric), loader(metric)];
    let waiting, busy;

    async function draw({ overview, groups, others }) {
      const { axis, xLabel, hasAxis, weight, log, zoom } = Skelly.curveControls.settings(overview);
      const logged = (trial) => Object.hasOwn(trial.stats, metric) && hasAxis(trial);
      const trials = groups.flat().filter(logged);
      const share = Math.floor(POINTS_PER_CHART / Math.max(1, trials.length));
      const options = { points: Math.max(BAND_POINTS, Math.min(LINE_POINTS, share)) };
      if (zoom && !axis)
        Object.assign(options, { from: Math.floor(zoom[0]), to: Math.ceil(zoom[1]) });
      const lines = await loadLines(trials, axis, options);
      const context = { metric, weight, overview, groups };
      const layers = groups.flatMap((group) => groupLayers(group, lines, context));
      const absent = [...lines.values()].filter((curve) => !curve).length;
      let note = trials.length ? "" : `The chosen trials have no ${metric} by ${xLabel}.`;
      if (absent && !Skelly.data.live) {
        note = `This file leaves out ${Skelly.count(absent, "curve")}. Run skelly ui to see them all.`;
      }
      const show = (behind) => {
        if (!chart.node.isConnected) return;
        chart.show({ layers: [...layers, ...behind], xLabel, log, zoom, note });
      };
      // The band takes far longer to load, so an empty chart does not wait for it.
      if (!chart.node.dataset.points) show([]);
      const sample = evenSample(others.filter(logged), BAND_TRIALS);
      show(backdrop(await loadBand(sample, axis, { points: BAND_POINTS }), weight));
    }

    /** Draw one request at a time, and of those that came meanwhile only the last. */
    async function request(content) {
      waiting = content;
      if (busy) return;
      busy = true;
      while (waiting) {
        const next = waiting;
        waiting = null;
        await draw(next).catch((error) => {
          chart.node.querySelector(".chart-note").textContent = `Could not load: ${error.message}`;
        });
      }
      busy = false;
    }

    return { node: chart.node, request, visible: false };
  }

  /**
   * Add charts of `metrics` (by default all that were logged) that follow live data.
   *
   * Each of `trials` gets a line; an array among them gets its mean and a band. `others` are
   * summarised behind them. `refresh` takes the same options.
   */
  Skelly.curves = (container, initial) => {
    let options = initial;
    let content;
    const charts = new Map();
    const change = (changes) => (Skelly.remember(changes), refresh());
    const onZoom = (range) => change({ zoom: range?.map((end) => Number(end.toPrecision(9))) });
    const toolbar = Skelly.curveControls.toolbar(change);
    const grid = Skelly.el("div", { class: "charts" });
    container.append(toolbar.node, grid);

    const scrolling = new IntersectionObserver(
      (entries) => {
        for (const { target, isIntersecting } of entries) {
          const chart = charts.get(target.dataset.metric);
          if (chart) chart.visible = isIntersecting;
          if (chart?.visible) chart.request(content);
        }
      },
      { rootMargin: "600px" },
    );

    function refresh(changes) {
      options = { ...options, ...changes };
      const { overview, metrics } = Skelly.view;
      const byId = new Map(overview.trials.map((trial) => [trial.trial_id, trial]));
      const current = (trials) =>
        trials.flatMap((trial) => byId.get(trial.trial_id ?? trial) ?? []);
      const groups = options.trials.map((group) => current([group].flat()));
      content = { overview, groups, others: options.others ?? [] };
      const trials = [...groups.flat(), ...content.others];
      const logged = (name) => trials.some((trial) => Object.hasOwn(trial.stats, name));
      const wanted = new Set((options.metrics ?? metrics).map((each) => each.name ?? each));
      const names = metrics
        .map(({ name }) => name)
        .filter((name) => wanted.has(name) && logged(name));
      for (const [name, chart] of charts) {
        if (names.includes(name)) continue;
        chart.node.remove();
        charts.delete(name);
      }
      names.forEach((name, i) => {
        if (!charts.has(name)) charts.set(name, metricChart(grid, name, onZoom));
        const chart = charts.get(name);
        if (grid.children[i] !== chart.node) grid.insertBefore(chart.node, grid.children[i]);
        scrolling.observe(chart.node);
        // The first chart is always wanted, and asking now puts it ahead in the server's queue.
        if (chart.visible || i === 0) chart.request(content);
      });
      toolbar.show(overview);
    }

    refresh();
    panels.add({ grid, refresh, scrolling });
    return { refresh, toolbar: toolbar.node };
  };

  /** Bring every set of curves on the page up to date, and forget those that have left it. */
  Skelly.refreshCurves = () => {
    for (const panel of panels) {
      if (panel.grid.isConnected) {
        panel.refresh();
      } else {
        panel.scrolling.disconnect();
        panels.delete(panel);
      }
    }
  };
})();
