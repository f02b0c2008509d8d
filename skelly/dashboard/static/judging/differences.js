// What differs between two trials: the findings of `skelly diff`.
import { Fragment, h } from "preact";
import { useState } from "preact/hooks";
import { count, digitsToTellApart, exact, format, naturally, sorted } from "#core/format.js";
import { isLive, useAnswer } from "#core/source.js";
import { useStudy } from "#core/study.js";
import { Copyable, command } from "#judging/command.js";
import { Notice } from "#shell/notice.js";

/**
 * @typedef {import("#core/study.js").Trial} Trial
 * @typedef {{a: Trial, b: Trial, showsAll: boolean}} Pair
 * @typedef {import("preact").ComponentChildren} Children
 * @typedef {{name: string, cells: Children[], differs: boolean}} Row
 * @typedef {[string, string | null, string | null, boolean]} Setting
 */

const FIRST_ROWS = 12;
const MORE_ROWS = 200;
// Finding where metrics part reads every value of both trials.
const VALUES_READ_UNASKED = 200_000;
const LINE_KINDS = new Map(Object.entries({ "+": "added", "-": "removed", "@": "hunk" }));

/** @param {string} title @param {Children[]} children */
const card = (title, ...children) =>
  h("section", { class: "card diff-card", "aria-label": title }, h("h2", null, title), ...children);

/** @param {string} text @param {string} [kind] */
const note = (text, kind) => h("p", { class: "muted", "data-kind": kind }, text);

/** @param {{head: string[], rows: Row[], isNumeric?: boolean}} props */
function Rows({ head, rows, isNumeric }) {
  const [limit, setLimit] = useState(FIRST_ROWS);
  const [search, setSearch] = useState("");
  const found = rows.filter(({ name }) => name.toLowerCase().includes(search.toLowerCase()));
  const cell = { class: isNumeric ? "number" : undefined };
  /** @param {Row} row */
  const line = ({ name, cells, differs }) =>
    h(
      "tr",
      { key: name, class: differs ? "differs" : undefined },
      h("th", { scope: "row" }, name),
      cells.map((each) => h("td", cell, each ?? "–")),
    );
  return h(
    Fragment,
    null,
    (rows.length > FIRST_ROWS || search) &&
      h("input", {
        ...{ type: "search", placeholder: "Search", "aria-label": "Search names", value: search },
        onInput: (/** @type {Event} */ { target }) =>
          setSearch(/** @type {HTMLInputElement} */ (target).value),
      }),
    h(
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
            h("th", null, "Name"),
            head.map((text) => h("th", cell, text)),
          ),
        ),
        h("tbody", null, found.slice(0, limit).map(line)),
      ),
    ),
    found.length > limit &&
      h(
        "button",
        { type: "button", class: "small", onClick: () => setLimit(limit + MORE_ROWS) },
        `Show more (${(found.length - limit).toLocaleString("en")} left)`,
      ),
  );
}

/** @param {Setting[]} settings @param {boolean} showsAll @param {string} none */
function settingsTable(settings, showsAll, none) {
  const all = settings.map(([name, a, b, differs]) => ({ name, cells: [a, b], differs }));
  all.sort((one, other) => +other.differs - +one.differs || naturally(one.name, other.name));
  const rows = all.filter((row) => showsAll || row.differs);
  return rows.length ? h(Rows, { head: ["A", "B"], rows }) : note(none, "same");
}

/** @param {unknown} value */
const hasDiverged = (value) => typeof value === "number" && !Number.isFinite(value);

/** The gap between two last values. It is judged only where both trials ended well.
 * @param {any} a @param {any} b @param {string | null} mode @param {Trial[]} trials */
function gap(a, b, mode, trials) {
  const lost = ["A", "B"].filter((_, side) => hasDiverged([a, b][side]));
  if (lost.length) return h("span", { class: "gap-diverged" }, `${lost.join(" and ")} diverged`);
  if (a === null || b === null) return null;
  const areWhole = [a, b].every((x) => typeof x === "bigint" || Number.isSafeInteger(x));
  const size = areWhole ? BigInt(b) - BigInt(a) : Number(b) - Number(a);
  const isFair = trials.every((trial) => trial.status === "completed" && !trial.diverged);
  const word = size && mode && isFair ? (size > 0 === (mode === "max") ? "better" : "worse") : "";
  return h(
    "span",
    { class: `gap-${word}`, title: word },
    `${size > 0 ? "+" : ""}${format(size)}`,
    word && h("small", null, ` ${word}`),
  );
}

/** @param {unknown[]} values */
function apart(values) {
  const digits = digitsToTellApart(values);
  return values.map((value) => h("span", { title: exact(value) }, format(value, digits)));
}

