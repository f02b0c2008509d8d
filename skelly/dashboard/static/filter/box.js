import { h } from "preact";
import { update, useAddress } from "#core/address.js";

/** @param {{error?: string | null}} props */
export function FilterBox({ error }) {
  const { filter = "" } = useAddress();
  /** @param {Event} event */
  const onInput = (event) =>
    update({ filter: /** @type {HTMLInputElement} */ (event.target).value });
  return h(
    "div",
    { class: "filter" },
    h("input", { id: "filter", type: "search", "aria-label": "Filter", value: filter, onInput }),
    error && h("p", { id: "filter-error", role: "alert" }, error),
  );
}
