// The full table of trials. The name and the score stay in view however wide it is.
import { h } from "preact";
import { useMemo } from "preact/hooks";
import { readList, useAddress } from "#core/address.js";
import { exact, format, isNumber, measurement, shorten } from "#core/format.js";
import { useStudy } from "#core/study.js";
import { FilterBox } from "#filter/box.js";
import { Notice } from "#shell/notice.js";
import { columnOf, columnOptions, NAME, SCORE, STATUS, usualColumns } from "#workspace/columns.js";
import { sortBy, useListing, useRowsInView } from "#workspace/listing.js";
import { Menu } from "#workspace/menu.js";
import { remember } from "#workspace/remembering.js";
import * as parts from "#workspace/row-parts.js";
import { GroupMenu, ListNotices, Selection } from "#workspace/trial-controls.js";

/** @import {Study, Trial} from "#core/study.js" */
/** @import {Cells, Column} from "#workspace/columns.js" */
/** @import {Listing, Row} from "#workspace/listing.js" */

const ROW_HEIGHT = 32;
const WIDEST = 36;
const PHONE = { pixels: 720, nameWidth: 13 };
const SAMPLE = 300;
const PIXELS = { letter: 7.5, digit: 8.4, padding: 22, pick: 62 };

/** @param {Column} column @param {Trial} trial @param {Cells} cells */
const textOf = (column, trial, cells) =>
  column.text?.(trial) ?? (column.isMeasured ? measurement : format)(column.value(trial, cells));

/** Rows come and go as one scrolls, so widths are settled from the values and not by the browser.
 * @param {Column[]} columns @param {Trial[]} trials @param {Cells} cells */
function layOut(columns, trials, cells) {
  const step = Math.ceil(trials.length / SAMPLE);
  const sample = trials.filter((_, i) => i % step === 0);
  const titles = shorten(
    columns.map(({ title }) => title),
    WIDEST,
  );
  return columns.map((column, i) => {
    const lengths = sample.map((trial) => textOf(column, trial, cells).length);
    const least = column.key === STATUS ? 12 : 7;
    const letters = Math.min(WIDEST, Math.max(least, titles[i].length + 1, ...lengths));
    const isLong = lengths.some((length) => length > WIDEST);
    const texts = isLong ? trials.map((trial) => textOf(column, trial, cells)) : [];
    const isNumeric =
      column.isMeasured || sample.some((trial) => isNumber(column.value(trial, cells)));
    const widest = Math.max(letters, column.detail?.length ?? 0, column.groupDetail?.length ?? 0);
    // Digits are wider than most letters, and a number that is cut reads as a smaller one.
    const digits = isNumeric ? Math.min(WIDEST, Math.max(0, ...lengths)) : 0;
    return {
      column,
      title: titles[i],
      width: Math.max(widest * PIXELS.letter, digits * PIXELS.digit) + PIXELS.padding,
      short: new Map(shorten(texts, WIDEST).map((text, at) => [texts[at], text])),
      isNumeric,
    };
  });
}

/** @typedef {ReturnType<typeof layOut>[number]} Laid */

/** @param {Laid} laid */
const classOf = ({ column, isNumeric }) =>
  `${isNumeric ? "number" : ""} ${{ [NAME]: "held-name", [SCORE]: "held-score" }[column.key] ?? ""}`;

/** @param {Laid} laid @param {Listing} listing */
function heading(laid, listing) {
  const { column, title } = laid;
  const direction = listing.isDescending ? "descending" : "ascending";
  const sort = listing.sortedBy?.key === column.key ? direction : undefined;
  return h(
    "th",
    { key: column.key, scope: "col", class: classOf(laid), "aria-sort": sort },
    h(
      "button",
      {
        type: "button",
        "data-sort": column.key,
        title: column.title,
        onClick: () => sortBy(column, listing),
      },
      h("span", null, title),
      column.detail && h("small", null, column.detail),
      column.groupDetail && h("small", null, column.groupDetail),
    ),
  );
}

/** @param {Laid} laid @param {Row} row @param {Listing} listing @param {Study} study */
function content({ column, short }, row, listing, study) {
  const { trial } = row;
  if (column.key === NAME) {
    const name = [parts.rowName(row, listing), trial && parts.alertMark(trial)];
    return h("div", { class: "who" }, parts.checkbox(row, listing, study), name);
  }
  if (column.key === SCORE) return parts.rowScore(row, listing, study);
  if (!trial) return null;
  if (column.key === STATUS) return parts.statusMark(trial);
  if (column.key === "trial:tags") return trial.tags.map((tag) => h("span", { class: "tag" }, tag));
  if (column.isStatistic && !listing.held.includes(column.key)) return "…";
  if (listing.leftOut.includes(column.key)) return "left out";
  const text = textOf(column, trial, listing.cells);
  const title = column.isMeasured ? exact(column.value(trial, listing.cells)) : text;
  return h("span", { title }, short.get(text) ?? text);
}

