// The chart of some metrics: a line for each of the page's, asked for while it is in view.
import { h } from "preact";
import { useMemo, useRef } from "preact/hooks";
import { Bars } from "#charts/bars.js";
import { Frame } from "#charts/frame.js";
import { Legend, pensFor } from "#charts/legend.js";
import { bandNotes, barNotes, curveNotes } from "#charts/notes.js";
import { stretchesOf } from "#charts/reply.js";
import { axisLabel, useSettings, zoomTo } from "#charts/settings.js";
import { label } from "#core/format.js";
import { useAnswer } from "#core/source.js";
import { useStudy } from "#core/study.js";
import { colorOf, useTheme } from "#core/theme.js";
import { useScope } from "#judging/scope.js";
import { useIsVisible } from "#shell/visible.js";

/** @typedef {import("#core/study.js").Study} Study */
/** @typedef {import("#core/study.js").Trial} Trial */
/** @typedef {import("#charts/reply.js").Curves} Curves */

const [LEAST_POINTS, POINTS, LARGE_POINTS, POINTS_PER_CHART] = [50, 400, 1400, 20_000];
const [BAND_POINTS, BAND_TRIALS] = [150, 100];

/** @param {{metrics: string[], isLarge?: boolean, actions?: import("preact").ComponentChildren}} props */
export function Chart({ metrics, isLarge, actions }) {
  const cardRef = useRef(null);
  const isVisible = useIsVisible(cardRef);
  const [study, theme, { ignore }] = [useStudy(), useTheme(), useScope()];
  const { x, smooth, zoom, isLog, ignoresOutliers, isOverview, hasBand } = useSettings();
  const { lines, byId } = study;

  const share = POINTS_PER_CHART / Math.max(1, lines.length * metrics.length);
  const query = {
    metrics,
    lines: lines.map(({ key, trials, isGroup }) => ({ key, isGroup, trials: idsOf(trials) })),
    points: Math.max(LEAST_POINTS, Math.min(isLarge ? LARGE_POINTS : POINTS, Math.floor(share))),
    ignore: lines.some((line) => line.isGroup) ? ignore : undefined,
    x,
    smooth,
    zoom,
  };
  const drawnTrials = lines.flatMap((line) => line.trials);
  const answer = useAnswer("curves", isVisible ? query : null, revisionOf(drawnTrials));
  /** @type {Curves | undefined} */
  const reply = answer.value;
  const names = JSON.stringify(metrics);
  const dressed = useMemo(
    () => reply && dress(reply, JSON.parse(names), { lines, byId }, theme),
    [reply, names, lines, byId, theme],
  );

  // The band takes far longer than the lines, so it is asked for after them.
  const wantsBand = isOverview && hasBand && metrics.length === 1 && dressed && !dressed.bars;
  const others = wantsBand ? othersOf(study, drawnTrials) : [];
  const sample = evenSample(others, BAND_TRIALS);
  const bandQuery = {
    metric: metrics[0],
    trials: idsOf(sample),
    points: BAND_POINTS,
    x,
    smooth,
    zoom,
  };
  const isBandDue = isVisible && !answer.isStale && sample.length > 0;
  const bandAnswer = useAnswer("band", isBandDue ? bandQuery : null, revisionOf(sample));
  // Neither is asked for off screen, and both then stay as they were.
  const isBandShown = sample.length > 0 && !(isVisible && bandAnswer.isStale);
  /** @type {import("#charts/reply.js").Band | undefined} */
  const band = isBandShown ? bandAnswer.value : undefined;
  const content = useMemo(
    () => (dressed ? { ...dressed, backdrop: band ? backdropOf(band, smooth) : null } : null),
    [dressed, band, smooth],
  );

  const notes = dressed ? notesOf(dressed, reply?.x ?? x, answer.isStale) : [];
  if (band?.trials || band?.refused) {
    notes.push(...bandNotes(band, sample.length, others.length, x));
  }
  if (dressed?.bars) {
    notes.push(
      ...barNotes(dressed.bars.length, isOverview ? othersOf(study, drawnTrials).length : 0),
    );
  }
  if (bandAnswer.error) notes.push({ kind: "error", text: `No grey band: ${bandAnswer.error}` });
  const isBlank = dressed && !dressed.layers.length && !band?.trials && !answer.isStale;
  const blank = lines.length ? "Nothing to draw for the chosen trials." : "No trial is chosen.";
  const message = answer.error ? `Could not load: ${answer.error}` : isBlank && blank;
  return h(Frame, {
    cardRef,
    title: metrics.join(", "),
    xLabel: axisLabel(reply?.x ?? x),
    content,
    instead: message
      ? h("p", { class: "chart-message", "data-kind": answer.error ? "error" : "blank" }, message)
      : dressed?.bars && h(Bars, { bars: dressed.bars }),
    legend: dressed && !dressed.bars && legends(dressed, isOverview && !isLarge),
    zoom: (reply?.x ?? x) === x ? zoom : null,
    onZoom: zoomTo,
    isStale: isVisible && answer.isStale,
    ...{ notes, actions, isVisible, isLog, ignoresOutliers, isLarge },
  });
}

