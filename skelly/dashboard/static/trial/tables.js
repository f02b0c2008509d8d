// A trial's parameters and the statistics of its metrics.
import { Fragment, h } from "preact";
import { useRef, useState } from "preact/hooks";
import { exact, format, naturally, setting } from "#core/format.js";
import { useAnswer } from "#core/source.js";
import { Pager, pageOf, SearchBox } from "#media/pager.js";
import { useIsVisible } from "#shell/visible.js";
import { Absence, Card, Facts } from "#trial/parts.js";

/** @typedef {import("#core/study.js").Trial} Trial */

export const METRICS_PER_PAGE = 25; // As answers/trial.py pages them.
const SEARCHED_FROM = 12;

/** @param {string} words */
const nothing = (words) => h("p", { class: "muted" }, words);

/** @param {{trial: Trial}} props */
export function Parameters({ trial }) {
  const [{ search, page }, setView] = useState({ search: "", page: 0 });
  const every = Object.entries(trial.params)
    .map(([name, value]) => [name, setting(value)])
    .sort(([a], [b]) => naturally(a, b));
  const rows = every.filter((row) => row.join("=").toLowerCase().includes(search.toLowerCase()));
  const actions =
    every.length > SEARCHED_FROM &&
    h(SearchBox, {
      label: "Search parameters",
      value: search,
      onSearch: (search) => setView({ search, page: 0 }),
    });
  return h(
    Card,
    { title: "Parameters", part: "parameters", actions },
    rows.length
      ? h(Facts, { rows: pageOf(rows, page, METRICS_PER_PAGE) })
      : nothing(every.length ? "No parameter matches." : "It has no parameters."),
    h(Pager, {
      page,
      total: rows.length,
      size: METRICS_PER_PAGE,
      noun: "parameters",
      onPage: (page) => setView({ search, page }),
    }),
  );
}

/** @param {{trial: Trial}} props */
export function Statistics({ trial }) {
  const element = useRef(null);
  const [{ search, page }, setView] = useState({ search: "", page: 0 });
  const query = useIsVisible(element) ? { trial: trial.trial_id, search, page } : null;
  const answer = useAnswer("trial_metrics", query, trial.revision);
  /** @type {{rows: [string, ...number[]][], matching: number, total: number} | undefined} */
  const found = answer.value;
  const actions =
    (search || (found?.total ?? 0) > SEARCHED_FROM) &&
    h(SearchBox, {
      label: "Search statistics",
      value: search,
      onSearch: (search) => setView({ search, page: 0 }),
    });
  const rows = (found?.rows ?? []).map(([name, ...values]) => [
    name,
    ...values.map((value) => h("span", { title: exact(value) }, format(value))),
  ]);
  const table =
    found &&
    h(
      Fragment,
      null,
      rows.length
        ? h(Facts, { head: ["Metric", "Last", "Min", "Max", "Mean"], rows, numbersFrom: 1 })
        : nothing(found.total ? "No metric matches." : "It has logged no number."),
      h(Pager, {
        page,
        total: found.matching,
        size: METRICS_PER_PAGE,
        noun: "metrics",
        onPage: (page) => setView({ search, page }),
      }),
    );
  return h(
    "div",
    { ref: element, class: answer.isStale && query ? "stale" : undefined },
    h(
      Card,
      { title: "Metrics", part: "metrics", actions },
      h(Absence, { answer, what: "statistics" }),
      table,
    ),
  );
}
