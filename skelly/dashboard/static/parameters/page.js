// The page "parameters": how the score depends on what was varied.
import { Fragment, h } from "preact";
import { useMemo, useState } from "preact/hooks";
import { Link, update, useAddress } from "#core/address.js";
import { count, label, setting, settingDigits } from "#core/format.js";
import { own } from "#core/json.js";
import { useStudy } from "#core/study.js";
import { FilterBox } from "#filter/box.js";
import { DirectionChoice } from "#judging/controls.js";
import { holds, nameOf, scaleOf } from "#parameters/axis.js";
import { Importance } from "#parameters/importance.js";
import { ParallelCoordinates } from "#parameters/parallel.js";
import { describeRange, readRanges, writeRanges } from "#parameters/ranges.js";
import { Scatter } from "#parameters/scatter.js";
import { Menu } from "#workspace/menu.js";

/** @import {Study} from "#core/study.js" */
/** @import {Axis, Mark} from "#parameters/marks.js" */
/** @typedef {Axis & {textAt: (place: number) => string}} ListedAxis */

const LISTED = 5;

/** @param {string} name @param {string} title @param {unknown[]} values @returns {ListedAxis} */
function axisOf(name, title, values) {
  const scale = scaleOf(values);
  const digits = settingDigits(values);
  /** @param {number} at */
  const textAt = (at) =>
    Number.isFinite(values[at]) ? setting(values[at], digits) : nameOf(values[at]);
  return { ...scale, name, values, textAt, title: scale.isLog ? `${title} (log)` : title };
}

/** With no direction there is no best value and no rank, so last values are shown in one colour.
 * @param {Study} study */
function plotted({ trials, params, seeds, metric, mode, guide, score, last }) {
  // The seed is noise, not a choice, and its axis would hide which lines lead to which score.
  const choices = params.filter((name) => !seeds.includes(name));
  const names = choices.length ? choices : params;
  const scores = trials.map(mode ? score : last).map((x) => (Number.isFinite(x) ? x : "no score"));
  const title = guide ? `${metric} at best ${guide}` : `${mode ? "best" : "last"} ${metric}`;
  const axes = [
    ...names.map((name) =>
      axisOf(
        name,
        name,
        trials.map((trial) => own(trial.params, name)),
      ),
    ),
    axisOf(names.includes(`${metric}`) ? title : `${metric}`, title, scores),
  ];
  const scored = scores.filter(Number.isFinite).length;
  /** Colour follows rank, so that one diverged trial does not make the rest look alike. @param {number} at */
  const colorOf = (at) => {
    if (!Number.isFinite(scores[at])) return "var(--muted)";
    const share = Math.round(100 * Math.sqrt(Math.min(1, at / Math.max(1, scored - 1))));
    return mode ? `color-mix(in oklab, var(--worst) ${share}%, var(--best))` : "var(--accent)";
  };
  const marks = trials.map((trial, at) => ({
    trial,
    color: colorOf(at),
    description: [label(trial), ...axes.map((axis) => `${axis.name}: ${axis.textAt(at)}`)].join(
      "\n",
    ),
  }));
  return { axes, marks };
}

/** @param {{axes: ListedAxis[], marks: Mark[], places: number[]}} props */
function Listing({ axes, marks, places }) {
  /** @param {number} at */
  const row = (at) => {
    const { trial } = marks[at];
    const link = h(Link, { to: { page: "trial", trial: trial.trial_id } }, label(trial));
    const cells = axes.map((axis) => h("td", null, axis.textAt(at)));
    return h("tr", { key: trial.trial_id }, h("th", { scope: "row" }, link), cells);
  };
  const head = ["Trial", ...axes.map((axis) => axis.title.replace(/ \(log\)$/, ""))];
  return h(
    "div",
    { class: "sideways" },
    h(
      "table",
      { class: "data" },
      h(
        "thead",
        null,
        h(
          "tr",
          null,
          head.map((text) => h("th", null, text)),
        ),
      ),
      h("tbody", null, places.slice(0, LISTED).map(row)),
    ),
  );
}

