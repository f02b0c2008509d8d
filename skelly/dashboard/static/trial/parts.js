// The pieces from which a trial's cards are made.
import { h } from "preact";
import { isLive } from "#core/source.js";
import { Notice } from "#shell/notice.js";

/** @typedef {import("preact").ComponentChildren} Children */

/** @param {{title: string, part: string, actions?: Children, children?: Children}} props */
export const Card = ({ title, part, actions, children }) =>
  h(
    "section",
    { class: "card trial-card", "data-part": part },
    h("div", { class: "trial-card-head" }, h("h2", null, title), actions),
    children,
  );

/** A table whose rows each begin with their heading. Columns from `numbersFrom` are right-aligned.
 * @param {{head?: string[], rows: Children[][], numbersFrom?: number}} props */
export function Facts({ head, rows, numbersFrom = Infinity }) {
  /** @param {number} column */
  const align = (column) => (column >= numbersFrom ? "number" : undefined);
  const headings = head?.map((name, i) => h("th", { scope: "col", class: align(i) }, name));
  const body = rows.map(([name, ...cells]) =>
    h(
      "tr",
      null,
      h("th", { scope: "row" }, name),
      cells.map((cell, i) => h("td", { class: align(i + 1) }, cell)),
    ),
  );
  return h(
    "div",
    { class: "trial-facts" },
    h(
      "table",
      { class: "data" },
      head && h("thead", null, h("tr", null, headings)),
      h("tbody", null, body),
    ),
  );
}

/** Why an answer has nothing to show: it was refused, or a report file left it out.
 * @param {{answer: {value: unknown, error: string | null}, what: string}} props */
export function Absence({ answer, what }) {
  if (answer.error) return h(Notice, { tone: "error", kind: "unread" }, answer.error);
  if (answer.value !== null || isLive()) return null;
  return h(
    Notice,
    { kind: "left-out" },
    `To stay small, this file leaves out this trial’s ${what}. See `,
    h("code", null, "skelly ui"),
    ".",
  );
}

/** @param {number} bytes */
export function sizeText(bytes) {
  const rounded = Number(bytes.toPrecision(3));
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, rounded)) / 3));
  return `${Number((rounded / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}
