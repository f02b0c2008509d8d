// The list of trials beside the charts, which is also their legend.
import { h } from "preact";
import { useEffect, useState } from "preact/hooks";
import { update } from "#core/address.js";
import { describe } from "#core/format.js";
import { own } from "#core/json.js";
import { highlighted, useStudy } from "#core/study.js";
import { FilterBox } from "#filter/box.js";
import { columnOf, columnOptions, origin, scoreDetail } from "#workspace/columns.js";
import { sortBy, useListing, useRowsInView } from "#workspace/listing.js";
import { Menu } from "#workspace/menu.js";
import * as parts from "#workspace/row-parts.js";
import { GroupMenu, ListNotices, Selection } from "#workspace/trial-controls.js";

/** @import {Study, Trial} from "#core/study.js" */
/** @import {Listing} from "#workspace/listing.js" */

const ROW_HEIGHT = 44;
const NAME_WIDTH = 24;

/** @param {Trial} trial @param {Listing} listing @param {Study} study */
function trialNotes(trial, { sortedBy, cells }, study) {
  const params = study.describe(
    Object.fromEntries(study.params.map((n) => [n, own(trial.params, n)])),
  );
  const key = sortedBy?.isStatistic && {
    [sortedBy.title]: sortedBy.value(trial, cells) ?? undefined,
  };
  return [
    parts.alertMark(trial),
    (trial.diverged || trial.status !== "completed") && parts.statusMark(trial),
    key && h("span", null, describe(key) || `no ${sortedBy.title}`),
    trial.parent && h("span", { "data-kind": "fork" }, `↳ from ${origin(trial, study)}`),
    trial.tags.map((tag) => h("span", { class: "tag" }, tag)),
    h("span", { title: params }, params),
  ];
}

/** @param {{listing: Listing}} props */
function SortMenu({ listing }) {
  const study = useStudy();
  const { sortedBy, isDescending } = listing;
  return h(Menu, {
    id: "sort",
    label: "Sort by",
    text: sortedBy ? `${isDescending ? "↓" : "↑"} ${sortedBy.title}` : "Sort",
    options: () => [{ value: "", text: "The ranking" }, ...columnOptions(study)],
    chosen: [sortedBy?.key ?? ""],
    onPick: (key) => {
      const column = columnOf(key, study);
      if (column) sortBy(column, listing);
      else update({ sort: null, order: null });
    },
  });
}

/** @param {{listing: Listing}} props */
function List({ listing }) {
  const study = useStudy();
  const { rows } = listing;
  const { box, first, end, above, below } = useRowsInView(rows.length, ROW_HEIGHT);
  useEffect(() => () => highlighted.set(null), []);
  return h(
    "div",
    {
      id: "trial-list",
      ref: box,
      class: `trial-list ${study.isStale || study.filterError ? "stale" : ""}`,
    },
    h(
      "ul",
      { id: "trials", style: { paddingTop: `${above}px`, paddingBottom: `${below}px` } },
      rows.slice(first, end).map((row, i) =>
        h(
          "li",
          {
            ...parts.rowAttributes(row, listing),
            "aria-posinset": first + i + 1,
            "aria-setsize": rows.length,
            style: { height: `${ROW_HEIGHT}px` },
          },
          parts.checkbox(row, listing, study),
          h("span", { class: "who" }, parts.rowName(row, listing)),
          parts.rowScore(row, listing, study),
          h(
            "span",
            { class: "notes" },
            row.group ? parts.groupNotes(row.group) : trialNotes(row.trial, listing, study),
          ),
        ),
      ),
    ),
    !rows.length && h("p", { class: "empty" }, "No trial matches the filter."),
  );
}

export function Sidebar() {
  const study = useStudy();
  const listing = useListing([], NAME_WIDTH);
  const [isOpen, setIsOpen] = useState(false);
  const { filter, filterError, groups, criterion, metric, selected, trials, byId } = study;
  const scores = groups ? criterion && `mean ${criterion}` : `${metric}, ${scoreDetail(study)}`;
  const drawn = selected.length ? "the selection" : study.mode ? "the best few" : "the newest";
  return h(
    "aside",
    { class: `card sidebar ${isOpen ? "open" : ""}`, "aria-label": "Trials" },
    h(
      "button",
      { type: "button", class: "fold", "aria-expanded": isOpen, onClick: () => setIsOpen(!isOpen) },
      `Trials (${filter ? `${trials.length} of ${byId.size}` : byId.size})`,
      filterError && h("span", { class: "bad" }, " The filter cannot be read."),
    ),
    h(
      "div",
      { class: "sidebar-controls" },
      h(FilterBox, { error: filterError }),
      h("div", { class: "menus" }, h(GroupMenu, null), h(SortMenu, { listing })),
      h(ListNotices, { listing }),
      h(Selection, null),
    ),
    h(
      "div",
      { class: "list-head muted" },
      h("span", null, `Lines: ${drawn}`),
      metric !== null && scores && h("span", { title: scores }, scores),
    ),
    h(List, { listing }),
  );
}
