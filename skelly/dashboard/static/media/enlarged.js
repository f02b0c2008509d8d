// One item at full size, and one trial's steps side by side.
import { h } from "preact";
import { useState } from "preact/hooks";
import { useAnswer } from "#core/source.js";
import { emptiness, Items, StepLabel, TrialName, useCells } from "#media/cells.js";
import { Bars } from "#media/histogram.js";
import { MediaItem } from "#media/items.js";
import { Pager } from "#media/pager.js";
import { moveStep, StepSlider, setStep } from "#media/slider.js";
import { Dialog } from "#shell/dialog.js";
import { Notice } from "#shell/notice.js";

/** @typedef {import("#media/names.js").Shown} Shown */
/** @typedef {import("#media/names.js").MediaName} MediaName */
/** @typedef {{id: string, item: number}} Focus */

export const STEPS_PER_STRIP = 24; // As answers/media/steps.py pages them.

/**
 * @param {{media: MediaName, trials: Shown[], steps: number[], step: number, focus: Focus,
 *   onFocus: (focus: Focus | null) => void}} props
 */
export function Enlarged({ media, trials, steps, step, focus, onFocus }) {
  const place = Math.max(
    0,
    trials.findIndex(({ id }) => id === focus.id),
  );
  const { moment, isBusy, error } = useCells(media, [trials[place]], step);
  const cell = moment?.cells[0];
  const shown = trials.find(({ id }) => id === cell?.trial_id);
  const total = cell?.items?.length ?? 0;
  const at = Math.max(0, Math.min(focus.item, total - 1));
  const item = cell?.items?.[at];
  /** @param {number} to */
  const toTrial = (to) => onFocus({ ...focus, id: (trials[to] ?? trials[place]).id });
  /** @param {number} to */
  const toItem = (to) => onFocus({ ...focus, item: Math.max(0, Math.min(to, total - 1)) });
  /** @param {KeyboardEvent} event */
  const onKeyDown = (event) => {
    const across = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const down = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (event.altKey || event.metaKey || event.target instanceof HTMLMediaElement) return;
    if (across && event.shiftKey) toItem(at + across);
    else if (across) moveStep(steps, step, across);
    else if (down) toTrial(place + down);
    else return;
    event.preventDefault();
  };
  return h(
    Dialog,
    { title: media.name, class: "enlarged", onClose: () => onFocus(null), onKeyDown },
    h(
      "div",
      { class: "media-head" },
      h(StepSlider, { steps, step, name: media.name, isBusy }),
      h(Pager, { page: place, total: trials.length, size: 1, noun: "trials", onPage: toTrial }),
      h(Pager, { page: at, total, size: 1, noun: "items", onPage: toItem }),
    ),
    error && h(Notice, { tone: "error" }, error),
    cell &&
      shown &&
      h(
        "div",
        { class: `enlarged-cell ${isBusy ? "stale" : ""}`, "aria-busy": isBusy },
        h(
          "div",
          { class: "media-label" },
          h(TrialName, { trial: shown }),
          h(StepLabel, { cell, step: moment.step }),
        ),
        item
          ? h(MediaItem, { item, owner: cell.owner, name: media.name, isLarge: true })
          : emptiness(cell),
      ),
    h("p", { class: "muted enlarged-keys" }, "← → steps · ↑ ↓ trials · Shift ← → items"),
  );
}

/** @param {{media: MediaName, trial: Shown, onFocus: (focus: Focus | null) => void}} props */
export function Strip({ media, trial, onFocus }) {
  const [page, setPage] = useState(0);
  const query = { ...media, trials: [trial.id], page };
  const { value, error, isStale } = useAnswer("media_strip", query, trial.revision);
  const total = value?.total ?? 0;
  const actions = h(Pager, { page, total, size: STEPS_PER_STRIP, noun: "steps", onPage: setPage });
  const cells = /** @type {import("#media/items.js").Cell[]} */ (value?.cells ?? []).map((cell) => {
    const onEnlarge = (/** @type {number} */ item) => {
      setStep(cell.step);
      onFocus({ id: trial.id, item });
    };
    return h(
      "div",
      { key: cell.step, class: "media-cell", "data-step": cell.step },
      h("div", { class: "media-label" }, h(StepLabel, { cell })),
      media.kind === "histogram"
        ? cell.items?.map((item) => h(Bars, { item, color: trial.color }))
        : h(Items, { cell, name: media.name, onEnlarge }),
    );
  });
  return h(
    Dialog,
    { title: `${media.name} of ${trial.label} over time`, onClose: () => onFocus(null), actions },
    error && h(Notice, { tone: "error" }, error),
    value?.logged > total &&
      h(Notice, { kind: "left-out" }, `This file holds ${total} of its ${value.logged} steps.`),
    h(
      "div",
      { class: `media-cells media-strip of-${media.kind} ${isStale ? "stale" : ""}` },
      cells,
    ),
  );
}
