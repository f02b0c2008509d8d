// A logged table, joined across trials, at the shared step or at all steps.
import { Fragment, h } from "preact";
import { useState } from "preact/hooks";
import { update, useAddress } from "#core/address.js";
import { count, exact, format, isNumber } from "#core/format.js";
import { useAnswer } from "#core/source.js";
import { StepLabel, TrialName } from "#media/cells.js";
import { Bars } from "#media/histogram.js";
import { LongText, MediaItem } from "#media/items.js";
import { revisionOf } from "#media/names.js";
import { Pager, SearchBox } from "#media/pager.js";
import { itemIn } from "#media/rows.js";
import { StepSlider } from "#media/slider.js";
import { Dialog } from "#shell/dialog.js";
import { Notice } from "#shell/notice.js";

/** @typedef {import("#media/items.js").Item} Item */
/** @typedef {{item: Item, owner: string, name: string}} Opened */
/**
 * @typedef {object} TableView
 * @property {string} search
 * @property {string[]} sort The column to sort by, if any.
 * @property {boolean} sort_by_step
 * @property {boolean} descending
 * @property {boolean} all Whether it shows all steps.
 */

export const ROWS_PER_PAGE = 20; // As answers/media/tables.py pages them.

/** A table's view is kept in the address, under "table." and its name.
 * @param {string} name @returns {[TableView, (changes: Partial<TableView>) => void]} */
function useTableView(name) {
  const key = `table.${name}`;
  const kept = new URLSearchParams(useAddress()[key]);
  const view = {
    search: kept.get("search") ?? "",
    sort: kept.getAll("sort").slice(0, 1),
    sort_by_step: kept.has("sort_by_step"),
    descending: kept.has("descending"),
    all: kept.has("all"),
  };
  /** @param {Partial<TableView>} changes */
  const change = (changes) => {
    const pairs = Object.entries({ ...view, ...changes }).flatMap(([field, value]) =>
      (Array.isArray(value) ? value : [value].filter(Boolean)).map((each) => [field, `${each}`]),
    );
    update({ [key]: String(new URLSearchParams(pairs)) });
  };
  return [view, change];
}

/** @param {any} value @returns {boolean} */
const holdsMedia = (value) =>
  typeof value === "object" &&
  value !== null &&
  (Boolean(itemIn(value)) || Object.values(value).some(holdsMedia));

/** @param {{value: any, owner: string, name: string, onOpen: (opened: Opened) => void}} props
 * @returns {import("preact").ComponentChildren} */
function Value({ value, owner, name, onOpen }) {
  const item = itemIn(value);
  if (item?.kind === "histogram") return h(Bars, { item, color: "currentColor" });
  if (item)
    return h(MediaItem, { item, owner, name, onEnlarge: () => onOpen({ item, owner, name }) });
  if (holdsMedia(value)) {
    const parts = Object.entries(value).map(([key, part]) => [
      !Array.isArray(value) && `${key}: `,
      h(Value, { value: part, owner, name, onOpen }),
    ]);
    return h("div", { class: "media-parts" }, parts);
  }
  if (isNumber(value)) return h("span", { title: exact(value) }, format(value, 6));
  return h(LongText, { text: format(value, 6), isInRow: true });
}

/**
 * @param {{name: string, trials: import("#media/names.js").Shown[], steps: number[], step: number,
 *   isVisible: boolean, head: (controls: import("preact").ComponentChildren) => import("preact").VNode<any>}} props
 */
