// Which trials the page is about, and how they are to be judged.
import { readList, useAddress } from "#core/address.js";
import { useStudy } from "#core/study.js";

/**
 * @typedef {object} Scope The fields of a query that scope.py reads. What is not set is left out.
 * @property {string} [filter]
 * @property {string} [metric]
 * @property {string} [mode]
 * @property {string[]} [by]
 * @property {string} [at]
 * @property {string} [at_mode]
 * @property {string} [per]
 * @property {boolean} [has_no_task] Whether the `per` of skelly.toml is switched off.
 * @property {string[]} [ignore]
 */

/** As `per`, this overrides skelly.toml with nothing. Empty text would drop out of the address. */
export const NO_TASK = "[]";

/** A list of columns, or one name as a person would type it. @param {string | undefined} text */
function columnsIn(text) {
  const names = text && !text.startsWith("[") ? [text] : readList(text);
  return names.length ? names : undefined;
}

/** @returns {Scope} */
export function useScope() {
  const { filter, metric, mode, by, at, at_mode, per, ignore } = useAddress();
  return {
    filter: filter?.trim() || undefined,
    metric: metric || undefined,
    mode: mode === "min" || mode === "max" ? mode : undefined,
    by: columnsIn(by),
    at: at || undefined,
    at_mode: at_mode || undefined,
    per: per === NO_TASK ? "" : per || undefined,
    has_no_task: per === NO_TASK || undefined,
    ignore: columnsIn(ignore),
  };
}

/** The scope with the filter that the page's trials have passed, and not one half typed. @returns {Scope} */
export const useScopeInForce = () => ({ ...useScope(), filter: useStudy().filter ?? undefined });
