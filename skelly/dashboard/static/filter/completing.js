// What the word at the caret of a filter could become.
import { own } from "#core/json.js";
import { STATISTICS } from "#filter/match.js";
import { written } from "#filter/syntax.js";

const MOST = 8;
const BUILT_IN = ["name", "status", "tags", "code", "started_at", "duration_s", "rows", "trial_id"];
const WORD_BEFORE = /[^\s<>=!&|()[\],'"`]*$/;
const COMPARED = /([^\s<>=!&|()[\],'"`]+)\s*(?:[=!]=?|\sin\s*[[(](?:[^\])]*,)?)\s*$/;

/** @param {string} text */
const quoted = (text) => `'${text.replace(/[\\']/g, "\\$&")}'`;

/** @param {string} column @param {Iterable<import("#core/study.js").Trial>} trials */
function textsOf(column, trials) {
  /** @param {import("#core/study.js").Trial} trial */
  const read = ({ name, status, code, params }) => own({ code, ...params, name, status }, column);
  const values = new Set(Array.from(trials, read));
  return [...values].filter((value) => typeof value === "string");
}

/**
 * @param {string} before The filter, up to the caret.
 * @param {Pick<import("#core/study.js").Study, "allParams" | "metrics" | "byId">} study
 * @returns {{start: number, options: string[]}} What can replace the text from `start` on.
 */
export function completions(before, { allParams, metrics, byId }) {
  const word = WORD_BEFORE.exec(before)?.[0] ?? "";
  const start = before.length - word.length;
  const isInQuotes = /['"`]/.test(
    before.replace(/'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`/g, ""),
  );
  const column = COMPARED.exec(before.slice(0, start))?.[1];
  if (isInQuotes || !(word || column)) return { start, options: [] };
  const ofMetrics = metrics.flatMap((name) => STATISTICS.map((each) => `${name}.${each}`));
  const all = column ? textsOf(column, byId.values()) : [...allParams, ...BUILT_IN, ...ofMetrics];
  const place = (/** @type {string} */ name) => name.toLowerCase().indexOf(word.toLowerCase());
  const isKeyword = /^(and|or|not|in|is|[-+.\d]+)$/i.test(word);
  const found = all.includes(word) || isKeyword ? [] : all.filter((name) => place(name) >= 0);
  const ordered = new Set([...found.filter((name) => !place(name)), ...found]);
  return { start, options: [...ordered].slice(0, MOST).map(column ? quoted : written) };
}