export function TablePanel({ name, trials, steps, step, isVisible, head }) {
  const [view, change] = useTableView(name);
  const [opened, setOpened] = useState(/** @type {Opened | null} */ (null));
  const asked = { ...view, name, step: view.all ? null : step, trials: trials.map(({ id }) => id) };
  // The page is kept as the steps go by, so that one row can be watched.
  const order = JSON.stringify(view);
  const [paging, setPaging] = useState({ order, page: 0 });
  const page = paging.order === order ? paging.page : 0;
  const query = isVisible ? { ...asked, page } : null;
  const { value, error, isStale } = useAnswer("media_table", query, revisionOf(trials));

  const controls = [
    !view.all && h(StepSlider, { steps, step, name, isBusy: isStale }),
    steps.length > 1 &&
      h(
        "label",
        { class: "media-option" },
        h("input", {
          type: "checkbox",
          checked: view.all,
          onChange: () => change({ all: !view.all }),
        }),
        "All steps",
      ),
    h(SearchBox, {
      label: "Search rows",
      value: view.search,
      onSearch: (search) => change({ search }),
    }),
  ];
  if (!value)
    return h(Fragment, null, head(controls), error && h(Notice, { tone: "error" }, error));

  /** @type {{columns: string[], rows: {trial_id: string, owner: string, step: number, cells: any[]}[]}} */
  const { columns, rows } = value;
  const byId = new Map(trials.map((trial) => [trial.id, trial]));
  // `SummaryWriter.add_text` logs a table of one cell, which reads better as the text that it is.
  const isText =
    columns.join() === "text" &&
    !view.all &&
    !value.unread &&
    !value.steps_left_out &&
    rows.every(({ cells }) => typeof cells[0] === "string") &&
    new Set(rows.map((row) => row.trial_id)).size === value.total;
  if (isText && rows.length) {
    const texts = rows.map((row) => {
      const trial = byId.get(row.trial_id);
      const when = h(StepLabel, { cell: row, step: value.step ?? undefined });
      return h(
        "div",
        { key: row.trial_id, class: "media-cell" },
        h("div", { class: "media-label" }, trial && h(TrialName, { trial }), when),
        h("div", { class: "media-items" }, h(LongText, { text: row.cells[0] })),
      );
    });
    const look = `media-cells of-text ${isStale ? "stale" : ""}`;
    return h(Fragment, null, head(controls), h("div", { class: look }, texts));
  }
  const classes = columns.map((_, i) => {
    const own = rows.map((row) => row.cells[i]).filter((cell) => cell !== null);
    if (own.length && own.every(isNumber)) return "number";
    return own.some((cell) => typeof cell === "string" && cell.length > 40) ? "is-long" : undefined;
  });
  /** @param {string} title @param {string[]} sort @param {string} [look] */
  const heading = (title, sort, look) => {
    const isSorted = sort.length ? view.sort[0] === sort[0] : view.sort_by_step;
    const next =
      isSorted && view.descending
        ? { sort: [], sort_by_step: false, descending: false }
        : { sort, sort_by_step: !sort.length, descending: isSorted };
    const direction = view.descending ? "descending" : "ascending";
    return h(
      "th",
      { scope: "col", class: look, "aria-sort": isSorted ? direction : undefined },
      h("button", { type: "button", onClick: () => change(next) }, title),
    );
  };
  const body = rows.map((row, place) => {
    const trial = byId.get(row.trial_id);
    return h(
      "tr",
      { key: `${page} ${place}` },
      trials.length > 1 && h("td", null, trial && h(TrialName, { trial })),
      h("td", null, h(StepLabel, { cell: row, step: value.step ?? undefined })),
      row.cells.map((cell, i) =>
        h(
          "td",
          { class: classes[i], "data-column": columns[i] },
          h(Value, { value: cell, owner: row.owner, name: columns[i], onOpen: setOpened }),
        ),
      ),
    );
  });
  return h(
    Fragment,
    null,
    head(controls),
    value.unread > 0 &&
      h(
        Notice,
        { tone: "error", kind: "missing" },
        `The rows of ${count(value.unread, "table")} are not here. ${value.problem}`,
      ),
    value.rows_left_out > 0 &&
      h(
        Notice,
        { kind: "left-out" },
        `This file leaves out ${count(value.rows_left_out, "row")}, which search and sorting do not see.`,
      ),
    value.steps_left_out > 0 &&
      h(
        Notice,
        { kind: "left-out" },
        `This file leaves out ${count(value.steps_left_out, "table")} that would be joined here.`,
      ),
    h(
      "div",
      { class: `media-rows ${isStale ? "stale" : ""}`, "aria-busy": isStale, tabIndex: 0 },
      h(
        "table",
        { class: "data", "aria-label": name },
        h(
          "thead",
          null,
          h(
            "tr",
            null,
            trials.length > 1 && h("th", { scope: "col" }, "Trial"),
            heading("Step", []),
            columns.map((column, i) => heading(column, [column], classes[i])),
          ),
        ),
        h("tbody", null, body),
      ),
    ),
    h(
      "div",
      { class: "media-foot" },
      h(
        "span",
        { class: "muted", "data-kind": "row-count" },
        value.matching < value.total && `${value.matching.toLocaleString("en")} of `,
        count(value.total, "row"),
      ),
      h(Pager, {
        page,
        total: value.matching,
        size: ROWS_PER_PAGE,
        noun: "rows",
        onPage: (page) => setPaging({ order, page }),
      }),
    ),
    opened &&
      h(
        Dialog,
        { title: opened.name, class: "enlarged", onClose: () => setOpened(null) },
        h("div", { class: "enlarged-cell" }, h(MediaItem, { ...opened, isLarge: true })),
      ),
  );
}
