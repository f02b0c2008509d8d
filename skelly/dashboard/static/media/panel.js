// One name's images, sounds, videos, texts, tables or histograms, for the trials side by side.
import { Fragment, h } from "preact";
import { useMemo, useRef, useState } from "preact/hooks";
import { update, useAddress } from "#core/address.js";
import { count } from "#core/format.js";
import { own } from "#core/json.js";
import { useAnswer } from "#core/source.js";
import { useStudy } from "#core/study.js";
import { extent, rangeOf } from "#media/bins.js";
import { emptiness, Items, StepLabel, TrialName, useCells } from "#media/cells.js";
import { Enlarged, Strip } from "#media/enlarged.js";
import { Bars, HeatMap, spans } from "#media/histogram.js";
import { LongText } from "#media/items.js";
import { revisionOf, useShownTrials } from "#media/names.js";
import { Pager, pageOf } from "#media/pager.js";
import { StepSlider, useChosenStep } from "#media/slider.js";
import { unpack } from "#media/steps.js";
import { TablePanel } from "#media/table.js";
import { Notice } from "#shell/notice.js";
import { useIsVisible } from "#shell/visible.js";

/** @typedef {import("#media/names.js").MediaName} MediaName */
/** @typedef {import("#media/names.js").Shown} Shown */
/** @typedef {import("preact").ComponentChildren} Children */

const SIDE_BY_SIDE = 8;

/** Texts that never change: a line for each, with the trials that have it.
 * @param {{trials: Shown[], texts: Record<string, string>}} props */
function Constants({ trials, texts }) {
  const [page, setPage] = useState(0);
  /** @type {Map<string, Shown[]>} */
  const groups = new Map();
  for (const trial of trials) {
    const text = own(texts, trial.id) ?? "";
    groups.set(text, [...(groups.get(text) ?? []), trial]);
  }
  const lines = pageOf([...groups], page, SIDE_BY_SIDE).map(([text, having]) =>
    h(
      "div",
      { class: "media-constant" },
      h(LongText, { text }),
      h(
        "div",
        { class: "media-label" },
        having.slice(0, 3).map((trial) => h(TrialName, { trial })),
        having.length > 3 &&
          h(
            "span",
            { class: "muted", title: having.map((trial) => trial.label).join("\n") },
            `and ${having.length - 3} more`,
          ),
      ),
    ),
  );
  const paging = { page, total: groups.size, size: SIDE_BY_SIDE, noun: "texts", onPage: setPage };
  return h(Fragment, null, lines, h(Pager, paging));
}

/**
 * @param {{media: MediaName, trials: Shown[], steps: number[], step: number, isVisible: boolean,
 *   total: number, head: (controls: Children) => import("preact").VNode<any>}} props `total` is
 *   the sum of the trials' numbers of steps.
 */
function SideBySide({ media, trials, steps, step, total, isVisible, head }) {
  const { name, kind } = media;
  const [page, setPage] = useState(0);
  const [focus, setFocus] = useState(
    /** @type {import("#media/enlarged.js").Focus | null} */ (null),
  );
  const [followed, setFollowed] = useState("");
  const [fitsStep, setFitsStep] = useState(false);
  const shown = pageOf(trials, page, SIDE_BY_SIDE);
  const { moment, isBusy, error } = useCells(media, shown, isVisible ? step : undefined);
  const isHistogram = kind === "histogram";
  const query = isVisible && isHistogram ? { name, trials: shown.map(({ id }) => id) } : null;
  // A running trial changes with each row, and its whole history is read only for a new histogram.
  const settled = revisionOf(shown.filter((trial) => !trial.isRunning));
  const heat = useAnswer("media_heat", query, `${total} ${settled}`);

  /** @type {import("#media/histogram.js").Heat[]} */
  const maps = heat.value?.maps ?? [];
  const now = rangeOf((moment?.cells ?? []).flatMap((cell) => cell.items ?? []).flatMap(extent));
  const ends = maps.flatMap((map) => map.columns.flatMap(({ low, high }) => [low, high]));
  const axes = {
    values: fitsStep ? now : rangeOf(ends.filter((end) => end !== null)),
    steps: rangeOf(maps.flatMap(spans).flat()),
  };
  /** @param {import("#media/items.js").Cell} cell @param {string} color */
  const histograms = (cell, color) => {
    const map = maps.find((each) => each.trial_id === cell.trial_id);
    return [
      map && map.steps > 1 && h(HeatMap, { heat: map, color, ...axes, step: cell.step }),
      heat.value?.left_out?.includes(cell.trial_id) &&
        h(Notice, { kind: "left-out" }, "Its heat map is left out of this file."),
      emptiness(cell) ?? cell.items?.map((item) => h(Bars, { item, color, range: now })),
    ];
  };
  /** @param {string} label @param {string} text @param {() => void} onClick */
  const button = (label, text, onClick) =>
    h("button", { type: "button", class: "small quiet", "aria-label": label, onClick }, text);
  const cells = shown.map((trial) => {
    const cell = moment?.cells.find((each) => each.trial_id === trial.id);
    const onEnlarge = (/** @type {number} */ item) => setFocus({ id: trial.id, item });
    return h(
      "div",
      { key: trial.id, class: "media-cell", "data-trial": trial.id, "data-step": cell?.step },
      h(
        "div",
        { class: "media-label" },
        h(TrialName, { trial }),
        cell && h(StepLabel, { cell, step: moment?.step }),
        steps.length > 1 &&
          button(`${trial.label} over time`, "Over time", () => setFollowed(trial.id)),
        kind === "text" && button(`Enlarge ${trial.label}`, "⤢", () => onEnlarge(0)),
      ),
      cell && (isHistogram ? histograms(cell, trial.color) : h(Items, { cell, name, onEnlarge })),
    );
  });
  const strip = trials.find(({ id }) => id === followed);
  /** @param {import("#media/enlarged.js").Focus | null} next */
  const leaveStrip = (next) => {
    setFollowed("");
    setFocus(next);
  };
  return h(
    Fragment,
    null,
    head([
      h(StepSlider, { steps, step, name, isBusy }),
      isHistogram &&
        steps.length > 1 &&
        h(
          "label",
          { class: "media-option", title: "Show only the range of values at this step" },
          h("input", {
            type: "checkbox",
            checked: fitsStep,
            onChange: () => setFitsStep(!fitsStep),
          }),
          "Zoom to step",
        ),
      h(Pager, { page, total: trials.length, size: SIDE_BY_SIDE, noun: "trials", onPage: setPage }),
    ]),
    (error ?? heat.error) && h(Notice, { tone: "error" }, error ?? heat.error),
    h(
      "div",
      { class: `media-cells of-${kind} ${isBusy ? "stale" : ""}`, "aria-busy": isBusy },
      cells,
    ),
    focus && h(Enlarged, { media, trials, steps, step, focus, onFocus: setFocus }),
    strip && h(Strip, { media, trial: strip, onFocus: leaveStrip }),
  );
}

