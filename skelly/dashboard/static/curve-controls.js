// The x axis, smoothing, log scale and zoom, which all curves on a page share.
(() => {
  "use strict";

  const TIME = "logged_at";

  function settings(overview) {
    const { x, smooth, log, zoom } = Skelly.state;
    const range = (zoom ?? "").split(",").map(Number);
    const axis = x === TIME || overview.metrics.some(({ name }) => name === x) ? x : "";
    return {
      axis,
      xLabel: axis === TIME ? "time (s)" : axis || "iteration",
      hasAxis: (trial) => !axis || axis === TIME || Object.hasOwn(trial.stats, axis),
      weight: Math.min(0.99, Math.max(0, Number(smooth) || 0)),
      log: log === "1",
      zoom:
        range.length === 2 && range.every(Number.isFinite) && range[0] < range[1] ? range : null,
    };
  }

  function toolbar(change) {
    const { el } = Skelly;
    const axis = el("select", {
      id: "x-axis",
      onchange: () => change({ x: axis.value, zoom: null }),
    });
    const smooth = el("input", { id: "smooth", type: "range", min: 0, max: 0.99, step: 0.03 });
    smooth.addEventListener("input", () => change({ smooth: Number(smooth.value) || null }));
    const log = el("input", { id: "log-scale", type: "checkbox" });
    log.addEventListener("change", () => change({ log: log.checked ? "1" : null }));
    const node = el(
      "div",
      { class: "toolbar" },
      el("h2", {}, "Curves"),
      el("label", {}, "X axis", axis),
      el("label", {}, "Smoothing", smooth),
      el("label", {}, log, "Log scale"),
    );
    function show(overview) {
      const now = settings(overview);
      const metrics = overview.metrics.map(({ name }) => [name, name]);
      Skelly.setOptions(axis, [["", "iteration"], [TIME, "time"], ...metrics], now.axis);
      smooth.value = now.weight;
      log.checked = now.log;
    }
    return { node, show };
  }

  Skelly.curveControls = { TIME, settings, toolbar };
})();