function Plots() {
  const study = useStudy();
  const { brush, param } = useAddress();
  // A drag reaches the address only at its end, since browsers limit how often that may change.
  const [dragged, setDragged] = useState(/** @type {{text: string | null} | null} */ (null));
  const { axes, marks } = useMemo(() => plotted(study), [study]);
  const valuesOf = (/** @type {string} */ name) => axes.find((axis) => axis.name === name)?.values;
  const ranges = readRanges(dragged ? (dragged.text ?? undefined) : brush, valuesOf);
  const limits = [...ranges].map(([name, range]) => ({ range, values: valuesOf(name) ?? [] }));
  const inside = marks.map((_, at) =>
    limits.every(({ range, values }) => holds(range, values[at])),
  );
  const places = [...inside.keys()].filter((at) => inside[at]);
  /** @type {import("#parameters/parallel.js").OnRange} */
  const onRange = (name, range, isFinal) => {
    const next = new Map(ranges);
    if (range) next.set(name, range);
    else next.delete(name);
    if (isFinal) update({ brush: writeRanges(next) });
    setDragged(isFinal ? null : { text: writeRanges(next) });
  };
  /** @param {[string, import("#parameters/axis.js").Range]} entry */
  const chip = ([name, range]) =>
    h(
      "button",
      {
        type: "button",
        class: "small",
        title: "Clear this range",
        onClick: () => onRange(name, null, true),
      },
      `${name}: ${describeRange(range)} ×`,
    );
  const names = axes.slice(0, -1).map((axis) => axis.name);
  const across = axes[Math.max(0, names.indexOf(param ?? ""))];
  const more =
    places.length > LISTED
      ? `, of which the ${study.mode ? "best" : "latest"} ${LISTED} are listed`
      : "";
  const clear = () => update({ brush: null });
  const opacity = Math.max(0.3, Math.min(0.85, 7 / Math.sqrt(marks.length)));
  return h(
    "div",
    {
      class: `parameter-cards ${study.isStale ? "stale" : ""}`,
      style: { "--mark-opacity": opacity },
    },
    h(
      "section",
      { id: "parallel", class: "card parameter-card" },
      h(
        "div",
        { class: "parameter-row" },
        h("h2", null, `Parameters and ${study.metric}`),
        h(
          "span",
          { class: "muted grow" },
          "A line is a trial. Drag along an axis to keep a range.",
        ),
        study.mode && h("span", { class: "ramp-key muted" }, "worse", h("span", null), "better"),
      ),
      !study.mode && h(DirectionChoice, { name: "mode", metric: `${study.metric}` }),
      h(ParallelCoordinates, { axes, marks, inside, ranges, onRange }),
      h(
        "div",
        { class: "parameter-row" },
        h(
          "span",
          { id: "brushed", role: "status" },
          `${places.length.toLocaleString("en")} of ${count(marks.length, "trial")}${more}`,
        ),
        [...ranges].map(chip),
        ranges.size > 0 &&
          h("button", { type: "button", class: "small quiet", onClick: clear }, "Clear ranges"),
      ),
      h(Listing, { axes, marks, places }),
    ),
    h(
      "section",
      { id: "scatter", class: "card parameter-card" },
      h(
        "div",
        { class: "parameter-row" },
        h("h2", null, "One parameter"),
        h(Menu, {
          ...{ id: "parameter", label: "Parameter", text: across.name, chosen: [across.name] },
          options: names.map((name) => ({ value: name, text: name })),
          onPick: (name) => update({ param: name }),
        }),
      ),
      h(Scatter, { across, up: axes[axes.length - 1], marks, inside }),
    ),
    h(Importance, { axes: names }),
  );
}

/** @param {Study} study */
function obstacle({ params, metric, trials, problem }) {
  if (!params.length)
    return "No parameter varies yet. Run trials with different values, or try skelly sweep.";
  if (!trials.length) return "No trial matches the filter.";
  if (problem && (problem.kind !== "no_direction" || metric === null)) return problem.message;
  return metric === null
    ? "No numeric metric has been logged. Call skelly.metric(loss=…) in a trial."
    : null;
}

export function ParametersPage() {
  const study = useStudy();
  const reason = obstacle(study);
  const kept = `The filter keeps ${study.trials.length.toLocaleString("en")} of ${count(study.byId.size, "trial")}.`;
  return h(
    Fragment,
    null,
    h(
      "div",
      { class: "compare-tools" },
      h(FilterBox, { error: study.filterError }),
      study.filter && h("span", { class: "muted", "data-kind": "filtered" }, kept),
    ),
    reason ? h("p", { class: "card empty" }, reason) : h(Plots, null),
  );
}
