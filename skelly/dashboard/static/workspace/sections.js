// Every chart and panel, under a search: the pinned ones, then sections that fold.
import { h } from "preact";
import { useMemo, useState } from "preact/hooks";
import { CurveControls } from "#charts/controls.js";
import { readList, update, useAddress, writeList } from "#core/address.js";
import { count } from "#core/format.js";
import { isLive, useAnswer } from "#core/source.js";
import { useStudy } from "#core/study.js";
import { useMediaNames } from "#media/names.js";
import { Pager, pageWithin } from "#media/pager.js";
import { Notice } from "#shell/notice.js";
import { Card, enlarge, LargeChart } from "#workspace/cards.js";
import { askingForChanges } from "#workspace/changes.js";
import { outline, SMALL } from "#workspace/outline.js";
import { readPins } from "#workspace/pins.js";
import { compileSearch } from "#workspace/search.js";

/** @import {ComponentChildren, VNode} from "preact" */
/** @import {Item, Section} from "#workspace/outline.js" */

const CHARTS_A_PAGE = 12;
const SECTIONS_A_PAGE = 30;
// No prefix is like these, since each ends in a separator.
const PINNED = "pinned";
const LEADING = "leading";
/** A search has folds of its own, so that one shut earlier hides no match. */
const FOUND = "?";

/** Read or change one entry of a list in the address whose entries are `value:key`.
 * @param {"folds" | "pages"} list @param {string} key */
function useEntry(list, key) {
  const entries = readList(useAddress()[list]);
  const own = entries.find((entry) => entry.slice(entry.indexOf(":") + 1) === key);
  const others = entries.filter((entry) => entry !== own);
  return {
    value: own?.slice(0, own.indexOf(":")),
    set: (/** @type {string | null} */ value) =>
      update({ [list]: writeList(value ? [...others, `${value}:${key}`] : others) }),
  };
}

/** @param {{name: string, total: number, size: number, noun: string,
 *   draw: (first: number, end: number) => ComponentChildren}} props */
function Paged({ name, total, size, noun, draw }) {
  const { value, set } = useEntry("pages", name);
  const page = pageWithin((Number.parseInt(value ?? "", 10) || 1) - 1, total, size);
  /** @param {number} to */
  const onPage = (to) => set(to > 0 ? `${to + 1}` : null);
  return h(
    "div",
    { class: "paged" },
    h(Pager, { page, total, size, noun, onPage, hasJump: true }),
    draw(page * size, (page + 1) * size),
  );
}

/** @param {{name: string, title: string, size: number, startsOpen: boolean,
 *   draw: () => ComponentChildren}} props */
function Fold({ name, title, size, startsOpen, draw }) {
  const { value, set } = useEntry("folds", name);
  const isOpen = value ? value === "open" : startsOpen;
  const onClick = () => set(isOpen === startsOpen ? (isOpen ? "shut" : "open") : null);
  return h(
    "section",
    { class: "section", "data-section": name },
    h(
      "h2",
      null,
      h(
        "button",
        { type: "button", class: "fold", "aria-expanded": isOpen, onClick },
        h("span", null, title),
        h("small", { class: "muted" }, size.toLocaleString("en")),
      ),
    ),
    isOpen && draw(),
  );
}

/** @param {Item[]} items */
const grid = (items) =>
  h(
    "div",
    { class: items.filter(({ kind }) => !kind).length > 2 ? "cards" : "cards few" },
    items.map(({ name, kind }) => h(Card, { key: `${kind}:${name}`, pin: name, kind })),
  );

/** @param {Section[]} sections @param {string} parent @param {boolean} isSearch
 * @param {string[]} [above] The names that are drawn already. @returns {VNode<any>} */
function folds(sections, parent, isSearch, above = []) {
  /** @param {Section} section @param {number} place */
  const fold = ({ key, title, size, items, sections: inner }, place) => {
    const charts = {
      name: key,
      total: items.length,
      size: items.length > SMALL ? CHARTS_A_PAGE : SMALL,
      noun: "charts",
    };
    const draw = () => [
      items.length > 0 &&
        h(Paged, { ...charts, draw: (first, end) => grid(items.slice(first, end)) }),
      inner.length > 0 && folds(inner, key, isSearch),
    ];
    const isLight = !parent && size <= SMALL && sections.length <= SECTIONS_A_PAGE;
    const isRepeat =
      !inner.length && items.every((item) => !item.kind && above.includes(item.name));
    return h(Fold, {
      key,
      name: isSearch ? FOUND + key : key,
      title,
      size,
      startsOpen: isSearch || (!isRepeat && (isLight || place === 0)),
      draw,
    });
  };
  return h(Paged, {
    ...{
      name: `${parent}sections`,
      total: sections.length,
      size: SECTIONS_A_PAGE,
      noun: "sections",
    },
    draw: (first, end) => sections.slice(first, end).map(fold),
  });
}

