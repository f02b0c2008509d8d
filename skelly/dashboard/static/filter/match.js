// Filtering the trials of a report file.
import { own } from "#core/json.js";
import { evaluate } from "#filter/evaluate.js";

/**
 * @typedef {import("#judging/scope.js").Scope} Scope
 *
 * @typedef {object} StoredTable As answers/filtering.py writes it.
 * @property {Record<string, unknown[]>} columns Those of some metrics may be left out.
 * @property {Record<string, string | null>} metrics Every metric, with its direction.
 * @property {string[]} params
 * @property {string[][]} texts
 * @property {string | null} ranked
 */

export const STATISTICS = ["last", "min", "max", "mean"];

/** The metric that is ranked by, and its direction. @param {StoredTable} stored @param {Scope} scope */
export function rankedIn(stored, scope) {
  const metric = scope.metric ?? stored.ranked;
  return { metric, mode: scope.mode ?? own(stored.metrics, metric ?? "") ?? null };
}

/** @param {StoredTable} stored @param {Scope} scope @returns {import("#filter/evaluate.js").Table} */
export function tableOf(stored, scope) {
  const ranked = rankedIn(stored, scope);
  const ofMetrics = Object.keys(stored.metrics).flatMap((name) =>
    STATISTICS.map((statistic) => `${name}.${statistic}`),
  );
  return {
    names: new Set([...Object.keys(stored.columns), ...ofMetrics]),
    params: stored.params,
    texts: stored.texts,
    values: (column) => own(stored.columns, column),
    statistic: (metric) => (metric === ranked.metric && ranked.mode) || "last",
  };
}

/**
 * The ids of the trials that pass a query's filter, or null if it has none.
 * Throws if the filter cannot be read.
 * @param {import("#core/source.js").ReportFile} file @param {Scope} scope
 * @returns {Set<string> | null}
 */
export function matchingIds(file, scope) {
  /** @type {StoredTable} */
  const stored = file.judging.table;
  const ids = /** @type {string[]} */ (stored.columns.trial_id);
  if (!scope.filter?.trim() || !ids.length) return null;
  const { passes } = evaluate(scope.filter, tableOf(stored, scope));
  return new Set(ids.filter((_, at) => passes[at]));
}
