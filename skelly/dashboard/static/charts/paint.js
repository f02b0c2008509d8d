// Painting a scene on uPlot's canvas. Its own series must share one x array, and trials do not.
import { deviation, drawn, height, nearest } from "#charts/layers.js";
import { middle } from "#charts/reply.js";
import { cssColor } from "#core/theme.js";

/** @typedef {import("#charts/reply.js").Stretch} Stretch */
/** @typedef {import("#charts/layers.js").Layer} Layer */

const DOTS_UP_TO = 16;
const THIN_FROM = 200;
/** @type {Record<string, string>} */
const LEVEL_COLORS = { info: "--accent", warn: "--warn" };

/** The runs of neighbours that pass a test. @param {Stretch[]} stretches @param {(stretch: Stretch) => boolean} test */
function runs(stretches, test) {
  /** @type {Stretch[][]} */
  const found = [[]];
  for (const stretch of stretches) {
    if (test(stretch)) found[found.length - 1].push(stretch);
    else if (found[found.length - 1].length) found.push([]);
  }
  return found.filter((run) => run.length);
}

/** @param {import("uplot")} plot @param {import("#charts/layers.js").Scene} scene */
export function paint(plot, { layers, backdrop, markers, isLog, focus }) {
  const { ctx, bbox } = plot;
  const unit = devicePixelRatio;
  const foot = bbox.top + bbox.height;
  const backToFront = layers
    .toReversed()
    .sort((a, b) => Number(a.key === focus) - Number(b.key === focus));
  // A canvas drops a path with a coordinate that is far out of range.
  /** @param {number} value @param {"x" | "y"} scale */
  const pixel = (value, scale) => Math.max(-1e6, Math.min(1e6, plot.valToPos(value, scale, true)));
  /** @param {number} value */
  const isShown = (value) => Number.isFinite(height(value, isLog));
  /** @param {number} value */
  const y = (value) => (isShown(value) ? pixel(height(value, isLog), "y") : foot);
  /** @param {Stretch} stretch */
  const x = (stretch) => pixel(middle(stretch), "x");

  /** @param {Stretch[]} stretches @param {(stretch: Stretch) => number[]} ends @param {number} alpha */
  function band(stretches, ends, alpha) {
    ctx.globalAlpha = alpha;
    ctx.lineWidth = 5 * unit;
    for (const run of runs(stretches, (stretch) => isShown(ends(stretch)[1]))) {
      ctx.beginPath();
      for (const stretch of run) ctx.lineTo(x(stretch), y(ends(stretch)[1]));
      for (const stretch of run.toReversed()) ctx.lineTo(x(stretch), y(ends(stretch)[0]));
      if (run.length === 1) ctx.stroke();
      else ctx.fill();
    }
  }

  /** A spike is one stretch wide, which a faint envelope alone would hide. @param {Stretch[]} stretches */
  function spikes(stretches) {
    const sizes = stretches.map((s) => y(s.low) - y(s.high));
    const usual = sizes.toSorted((a, b) => a - b)[sizes.length >> 1];
    ctx.globalAlpha = 0.65;
    ctx.lineWidth = unit;
    ctx.beginPath();
    stretches.forEach((stretch, i) => {
      const around = Math.max(usual, Math.min(sizes[i - 2] ?? 0, sizes[i + 2] ?? 0));
      if (sizes[i] < 3 * around + 8 * unit) return;
      ctx.moveTo(x(stretch), y(stretch.low));
      ctx.lineTo(x(stretch), y(stretch.high));
    });
    ctx.stroke();
  }

  /** @param {number} left @param {number} top @param {number} radius */
  function dot(left, top, radius) {
    ctx.beginPath();
    ctx.arc(left, top, radius * unit, 0, 2 * Math.PI);
    ctx.fill();
  }

  /**
   * @param {Stretch[]} stretches @param {(stretch: Stretch) => number} value
   * @param {{alpha: number, width: number, dash?: number[], hasDots?: boolean}} pen
   */
  function line(stretches, value, { alpha, width, dash = [], hasDots }) {
    ctx.globalAlpha = alpha;
    ctx.lineWidth = width * unit;
    ctx.setLineDash(dash.map((length) => length * unit));
    for (const run of runs(stretches, (stretch) => isShown(value(stretch)))) {
      ctx.beginPath();
      for (const stretch of run) ctx.lineTo(x(stretch), y(value(stretch)));
      ctx.stroke();
      if (run.length > 1 && !hasDots) continue;
      const radius = stretches.length === 1 ? 3.5 : hasDots ? 2.2 : 1.4;
      for (const stretch of run) dot(x(stretch), y(value(stretch)), radius);
    }
    ctx.setLineDash([]);
  }

  /** @param {(layer: Layer) => void} draw */
  function eachLayer(draw) {
    for (const layer of backToFront) {
      const isDim = focus !== undefined && layer.key !== focus;
      ctx.fillStyle = ctx.strokeStyle = isDim ? `${layer.color}30` : layer.color;
      draw(layer);
    }
  }

  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left - 4 * unit, bbox.top, bbox.width + 8 * unit, bbox.height);
  ctx.clip();
  ctx.lineJoin = "round";
  if (backdrop) {
    ctx.fillStyle = ctx.strokeStyle = cssColor("--muted");
    band(backdrop.stretches, (stretch) => [stretch.low, stretch.high], 0.13);
    line(backdrop.stretches, drawn, { alpha: 0.8, width: 1, dash: [4, 4] });
  }
  // Many envelopes on top of each other would add up to a wall.
  const faint = Math.max(0.012, 0.18 / layers.length ** 0.8);
  eachLayer(({ stretches }) => {
    const hasSpread = stretches[0]?.spread !== undefined;
    if (hasSpread) band(stretches, deviation, Math.min(0.16, 0.26 / Math.sqrt(layers.length)));
    if (stretches.some((stretch) => stretch.low < stretch.high)) {
      if (!hasSpread) band(stretches, (stretch) => [stretch.low, stretch.high], faint);
      spikes(stretches.filter((stretch) => isShown(stretch.high)));
    }
    if (stretches[0]?.smoothed !== undefined) {
      line(stretches, (stretch) => stretch.mean, { alpha: 0.25, width: 1 });
    }
    // What a fork inherited goes under its parent's own line.
    const inherited = stretches.filter((stretch) => stretch.isInherited);
    line(inherited, drawn, { alpha: 0.45, width: 1.1 });
  });
  eachLayer(({ stretches, dash }) => {
    const own = stretches.filter(
      (s, i) =>
        !s.isInherited || [i - 1, i + 1].some((j) => stretches[j] && !stretches[j].isInherited),
    );
    const width = own.length > THIN_FROM ? 1.3 : 1.8;
    line(own, drawn, { alpha: 1, width, dash, hasDots: stretches.length <= DOTS_UP_TO });
    for (const { first, last } of stretches.filter((stretch) => stretch.gaps)) {
      const [left, right] = [pixel(first, "x"), pixel(last, "x")];
      ctx.fillRect(left - unit, foot - 3 * unit, right - left + 2 * unit, 3 * unit);
    }
  });
  for (const marker of markers) {
    const left = pixel(marker.x, "x");
    ctx.globalAlpha = 1;
    if (marker.kind === "fork") {
      const stretch = nearest(marker.layer.stretches, marker.x);
      if (!stretch || !isShown(drawn(stretch))) continue;
      ctx.fillStyle = marker.layer.color;
      dot(left, y(drawn(stretch)), 4.5);
      ctx.fillStyle = cssColor("--panel");
      dot(left, y(drawn(stretch)), 2.5);
      continue;
    }
    ctx.fillStyle = cssColor(LEVEL_COLORS[marker.kind] ?? "--bad");
    ctx.beginPath();
    ctx.moveTo(left - 5 * unit, bbox.top);
    ctx.lineTo(left + 5 * unit, bbox.top);
    ctx.lineTo(left, bbox.top + 8 * unit);
    ctx.fill();
    // Dotted, so that it cannot be taken for a spike.
    ctx.globalAlpha = 0.6;
    ctx.fillStyle = marker.layer.color;
    for (let top = bbox.top + 10 * unit; top < foot; top += 5 * unit) {
      ctx.fillRect(left - unit / 2, top, unit, unit);
    }
  }
  ctx.restore();
}
