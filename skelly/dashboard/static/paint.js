// Painting curves on a uPlot canvas. Its own series must share one x array, and trials do not.
(() => {
  "use strict";

  const DOTS_UP_TO = 16;

  /** The runs of consecutive indices at which a column has a value. */
  function runs(values) {
    const found = [];
    values.forEach((value, i) => {
      if (value === null) return;
      if (i === 0 || values[i - 1] === null) found.push([]);
      found.at(-1).push(i);
    });
    return found;
  }

  /** Paint layers: each has x and a color, and any of y (a line) and low and high (a band). */
  Skelly.paint = (plot, layers) => {
    const { ctx, bbox } = plot;
    const unit = devicePixelRatio;
    // A canvas drops a path with a coordinate that is far out of range.
    const near = (pixel) => Math.max(-1e6, Math.min(1e6, pixel));
    const at = (x, y) => [near(plot.valToPos(x, "x", true)), near(plot.valToPos(y, "y", true))];

    function band({ x, low, high, opacity = 0.16 }) {
      ctx.globalAlpha = opacity;
      for (const run of runs(high)) {
        ctx.beginPath();
        for (const i of run) ctx.lineTo(...at(x[i], high[i]));
        for (const i of run.reverse()) ctx.lineTo(...at(x[i], low[i] ?? plot.scales.y.min));
        ctx.lineWidth = 5 * unit;
        if (run.length === 1) ctx.stroke();
        else ctx.fill();
      }
    }

    function line({ x, y, faint, dashed }) {
      ctx.globalAlpha = faint ? 0.25 : 1;
      ctx.lineWidth = (faint || dashed || x.length > 400 ? 1.1 : 1.8) * unit;
      ctx.setLineDash(dashed ? [4 * unit, 4 * unit] : []);
      for (const run of runs(y)) {
        ctx.beginPath();
        for (const i of run) ctx.lineTo(...at(x[i], y[i]));
        ctx.stroke();
        if (run.length > 1 && (faint || dashed || x.length > DOTS_UP_TO)) continue;
        for (const i of run) {
          ctx.beginPath();
          ctx.arc(...at(x[i], y[i]), (run.length > 1 ? 2.2 : 3.5) * unit, 0, 2 * Math.PI);
          ctx.fill();
        }
      }
      ctx.setLineDash([]);
    }

    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left - 4 * unit, bbox.top, bbox.width + 8 * unit, bbox.height);
    ctx.clip();
    ctx.lineJoin = "round";
    // The first layer is the most important, so it goes on top.
    for (const [key, draw] of [
      ["high", band],
      ["y", line],
    ]) {
      for (const layer of layers.filter((each) => each[key]).reverse()) {
        ctx.fillStyle = ctx.strokeStyle = layer.color;
        draw(layer);
      }
    }
    ctx.restore();
  };
})();