/** The metrics of the page's own trials, if it has any, and else the project's. @param {boolean} isOwn */
function useMetrics(isOwn) {
  const { lines, metrics } = useStudy();
  const [fetcher] = useState(askingForChanges);
  const trials = isOwn ? lines.map(({ trials }) => trials[0]) : null;
  const query = trials && { trials: trials.map((trial) => trial.trial_id) };
  const revision = trials?.map((trial) => trial.revision).join() ?? "";
  const { value, error, isStale } = useAnswer("logged", query, revision, fetcher);
  if (!query || error) return metrics;
  return isStale ? null : /** @type {string[]} */ (value.metrics);
}

/** @param {{total: number, found: Item[], hasControls: boolean}} props */
function Toolbar({ total, found, hasControls }) {
  const { search = "" } = useAddress();
  const charted = found.filter((item) => !item.kind).length;
  const isSearch = search.trim() !== "";
  const together = isSearch && charted > 1;
  return h(
    "div",
    { class: "toolbar metric-toolbar" },
    h("input", {
      id: "search",
      type: "search",
      "aria-label": "Search metrics",
      placeholder: `Search ${count(total, "metric")}`,
      title: "Words, -word to leave out, a pattern such as grad/*/norm, or /a regular expression/",
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: false,
      value: search,
      onInput: (/** @type {Event} */ event) =>
        update({ search: /** @type {HTMLInputElement} */ (event.target).value, pages: null }),
    }),
    isSearch &&
      h(
        "span",
        { id: "found", class: "muted", role: "status" },
        `${found.length.toLocaleString("en")} found`,
      ),
    h(
      "button",
      {
        id: "new-chart",
        type: "button",
        onClick: () => enlarge(together ? { search: search.trim() } : []),
      },
      together ? "Chart together" : "New chart",
    ),
    hasControls && h(CurveControls, null),
  );
}

export function MetricSections() {
  const { search = "", pins: pinText, chart, page } = useAddress();
  const { leading, metrics: known } = useStudy();
  const isOwn = page === "trial" || page === "compare";
  const metrics = useMetrics(isOwn);
  const { names: media, error: unlisted, isKnown } = useMediaNames(!isOwn);
  /** @type {Item[]} */
  const items = useMemo(
    () => [...(metrics ?? []).map((name) => ({ name })), ...media],
    [metrics, media],
  );
  const { matches, error } = useMemo(() => compileSearch(search), [search]);
  const found = useMemo(() => items.filter((item) => matches(item.name)), [items, matches]);
  const isSearch = search.trim() !== "";
  const first = useMemo(
    () =>
      isSearch || items.length <= SMALL ? [] : leading.filter((name) => metrics?.includes(name)),
    [isSearch, items, leading, metrics],
  );
  const sections = useMemo(() => {
    // With no prefix to be looked for under, a key metric would only stand twice in a row.
    const rest = found.filter(
      ({ name, kind }) => kind || name.includes("/") || !first.includes(name),
    );
    return outline(rest, leading);
  }, [found, first, leading]);
  const fault =
    unlisted &&
    h(Notice, { tone: "error", kind: "unreadable" }, `Media and text are not shown. ${unlisted}`);
  if (!metrics || (!items.length && !isKnown))
    return fault || h("p", { class: "empty" }, "Loading…");
  if (!items.length) {
    const next = isLive() ? "Its chart will appear here." : "Then write this report again.";
    const text = `No number has been logged. Call skelly.metric(loss=…) in a trial. ${next}`;
    return h("p", { class: "card empty", "data-kind": "no-metrics" }, text);
  }
  const [large] = readPins(chart);
  const pins = isSearch ? [] : readPins(pinText);
  /** @param {import("#workspace/pins.js").Pin} pin */
  const pinned = (pin) => {
    const panels = media.filter(({ name }) => name === pin);
    const mayBeMedia = !isKnown && typeof pin === "string" && !known.includes(pin);
    const hasChart = panels.length ? known.includes(panels[0].name) : !mayBeMedia;
    const kinds = [...(hasChart ? [undefined] : []), ...panels.map(({ kind }) => kind)];
    return kinds.map((kind) => h(Card, { key: `${kind}:${JSON.stringify(pin)}`, pin, kind }));
  };
  const drawPins = () => h("div", { class: "cards" }, pins.flatMap(pinned));
  const drawFirst = () => grid(first.map((name) => ({ name })));
  return h(
    "div",
    { class: "metric-sections" },
    h(Toolbar, { total: items.length, found, hasControls: large === undefined }),
    fault,
    error && h(Notice, { tone: "error", kind: "bad-search" }, error),
    pins.length > 0 &&
      h(Fold, {
        name: PINNED,
        title: "Pinned",
        size: pins.length,
        startsOpen: true,
        draw: drawPins,
      }),
    first.length > 0 &&
      h(Fold, {
        name: LEADING,
        title: "Key metrics",
        size: first.length,
        startsOpen: true,
        draw: drawFirst,
      }),
    folds(sections, "", isSearch, first),
    !found.length &&
      !error &&
      isKnown &&
      h("p", { class: "empty", "data-kind": "no-match" }, `No name matches ${search}.`),
    large !== undefined && h(LargeChart, { pin: large }),
  );
}
