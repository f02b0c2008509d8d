// A trial's page in a report file. Null stands for a part that the file left out.
import { own } from "#core/json.js";
import { pageOf } from "#media/pager.js";
import { METRICS_PER_PAGE } from "#trial/tables.js";

/** @param {string} part @returns {(file: any, query: any) => any} */
const stored = (part) => (file, query) => own(file.trial.pages, query.trial)?.[part] ?? null;

/** @type {import("#core/source.js").Offline} */
export const offline = {
  trial(file, query) {
    const record = stored("record")(file, query);
    const isAsked = record?.best?.metric === query.metric && record?.best?.mode === query.mode;
    const best = isAsked ? record?.best : null;
    return record && { ...record, best, provenance: stored("provenance")(file, query) };
  },
  trial_log: stored("log"),
  trial_artifacts: stored("artifacts"),
  trial_machine: stored("machine"),
  trial_metrics(file, query) {
    /** @type {[string, ...number[]][] | null} */
    const every = stored("metrics")(file, query);
    if (!every) return null;
    const rows = every.filter(([name]) => name.toLowerCase().includes(query.search.toLowerCase()));
    const shown = pageOf(rows, query.page, METRICS_PER_PAGE);
    return { rows: shown, matching: rows.length, total: every.length };
  },
};
