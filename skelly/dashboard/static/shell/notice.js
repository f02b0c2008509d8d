// A line that says what is wrong, left out or approximate.
import { h } from "preact";

/**
 * @param {{tone?: "info" | "warn" | "error", kind?: string, id?: string,
 *   children?: import("preact").ComponentChildren}} props `kind` names it for tests, as `data-kind`.
 */
export function Notice({ tone = "info", kind, id, children }) {
  const role = tone === "error" ? "alert" : "note";
  return h("div", { id, class: `notice notice-${tone}`, role, "data-kind": kind }, children);
}