/** @param {Trial[]} trials */
const idsOf = (trials) => trials.map((trial) => trial.trial_id).sort();

/** Text that changes when these trials' curves may. @param {Trial[]} trials */
const revisionOf = (trials) =>
  trials
    .map((trial) => trial.revision)
    .sort()
    .join();

/** @param {Study} study @param {Trial[]} drawn */
function othersOf({ trials }, drawn) {
  const ids = new Set(idsOf(drawn));
  return trials.filter((trial) => !ids.has(trial.trial_id));
}

/** @template T @param {T[]} items @param {number} most */
const evenSample = (items, most) =>
  items.length <= most
    ? items
    : Array.from({ length: most }, (_, i) => items[Math.floor(((i + 0.5) * items.length) / most)]);

/**
 * Give a reply's curves their names, colours and dashes.
 * @param {Curves} reply @param {string[]} metrics @param {Pick<Study, "lines" | "byId">} study
 * @param {import("#core/theme.js").Theme} theme
 */
function dress(reply, metrics, { lines, byId }, theme) {
  const isSeveral = metrics.length > 1;
  const shown = new Set(reply.curves.map((curve) => curve.key));
  const drawn = lines.filter((line) => shown.has(line.key));
  const { colorsMetrics, dashOf, repeats } = pensFor(metrics.length, drawn.length);
  const pens = metrics.map((label, i) =>
    colorsMetrics
      ? { label, color: colorOf(i, theme), dash: undefined }
      : { label, color: "currentColor", dash: dashOf(i) },
  );
  const slots = lines.flatMap((line) =>
    pens.map((pen) => {
      /** @param {{key: string, metric: string}} each */
      const isOwn = ({ key, metric }) => key === line.key && metric === pen.label;
      return {
        label: isSeveral ? `${line.label} · ${pen.label}` : line.label,
        color: colorsMetrics ? pen.color : line.color,
        dash: colorsMetrics ? dashOf(drawn.indexOf(line)) : pen.dash,
        curve: reply.curves.find(isOwn),
        why: reply.refused?.find(isOwn)?.why,
      };
    }),
  );
  const curves = slots.flatMap(({ curve, ...slot }) => (curve ? [{ ...curve, ...slot }] : []));
  const layers = curves.map((curve) => ({ ...curve, stretches: stretchesOf(curve) }));
  /** @param {string} id */
  const nameOf = (id) => label(byId.get(id) ?? { trial_id: id });
  const markers = layers.flatMap((layer) =>
    layer.marks.map(({ kind, x, trial, iteration, title, parent }) => {
      const what = parent ? `forked from ${nameOf(parent)}` : `[${kind}] ${title}`;
      return { kind, x, layer, text: `${nameOf(trial)}, iteration ${iteration}: ${what}` };
    }),
  );
  const bars = curves.flatMap(({ only, label, color }) =>
    only ? [{ ...only, label: only.isInherited ? `${label} (inherited)` : label, color }] : [],
  );
  const dashed = drawn.map(({ label }, i) => ({ label, color: "currentColor", dash: dashOf(i) }));
  return {
    curves,
    layers,
    // Each metric of a trial has the same alerts.
    markers: markers.filter(
      (m, i) => m.kind === "fork" || i === markers.findIndex((o) => o.text === m.text),
    ),
    bars: bars.length > 0 && bars.length === curves.length ? bars : null,
    refused: slots.flatMap(({ label, why }) => (why ? [{ label, why }] : [])),
    absent: slots.filter(({ curve, why }) => !curve && !why),
    pens: isSeveral ? pens : [],
    lines: lines.length < 2 ? [] : colorsMetrics ? dashed : drawn,
    colorsMetrics,
    repeats,
  };
}

/** @param {ReturnType<typeof dress>} dressed @param {string} x @param {boolean} isStale */
function notesOf({ curves, refused, absent, bars, repeats }, x, isStale) {
  // An earlier reply knows nothing of a line that has only just been chosen.
  const notes = curveNotes(
    curves,
    refused,
    isStale || !curves.length ? [] : absent,
    bars ? null : x,
  );
  const text = "Dashes repeat: point at a line to name it, or choose fewer.";
  return repeats && !bars ? [...notes, { kind: "dashes", text }] : notes;
}

/** @param {ReturnType<typeof dress>} dressed @param {boolean} hasSidebar Which is the lines' legend. */
const legends = ({ pens, lines, colorsMetrics }, hasSidebar) => [
  pens.length > 0 && h(Legend, { entries: pens, class: "of-metrics" }),
  lines.length > 0 &&
    h(Legend, { entries: lines, class: hasSidebar && !colorsMetrics ? "narrow-only" : "" }),
];

/** @param {import("#charts/reply.js").Band} band @param {number} smooth */
function backdropOf({ quartiles, isApproximate }, smooth) {
  if (!quartiles) return null;
  const { first, last, trials, median, lower, upper } = quartiles;
  const stretches = { first, last, count: trials, mean: median, low: lower, high: upper };
  return {
    stretches: stretchesOf({ stretches, inherited: [0, 0] }),
    isSmoothed: smooth > 0,
    isApproximate,
  };
}