/** @param {Pair} props */
function Metrics({ a, b, showsAll }) {
  const study = useStudy();
  const [isAsked, setAsked] = useState(false);
  const [query, revision] = [{ a: a.trial_id, b: b.trial_id }, `${a.revision} ${b.revision}`];
  const { value, error } = useAnswer("statistics", query);
  const isQuick = value && (a.rows + b.rows) * value.rows.length <= VALUES_READ_UNASKED;
  const isWanted = isLive() && (isAsked || isQuick);
  const parted = useAnswer("partings", isWanted ? query : null, revision);
  if (!value) return card("Metrics", note(error ?? "Loading…"));
  const found = isWanted && !parted.isStale ? parted.value : undefined;
  /** @type {Map<string, number | string>} */
  const partings = new Map([
    ...(found?.partings ?? []),
    ...(found?.timings ?? []).map((/** @type {string} */ name) => [name, "timing"]),
  ]);
  /** @type {[string, string | null, any[], any[]][]} */
  const named = sorted(value.rows, (row) => row[0]);
  const ordered = sorted(named, ([name]) => study.leading.indexOf(name) + 1 || null);
  const rows = ordered.flatMap(([name, known, first, second]) => {
    const differs = partings.has(name) || first.some((x, at) => !Object.is(x, second[at]));
    if (!differs && !showsAll) return [];
    const mode = name === study.metric ? study.mode : known;
    const best = [first, second].map((own) => (mode ? own[mode === "min" ? 1 : 2] : null));
    const cells = [
      ...apart([first[0], second[0]]),
      gap(first[0], second[0], mode, [a, b]),
      ...apart(best),
      ...(found ? [partings.get(name)] : []),
    ];
    return [{ name, cells, differs }];
  });
  const head = ["Last A", "Last B", "B − A", "Best A", "Best B", ...(found ? ["Parts at"] : [])];
  const same = found ? "No number differs." : "No last, lowest or highest value differs.";
  const numeric = new Set(ordered.map(([name]) => name));
  const texts = [...partings.keys()].filter((name) => !numeric.has(name));
  const ask = {
    type: /** @type {const} */ ("button"),
    class: "small",
    onClick: () => setAsked(true),
  };
  return card(
    "Metrics",
    note("These are the two trials alone, so a gap may be noise."),
    rows.length ? h(Rows, { head, rows, isNumeric: true }) : note(same, "same"),
    texts.length > 0 && note(`Other values that differ: ${texts.join(", ")}.`),
    isLive() && !isWanted && h("button", ask, "Find where they part"),
    isWanted && !found && note(parted.error ?? "Finding where they part…"),
    value.left_out > 0 &&
      note(`This file leaves out ${count(value.left_out, "metric")}.`, "left_out"),
  );
}

/** @param {string} diff @param {string} label */
function listing(diff, label) {
  const line = (/** @type {string} */ text) =>
    h("span", { class: `diff-${LINE_KINDS.get(text[0]) ?? "same"}` }, `${text}\n`);
  const lines = diff.split("\n").slice(0, -1).map(line);
  return h("pre", { class: "diff-listing", tabIndex: 0, "aria-label": label }, lines);
}

/** @param {{found: any}} props */
function Source({ found: { source, files, resumed, has_copy } }) {
  const bare = ["A", "B"].filter((_, side) => !has_copy[side]);
  const isResumed = resumed.some(Boolean);
  let start = note(
    `Both ${isResumed ? "started with" : "ran"} the same code.`,
    isResumed ? "same_start" : "same",
  );
  if (bare.length) {
    const who = bare[1] ? "Neither kept a copy" : `${bare[0]} kept no copy`;
    start = note(`${who} of its source, so the code is not compared.`, "no_copy");
  } else if (files?.length) start = note(`These files differ: ${files.join(", ")}.`, "changed");
  /** @param {string | boolean} edits @param {number} side */
  const resume = (edits, side) =>
    edits && [
      h(Notice, { tone: "warn", kind: "resumed" }, `${"AB"[side]} was resumed on edited code.`),
      typeof edits === "string" && listing(edits, `Edits to ${"AB"[side]}`),
    ];
  return card("Source", source ? listing(source, "Source diff") : start, resumed.map(resume));
}

/** @param {Pair} props */
export function Differences({ a, b, showsAll }) {
  const query = { a: a.trial_id, b: b.trial_id };
  const { value: found, error } = useAnswer("difference", query, `${a.revision} ${b.revision}`);
  if (!found) return h("div", { class: "card" }, note(error ?? "Loading…"));
  const absent = found.is_left_out
    ? "To stay small, this file leaves out these trials’ parameters, packages and code."
    : "A report file holds no lines of code, and does not say where metrics part.";
  const unchanged = "Nothing that both recorded differs.";
  return h(
    Fragment,
    null,
    h(
      "div",
      { class: "diff-columns" },
      !found.is_left_out &&
        h(
          "div",
          null,
          card("Parameters", settingsTable(found.params, showsAll, "No parameter differs.")),
          card("Packages", settingsTable(found.packages, false, unchanged)),
          card("Environment", settingsTable(found.environment, false, unchanged)),
        ),
      h("div", null, h(Metrics, { a, b, showsAll }), !found.is_left_out && h(Source, { found })),
    ),
    !isLive() &&
      h(
        Notice,
        { kind: "left_out" },
        `${absent} This command has them:`,
        h(Copyable, { text: command("diff", found.project, [query.a, query.b], {}) }),
      ),
  );
}
