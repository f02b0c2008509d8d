// Long lists, a page at a time, and the box that searches them.
import { h } from "preact";

/** A page that exists, however the list has shrunk.
 * @param {number} page @param {number} total @param {number} size */
export const pageWithin = (page, total, size) =>
  Math.max(0, Math.min(page, Math.ceil(total / size) - 1));

/** @template T @param {readonly T[]} items @param {number} page @param {number} size */
export function pageOf(items, page, size) {
  const start = pageWithin(page, items.length, size) * size;
  return items.slice(start, start + size);
}

/**
 * Draws nothing while one page holds everything.
 * @param {{page: number, total: number, size: number, noun: string,
 *   onPage: (page: number) => void, hasJump?: boolean}} props `noun` is a plural. With `hasJump`,
 *   a page can be typed.
 */
export function Pager({ page: wanted, total, size, noun, onPage, hasJump }) {
  if (total <= size) return null;
  const page = pageWithin(wanted, total, size);
  const last = Math.ceil(total / size) - 1;
  /** @param {string} sign @param {string} which @param {number} to */
  const button = (sign, which, to) =>
    h(
      "button",
      {
        type: "button",
        class: "small quiet",
        "aria-label": `${which} ${noun}`,
        // A disabled button would drop the keyboard's focus.
        "aria-disabled": to === page,
        onClick: () => onPage(to),
      },
      sign,
    );
  const [from, to, all] = [page * size + 1, Math.min(total, (page + 1) * size), total].map((n) =>
    n.toLocaleString("en"),
  );
  return h(
    "div",
    { class: "list-pager" },
    last > 1 && button("«", "First", 0),
    button("‹", "Previous", Math.max(0, page - 1)),
    h(
      "span",
      { "aria-live": "polite" },
      `${from === to ? from : `${from}–${to}`} of ${all} ${noun}`,
    ),
    button("›", "Next", Math.min(last, page + 1)),
    last > 1 && button("»", "Last", last),
    hasJump &&
      last > 1 &&
      h("input", {
        ...{ type: "number", min: 1, max: last + 1, value: page + 1 },
        "aria-label": `Page of ${noun}, up to ${last + 1}`,
        onChange: (/** @type {Event} */ { target }) => {
          const { valueAsNumber } = /** @type {HTMLInputElement} */ (target);
          onPage((valueAsNumber || 1) - 1);
        },
      }),
  );
}

/** @param {{label: string, value: string, onSearch: (text: string) => void}} props */
export const SearchBox = ({ label, value, onSearch }) =>
  h("input", {
    type: "search",
    class: "list-search",
    placeholder: label,
    "aria-label": label,
    value,
    onInput: (/** @type {Event} */ event) =>
      onSearch(/** @type {HTMLInputElement} */ (event.currentTarget).value),
  });
