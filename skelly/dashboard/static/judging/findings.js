// The parts of a verdict: its sentence with the caveats, and the table of configurations.
import { Fragment, h } from "preact";
import { useState } from "preact/hooks";
import { Link } from "#core/address.js";
import { count, format, measurement } from "#core/format.js";

const FIRST_ROWS = 8;
const LEFT_OUT = ["diverged", "failed", "unfinished", "missing"];

/** @typedef {{kind: string, text: string, blocks: boolean}} Caveat */

/** @param {{caveats: Caveat[]}} props */
export function Caveats({ caveats }) {
  const item = (/** @type {Caveat} */ { kind, text, blocks }) =>
    h("li", { "data-kind": kind, class: blocks ? "blocks" : undefined }, text);
  return caveats.length ? h("ul", { class: "caveats" }, caveats.map(item)) : null;
}

/** @param {{summary: any}} props */
export function Sentence({ summary: { kind, claim, caveats, left_out } }) {
  return h(
    "div",
    { class: "sentence" },
    h("p", { class: "claim", "data-kind": kind }, claim),
    h(Caveats, { caveats }),
    left_out && h("p", { class: "left-out muted" }, left_out),
  );
}

/**
 * A mean and its interval, on a scale from `from` to `to`.
 * @param {{mean: number | null, low: number | null, high: number | null, from: number, to: number,
 *   text: string, marks?: number[]}} props
 */
export function Interval({ mean, low, high, from, to, text, marks = [] }) {
  const at = (/** @type {number} */ x) =>
    `${to > from ? 3 + (94 * (x - from)) / (to - from) : 50}%`;
  const isKnown = Number.isFinite(low) && Number.isFinite(high);
  return h(
    "svg",
    { class: "interval", role: "img", "aria-label": text },
    h("line", { class: "track", x1: 0, x2: "100%", y1: 8, y2: 8 }),
    marks.map((x) =>
      h("line", { class: x ? "margin" : "zero", x1: at(x), x2: at(x), y1: 0, y2: 16 }),
    ),
    isKnown &&
      h("line", { class: "span", x1: at(Number(low)), x2: at(Number(high)), y1: 8, y2: 8 }),
    Number.isFinite(mean) && h("circle", { cx: at(Number(mean)), cy: 8, r: 3.5 }),
  );
}

/** @param {any} row @param {number} from @param {number} to */
function scoreCells(row, from, to) {
  const { mean, std, ci_low, ci_high } = row.texts;
  const interval = row.ci_low === null ? "–" : `${ci_low} to ${ci_high}`;
  const lost = LEFT_OUT.filter((key) => row[key]).map(
    (key) => `${row[key]} ${key === "failed" && row.has_dead ? "failed or dead" : key}`,
  );
  const text = row.ci_low === null ? "No interval from one seed" : `95% interval: ${interval}`;
  const ends = { mean: row.mean, low: row.ci_low, high: row.ci_high };
  return [
    h(
      "td",
      { class: "number" },
      mean,
      row.std !== null && h("span", { class: "muted" }, ` ± ${std}`),
    ),
    h(
      "td",
      { class: "number" },
      row.n,
      lost.length > 0 && h("small", null, ` +${lost.join(", ")}`),
    ),
    h("td", { class: "bar" }, h(Interval, { ...ends, from, to, text })),
    h("td", { class: "number muted" }, interval),
    Object.values(row.also ?? {}).map(({ mean, std }) =>
      h("td", { class: "number" }, measurement(mean), std !== null && ` ± ${format(std, 2)}`),
    ),
  ];
}

/** @param {{summary: any, criterion: string}} props */
export function Configurations({ summary: { configurations, total, per, kind }, criterion }) {
  const [isWhole, setWhole] = useState(false);
  /** @type {any[]} */
  const rows = isWhole ? configurations : configurations.slice(0, FIRST_ROWS);
  const ends = rows.flatMap((row) => [row.mean, row.ci_low, row.ci_high]).filter(Number.isFinite);
  const head = per
    ? ["Interquartile mean", "Chance that the first beats it"]
    : [`Mean ${criterion}`, "n", "", "95% interval", ...Object.keys(rows[0]?.also ?? {})];
  /** @param {any} row @param {number} place */
  const line = (row, place) => {
    const pair = { page: "compare", a: row.trial_id, b: rows[0].trial_id };
    const aggregates = [row.texts.iqm, row.texts.probability_of_improvement];
    return h(
      "tr",
      { class: row.tied && kind === "no_clear_winner" ? "tied" : undefined },
      h("th", { scope: "row" }, row.label),
      per
        ? aggregates.map((text) => h("td", { class: "number" }, text))
        : scoreCells(row, Math.min(...ends), Math.max(...ends)),
      h(
        "td",
        null,
        place > 0 && h(Link, { to: pair, title: "Compare the first with this" }, "Compare"),
      ),
    );
  };
  const more = `Show ${total > configurations.length ? "the best" : "all"} ${configurations.length}`;
  return h(
    Fragment,
    null,
    h(
      "div",
      { class: "sideways" },
      h(
        "table",
        { class: "data configurations" },
        h(
          "thead",
          null,
          h(
            "tr",
            null,
            h("th", null, "Configuration"),
            head.map((text) => h("th", { class: "number" }, text)),
            h("td", null),
          ),
        ),
        h("tbody", null, rows.map(line)),
      ),
    ),
    kind === "no_clear_winner" &&
      h("p", { class: "muted left-out" }, "Marked rows cannot be told apart from the first."),
    rows.length < total &&
      h(
        "p",
        { class: "muted" },
        `The best ${rows.length} of ${count(total, "configuration")}. `,
        rows.length < configurations.length
          ? h("button", { type: "button", class: "small", onClick: () => setWhole(true) }, more)
          : "The command below lists all with --top 0.",
      ),
  );
}

/** @param {{versions: {total: number, rows: {label: string, trials: number, files: string[]}[]}}} props */
export function Versions({ versions: { total, rows } }) {
  if (!total) return null;
  const some = total > rows.length ? `, the latest ${rows.length} of ${total}` : "";
  return h(
    "div",
    { class: "versions" },
    h("h3", null, `Versions of the code${some}`),
    h(
      "ul",
      null,
      rows.map(({ label, trials, files }) => {
        const edits = files.length ? `, after edits to ${files.join(", ")}` : "";
        const about = h("span", { class: "muted" }, ` ${count(trials, "trial")}${edits}`);
        return h("li", null, h("code", null, label), about);
      }),
    ),
  );
}