/** What a report file lacks of a panel.
 * @param {{found: {steps_logged?: number, trials_left_out?: number}, kept: number}} props */
function LeftOut({ found: { steps_logged: logged = 0, trials_left_out: trials = 0 }, kept }) {
  const lacking = [
    logged > kept && `${(logged - kept).toLocaleString("en")} of ${count(logged, "step")}`,
    trials > 0 && `everything of ${count(trials, "trial")}`,
  ].filter(Boolean);
  if (!lacking.length) return null;
  const words = `To stay small, this file leaves out ${lacking.join(" and ")}. See `;
  return h(Notice, { kind: "left-out" }, words, h("code", null, "skelly ui"), ".");
}

/** Say how many trials of the list have a name and are not drawn, and lead to them.
 * @param {MediaName & {shown: Shown[], isVisible: boolean}} props */
function Elsewhere({ name, kind, shown, isVisible }) {
  const { page } = useAddress();
  const { trials } = useStudy();
  const drawn = new Set(useShownTrials().map(({ id }) => id));
  const others = trials.map((trial) => trial.trial_id).filter((id) => !drawn.has(id));
  const isAsked = isVisible && others.length > 0 && page !== "trial" && page !== "compare";
  const having = new Set(useAnswer("media_trials", isAsked ? { name, kind } : null).value?.trials);
  const ids = others.filter((id) => having.has(id));
  if (!ids.length) return null;
  const chosen = [...shown.map(({ id }) => id), ...ids.slice(0, SIDE_BY_SIDE)];
  const onClick = () => update({ selected: chosen.join(",") }, { step: true });
  const some = ids.length > SIDE_BY_SIDE ? `the next ${SIDE_BY_SIDE}` : "them";
  return h(
    "p",
    { class: "muted media-elsewhere", "data-kind": "undrawn-media" },
    `This shows ${shown.length} of the ${count(shown.length + ids.length, "trial")} with it. `,
    h("button", { type: "button", class: "small", onClick }, `Add ${ids[1] ? some : "the other"}`),
  );
}

/** @param {MediaName & {actions?: Children}} props */
function Panel({ name, kind, actions }) {
  const element = useRef(null);
  const isVisible = useIsVisible(element);
  const drawn = useShownTrials();
  const query = isVisible ? { name, kind, trials: drawn.map(({ id }) => id) } : null;
  const { value: found, error } = useAnswer("media_steps", query, revisionOf(drawn));
  const steps = useMemo(() => unpack(found?.runs ?? []), [found]);
  const step = useChosenStep() ?? steps[steps.length - 1];
  const having = new Set(found?.trials);
  const trials = drawn.filter(({ id }) => having.has(id));
  /** @param {Children} controls */
  const head = (controls) =>
    h("div", { class: "media-head" }, h("h3", { title: name }, name), controls, actions);
  const shared = { trials, steps, step, isVisible, head };

  const body = () => {
    if (error) return [head(null), h(Notice, { tone: "error" }, error)];
    if (found?.constants) return [head(null), h(Constants, { trials, texts: found.constants })];
    if (trials.length && steps.length) {
      return kind === "table"
        ? h(TablePanel, { name, ...shared })
        : h(SideBySide, { media: { name, kind }, total: found.total, ...shared });
    }
    const isEmpty = found && !found.steps_logged && !found.trials_left_out;
    return [head(null), isEmpty && h("p", { class: "muted" }, "No trial that is drawn has it.")];
  };
  const isNarrow = found?.constants || (drawn.length === 1 && kind !== "table" && kind !== "text");
  return h(
    "section",
    {
      ref: element,
      class: `card media-panel ${isNarrow ? "is-narrow" : ""} ${found || error ? "" : "is-waiting"}`,
      "data-name": name,
      "data-media": kind,
    },
    body(),
    found && h(Elsewhere, { name, kind, shown: trials, isVisible }),
    found && h(LeftOut, { found, kept: steps.length }),
  );
}

/** A whole card, which asks nothing until it scrolls into view.
 * @param {MediaName & {actions?: Children}} props */
export const MediaPanel = (props) => h(Panel, { key: `${props.kind} ${props.name}`, ...props });
