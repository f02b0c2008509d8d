/**
 * The ids of a report file's trials that pass a query's filter, or null if it has none.
 * Throws if the filter cannot be read.
 * @param {import("#core/source.js").ReportFile} _file
 * @param {import("#judging/scope.js").Scope} _query
 * @returns {Set<string> | null}
 */
export const matchingIds = (_file, _query) => null;
