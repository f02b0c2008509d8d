// Filtering the trials of a report file.
import { evaluate } from "#filter/evaluate.js";

/**
 * @typedef {import("#judging/scope.js").Scope} Scope
 *
 * @typedef {object} StoredTable As answers/filtering.py writes it.
 * @property {[string, unknown[]][]} columns Those of some metrics may be left out.
 * @property {[string, string | null][]} metrics Every metric, with its direction.
 * @property {string[]} params
 * @property {string[][]} texts
 * @property {string | null} ranked
 */

export const STATISTICS = ["last", "min", "max", "mean"];

/** The metric that is ranked by, and its direction. @param {StoredTable} stored @param {Scope} scope */
export function rankedIn(stored, scope) {
  const metric = scope.metric ?? stored.ranked;
  const known = stored.metrics.find(([name]) => name === metric)?.[1];
  return { metric, mode: scope.mode ?? known ?? null };
}

/** @param {StoredTable} stored @param {Scope} scope @returns {import("#filter/evaluate.js").Table} */
export function tableOf(stored, scope) {
  const [columns, ranked] = [new Map(stored.columns), rankedIn(stored, scope)];
  const ofMetrics = stored.metrics.flatMap(([name]) => STATISTICS.map((each) => `${name}.${each}`));
  return {
    names: new Set([...columns.keys(), ...ofMetrics]),
    params: stored.params,
    texts: stored.texts,
    values: (column) => columns.get(column),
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
  const table = tableOf(file.judging.table, scope);
  const ids = /** @type {string[]} */ (table.values("trial_id"));
  if (!scope.filter?.trim() || !ids.length) return null;
  const { passes } = evaluate(scope.filter, table);
  return new Set(ids.filter((_, at) => passes[at]));
}
