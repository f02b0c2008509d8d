// The rows that the sidebar and the table share: trials in order, under their groups.
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { readList, update, useAddress, writeList } from "#core/address.js";
import { digitsToTellApart, label, shorten, sorted } from "#core/format.js";
import { useStudy } from "#core/study.js";
import { columnOf, SCORE, scoreOf, sortColumn, useCells } from "#workspace/columns.js";

/** @import {Group, Trial} from "#core/study.js" */
/** @import {Column} from "#workspace/columns.js" */
/**
 * @typedef {{key: string, trials: Trial[], isInGroup?: boolean} &
 *   ({trial: Trial, group?: undefined} | {group: Group, isOpen: boolean, trial?: undefined})} Row
 */

const SPARE_ROWS = 6;
/** Rows are drawn again only once the list has moved by this many. */
const STRIDE = 4;
const LEADERS = 10;
const MOST_DIGITS = 7;

/** @param {Trial} trial */
const rowOf = (trial) => ({ key: trial.trial_id, trials: [trial], trial });

/** @param {Trial[]} trials @param {Group[]} groups @param {string[]} open @param {boolean} isSorted
 * @returns {Row[]} */
function underGroups(trials, groups, open, isSorted) {
  const places = new Map(trials.map((trial, place) => [trial, place]));
  /** @param {Trial} trial */
  const place = (trial) => places.get(trial);
  const filled = groups.map((group) => ({ group, trials: sorted(group.trials, place) }));
  return (isSorted ? sorted(filled, (each) => place(each.trials[0])) : filled).flatMap((each) => {
    const isOpen = open.includes(each.group.key);
    const members = isOpen ? each.trials.map((t) => ({ ...rowOf(t), isInGroup: true })) : [];
    return [{ ...each, key: each.group.key, isOpen }, ...members];
  });
}

/** @param {Column[]} columns Those on show. @param {number} nameWidth In characters. */
export function useListing(columns, nameWidth) {
  const study = useStudy();
  const { sort, order, expanded } = useAddress();
  const { trials, groups, byId, selected, lines } = study;
  const asked = useMemo(() => (sort ? sortColumn(sort, study) : undefined), [sort, study]);
  const fetched = useCells(asked ? [...columns, asked] : columns);
  const { cells } = fetched;
  const rows = useMemo(() => {
    const listed = asked ? sorted(trials, (t) => asked.value(t, cells), order === "desc") : trials;
    if (groups) return underGroups(listed, groups, readList(expanded), asked !== undefined);
    return /** @type {Row[]} */ (listed.map(rowOf));
  }, [trials, groups, asked, order, cells, expanded]);
  const names = useMemo(() => {
    const all = [...byId.values(), ...(groups ?? [])];
    const short = shorten(
      all.map((each) => ("label" in each ? each.label : label(each))),
      nameWidth,
    );
    return new Map(all.map((each, i) => ["label" in each ? each.key : each.trial_id, short[i]]));
  }, [byId, groups, nameWidth]);
  const leaders = trials.slice(0, LEADERS).map((trial) => scoreOf(trial, study));
  const isRanked = study.mode !== null && !study.guide;
  return {
    ...fetched,
    rows,
    names,
    digits: digitsToTellApart(leaders, MOST_DIGITS),
    chosen: useMemo(() => new Set(selected), [selected]),
    colors: new Map(lines.map((line) => [line.key, line.color])),
    sortedBy: asked ?? (isRanked ? columnOf(SCORE, study) : undefined),
    isDescending: asked ? order === "desc" : study.mode === "max",
    unknownSort: asked ? undefined : sort,
  };
}

/** @typedef {ReturnType<typeof useListing>} Listing */

/** Sort by a column, or the other way if it is the present one.
 * @param {Column} column @param {Listing} listing */
export function sortBy(column, { sortedBy, isDescending }) {
  const descends = sortedBy?.key === column.key ? !isDescending : column.descends;
  update({ sort: column.key, order: descends ? "desc" : "asc" });
}

/** @param {string | undefined} expanded @param {string} key */
export function toggleGroup(expanded, key) {
  const open = readList(expanded);
  const next = open.includes(key) ? open.filter((each) => each !== key) : [...open, key];
  update({ expanded: writeList(next) });
}

/**
 * Which of many rows of one height are in view in a scrolling box. Another order starts at the top.
 * @param {number} count @param {number} height
 */
export function useRowsInView(count, height) {
  const { sort, order, metric, mode } = useAddress();
  const { filter, groupBy } = useStudy();
  const view = JSON.stringify([sort, order, metric, mode, filter, groupBy]);
  const box = useRef(/** @type {HTMLDivElement | null} */ (null));
  const shown = useRef(view);
  const [span, setSpan] = useState({ first: 0, end: 0 });
  useLayoutEffect(() => {
    const element = /** @type {HTMLDivElement} */ (box.current);
    if (shown.current !== view) element.scrollTop = 0;
    shown.current = view;
    const measure = () => {
      const first = Math.floor(element.scrollTop / height / STRIDE) * STRIDE;
      const end = first + STRIDE + Math.ceil(innerHeight / height);
      setSpan((before) => (before.first === first && before.end === end ? before : { first, end }));
    };
    measure();
    element.addEventListener("scroll", measure, { passive: true });
    addEventListener("resize", measure);
    return () => {
      element.removeEventListener("scroll", measure);
      removeEventListener("resize", measure);
    };
  }, [view, height]);
  const end = Math.min(count, span.end + SPARE_ROWS);
  const first = Math.max(0, Math.min(end, span.first) - SPARE_ROWS);
  return { box, first, end, above: first * height, below: (count - end) * height };
}