/** @param {{columns: Column[], listing: Listing}} props */
function Table({ columns, listing }) {
  const study = useStudy();
  const { rows, cells, names } = listing;
  const { byId } = study;
  const { box, first, end, above, below } = useRowsInView(rows.length, ROW_HEIGHT);
  const laid = useMemo(() => {
    const [name, ...rest] = layOut(columns, [...byId.values()], cells);
    const letters = [...names.values()].reduce((most, text) => Math.max(most, text.length), 8);
    return [{ ...name, width: (letters + 3) * PIXELS.letter + PIXELS.pick }, ...rest];
  }, [columns, byId, cells, names]);
  const held = laid.filter(({ column }) => column.key === NAME || column.key === SCORE);
  const width = laid.reduce((sum, each) => sum + each.width, 0);
  /** @param {number} height */
  const spacer = (height) => h("tr", { "aria-hidden": true, style: { height: `${height}px` } });
  /** @param {Row} row @param {number} i */
  const draw = (row, i) =>
    h(
      "tr",
      {
        ...parts.rowAttributes(row, listing),
        "aria-rowindex": first + i + 2,
        style: { height: `${ROW_HEIGHT}px` },
      },
      (row.group ? held : laid).map((each) =>
        h(
          "td",
          { class: classOf(each), "data-column": each.column.key },
          content(each, row, listing, study),
        ),
      ),
      row.group
        ? h(
            "td",
            { colSpan: laid.length - held.length + 1 },
            h(
              "div",
              { class: "notes" },
              parts.groupNotes(row.group),
              study.criterion && h("span", null, `mean ${study.criterion}`),
            ),
          )
        : h("td", null),
    );
  return h(
    "div",
    {
      id: "trial-table",
      ref: box,
      class: `table-scroll ${study.isStale || study.filterError ? "stale" : ""}`,
    },
    h(
      "table",
      {
        id: "trials",
        class: "data",
        "aria-label": "Trials",
        "aria-rowcount": rows.length + 1,
        style: { minWidth: `${width}px`, "--name-width": `${laid[0].width}px` },
      },
      h(
        "colgroup",
        null,
        laid.map((each) => h("col", { style: { width: `${each.width}px` } })),
        h("col", null),
      ),
      h(
        "thead",
        null,
        h(
          "tr",
          null,
          laid.map((each) => heading(each, listing)),
          h("td", null),
        ),
      ),
      h("tbody", null, spacer(above), rows.slice(first, end).map(draw), spacer(below)),
    ),
    !rows.length && h("p", { class: "empty" }, "No trial matches the filter."),
  );
}

export function TrialTable() {
  const study = useStudy();
  const { columns: asked } = useAddress();
  const keys = useMemo(() => (asked ? readList(asked) : usualColumns(study)), [asked, study]);
  const columns = useMemo(
    () => [...new Set([NAME, SCORE, ...keys])].flatMap((key) => columnOf(key, study) ?? []),
    [keys, study],
  );
  const unknown = keys.filter((key) => !columns.some((column) => column.key === key));
  const listing = useListing(columns, innerWidth > PHONE.pixels ? WIDEST : PHONE.nameWidth);
  /** @param {string[] | null} next */
  const choose = (next) => remember(study.key, "columns", next && JSON.stringify(next));
  const reset = h(
    "button",
    { type: "button", class: "small", onClick: () => choose(null) },
    "Usual columns",
  );
  return h(
    "section",
    { class: "card trial-table" },
    h(
      "div",
      { class: "table-controls" },
      h(FilterBox, { error: study.filterError }),
      h(GroupMenu, null),
      h(Menu, {
        id: "columns",
        label: "Choose",
        text: "Columns",
        options: () =>
          columnOptions(study).filter(({ value }) => value !== NAME && value !== SCORE),
        chosen: keys,
        isMultiple: true,
        onPick: (key) =>
          choose(keys.includes(key) ? keys.filter((each) => each !== key) : [...keys, key]),
        footer: reset,
      }),
      h(Selection, null),
    ),
    h(ListNotices, { listing }),
    unknown.length > 0 &&
      h(
        Notice,
        { tone: "warn", kind: "bad-column" },
        `There is no column ${unknown.join(", ")}. `,
        reset,
      ),
    h(Table, { columns, listing }),
  );
}
