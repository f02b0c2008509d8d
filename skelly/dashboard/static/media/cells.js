// What each trial shows at the shared step, under a label that is always that of what is shown.
import { h } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Link } from "#core/address.js";
import { label, shortId } from "#core/format.js";
import { useAnswer } from "#core/source.js";
import { useStudy } from "#core/study.js";
import { addressOf, gap, isPicture, MediaItem } from "#media/items.js";
import { revisionOf } from "#media/names.js";
import { stepText } from "#media/steps.js";

/** @typedef {import("#media/items.js").Cell} Cell */
/** @typedef {import("#media/names.js").Shown} Shown */
/** @typedef {{step: number, cells: Cell[]}} Moment */

const FIRST_ITEMS = 12;
const LONGEST_WAIT_MS = 1500;

/**
 * The cells at a step. The last ones stay, with their own labels, until the new pictures have
 * loaded, so that playing does not flicker.
 * @param {import("#media/names.js").MediaName} media @param {Shown[]} trials
 * @param {number | undefined} step Undefined asks nothing.
 * @returns {{moment: Moment | undefined, isBusy: boolean, error: string | null}}
 */
export function useCells({ name, kind }, trials, step) {
  const query =
    step === undefined ? null : { name, kind, step, trials: trials.map(({ id }) => id) };
  const { value, error, isStale } = useAnswer("media_at", query, revisionOf(trials));
  const [moment, setMoment] = useState(/** @type {Moment | undefined} */ (undefined));
  useEffect(() => {
    const loads = /** @type {Cell[]} */ (value?.cells ?? []).flatMap(({ owner, items }) =>
      (items ?? [])
        .slice(0, FIRST_ITEMS)
        .filter(isPicture)
        .flatMap((item) => addressOf(owner, item) ?? [])
        .map((src) => Object.assign(new Image(), { src }).decode()),
    );
    let isWanted = true;
    const show = () => isWanted && setMoment(value);
    const timer = setTimeout(show, LONGEST_WAIT_MS);
    Promise.allSettled(loads).then(show);
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [value]);
  return { moment, error, isBusy: isStale || (moment !== value && moment?.step !== step) };
}

/** @param {{trial: Shown}} props */
export const TrialName = ({ trial }) =>
  h(
    Link,
    { class: "media-trial", title: trial.label, to: { page: "trial", trial: trial.id } },
    h("span", { class: "swatch", style: { background: trial.color } }),
    h("span", null, trial.label),
  );

/** When something was logged, and by whom if that was a parent. It stands out unless at `step`.
 * @param {{cell: {trial_id: string, owner: string, step: number | null}, step?: number}} props */
export function StepLabel({ cell, step }) {
  const { byId } = useStudy();
  if (cell.step === null) return null;
  const parent = byId.get(cell.owner);
  const isEarlier = step !== undefined && cell.step !== step;
  return h(
    "span",
    {
      class: `media-step ${isEarlier ? "is-earlier" : ""}`,
      title: isEarlier ? `Its latest at or before ${stepText(step)}` : undefined,
    },
    stepText(cell.step),
    cell.owner !== cell.trial_id && ` of ${parent ? label(parent) : shortId(cell.owner)}`,
  );
}

/** Why a cell has nothing to show, or null if it has something. @param {Cell} cell */
export function emptiness(cell) {
  if (cell.step === null) return gap("not-yet", "Nothing logged by this step");
  return cell.items ? null : gap("left-out", "This step is left out of this file");
}

/** @param {{cell: Cell, name: string, onEnlarge?: (item: number) => void}} props */
export function Items({ cell, name, onEnlarge }) {
  const [most, setMost] = useState(FIRST_ITEMS);
  const items = cell.items ?? [];
  const more = Math.min(items.length - most, 3 * most);
  return (
    emptiness(cell) ??
    h(
      "div",
      {
        class: "media-items",
        "data-count": items.length > 4 ? "many" : items.length > 1 ? "few" : "one",
      },
      items.slice(0, most).map((item, i) =>
        h(MediaItem, {
          item,
          name,
          owner: cell.owner,
          onEnlarge: onEnlarge && (() => onEnlarge(i)),
        }),
      ),
      more > 0 &&
        h(
          "button",
          { type: "button", class: "small quiet media-more", onClick: () => setMost(most + more) },
          `${most} of ${items.length}: show more`,
        ),
    )
  );
}
