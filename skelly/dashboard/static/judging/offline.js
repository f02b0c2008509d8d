// The answers of answers/judging.py, from a report file. It holds no statistics code: verdicts and
// comparisons were made as it was written, and what was not is said to be absent.
import { own } from "#core/json.js";
import { evaluate } from "#filter/evaluate.js";
import { matchingIds, rankedIn, tableOf } from "#filter/match.js";
import { FilterError } from "#filter/syntax.js";

/** @import {Scope} from "#judging/scope.js" */
/** @typedef {Map<string, {text: string, value: number}>} Values */

const CHOICES = ["at", "by", "per", "ignore"];

/** Equal for questions that get the same verdict. With no `at`, importance is of best values.
 * @param {any} question */
function keyOf({ metric, mode, at, at_mode, by, ignore, per }) {
  const grouped = by?.join() === "config" ? [] : (by ?? []);
  const ignored = (ignore ?? []).filter(Boolean).sort();
  return JSON.stringify([metric, mode, at, at_mode, grouped, ignored, per || null]);
}

/** The page's question, with what it leaves open as the file was made. @param {any} held @param {Scope} scope */
function questionIn(held, scope) {
  const given = Object.entries(scope).filter(([, value]) => value !== undefined);
  const first = held.verdicts[0].question;
  const at_mode = scope.at_mode ?? ((scope.at ?? first.at) === first.at ? first.at_mode : null);
  return { ...first, ...Object.fromEntries(given), ...rankedIn(held.table, scope), at_mode };
}

/** What stands where the address is silent: the file's flags, and else skelly.toml. @param {any} held */
function defaultsIn({ verdicts: [{ question, defaults }] }) {
  return Object.fromEntries(CHOICES.map((key) => [key, question[key] ?? defaults[key]]));
}

/** Which choices of the page are not the file's own. @param {any} held @param {Scope} scope */
export function departures(held, scope) {
  const [asked, first] = [questionIn(held, scope), held.verdicts[0].question];
  /** @param {any} question @param {string} key */
  const part = (question, key) =>
    keyOf(
      key === "at"
        ? { at: question.at ?? "last", at_mode: question.at_mode }
        : { [key]: question[key] },
    );
  return { asked, changed: CHOICES.filter((key) => part(asked, key) !== part(first, key)) };
}

/** @param {any} setups @param {number} table @returns {Values} */
function valuesIn(setups, table) {
  /** @type {[string, string, number][]} */
  const rows = setups.tables[table];
  return new Map(rows.map(([name, text, value]) => [name, { text, value }]));
}

/** @param {Values} a @param {Values} b @returns {[string, string | null, string | null, boolean][]} */
const sideBySide = (a, b) =>
  [...new Set([...a.keys(), ...b.keys()])].map((name) => [
    name,
    a.get(name)?.text ?? null,
    b.get(name)?.text ?? null,
    a.get(name)?.value !== b.get(name)?.value,
  ]);

/** @type {import("#core/source.js").Offline} */
export const offline = {
  remarks({ judging: { table } }, scope) {
    try {
      const isAsked = scope.filter && table.texts.length;
      const notes = isAsked ? evaluate(scope.filter, tableOf(table, scope)).notes : [];
      return { error: null, notes };
    } catch (error) {
      if (!(error instanceof FilterError)) throw error;
      const { kind, reason, start, end } = error;
      return { error: { kind, text: reason, start, end }, notes: [] };
    }
  },

  verdict(file, scope) {
    /** @type {any[]} */
    const verdicts = file.judging.verdicts;
    const question = questionIn(file.judging, scope);
    const { project, condition, trials } = verdicts[0];
    const passing = matchingIds(file, scope)?.size ?? trials;
    const found = verdicts.find((each) => keyOf(each.question) === keyOf(question));
    const text = "This file holds no verdict for these choices.";
    const problem = { kind: "left_out", text };
    const reply = found ?? { project, condition, trials, problem };
    return { ...reply, question, passing, defaults: defaultsIn(file.judging) };
  },

  comparison(file, { a, b, margin, ...scope }) {
    const { verdicts, comparisons } = file.judging;
    const { project, question: held } = verdicts[0];
    const defaults = defaultsIn(file.judging);
    const question = questionIn(file.judging, scope);
    const sides = [a, b].map((id) => own(comparisons.configurations, id));
    const found = comparisons.pairs.find(
      (/** @type {any} */ pair) => pair.a === sides[0] && pair.b === sides[1],
    );
    const asked = [question, held].map((each) =>
      keyOf({ ...each, by: null, at: each.at ?? "last" }),
    );
    const isHeld = asked[0] === asked[1];
    /** @param {string} kind @param {string} text */
    const refusal = (kind, text) => ({ project, defaults, question, problem: { kind, text } });
    if (question.metric && !question.mode) {
      return refusal("no_direction", `Nothing says which end of ${question.metric} is best.`);
    }
    if (!isHeld || margin !== undefined) {
      return refusal("left_out", "This file holds no comparison for these choices.");
    }
    if (sides[0] && sides[0] === sides[1]) {
      const text = "These trials count as one configuration, so there are no two to judge.";
      return refusal("conflict", text);
    }
    if (!found) {
      const text = "This file compares only its best few configurations, and not these two.";
      return verdicts[0].problem
        ? { ...verdicts[0], defaults, question }
        : refusal("left_out", text);
    }
    const passing = matchingIds(file, scope);
    const ignoresFilter = Object.entries(comparisons.configurations).some(
      ([id, side]) => passing && sides.includes(side) && !passing.has(id),
    );
    return { ...found, project, defaults, question, ignoresFilter };
  },

  difference({ judging: { setups, verdicts } }, query) {
    const { project } = verdicts[0];
    const [a, b] = [query.a, query.b].map((id) => own(setups.trials, id));
    if (!a || !b) return { project, is_left_out: true };
    const rows = (/** @type {string} */ part) =>
      sideBySide(valuesIn(setups, a[part]), valuesIn(setups, b[part]));
    const differing = (/** @type {string} */ part) => rows(part).filter((row) => row[3]);
    // The rule of trial_diff.Surroundings.
    const inBoth = (/** @type {string} */ part) =>
      differing(part).filter((row) => !row.includes(null));
    return {
      project,
      params: rows("params"),
      packages: inBoth("packages"),
      environment: [...inBoth("machine"), ...differing("variables"), ...differing("origin")],
      files: differing("files").map(([name]) => name),
      resumed: [a.is_resumed, b.is_resumed],
      has_copy: [a, b].map((side) => setups.tables[side.files].length > 0),
    };
  },

  statistics({ judging: { table } }, query) {
    /** @type {Map<string, unknown[]>} */
    const columns = new Map(table.columns);
    const places = [query.a, query.b].map((id) => columns.get("trial_id")?.indexOf(id) ?? -1);
    /** @type {[string, string | null][]} */
    const held = table.metrics.filter((/** @type {string[]} */ [name]) =>
      columns.has(`${name}.last`),
    );
    /** @param {string} name @param {number} at */
    const of = (name, at) =>
      ["last", "min", "max"].map((key) => columns.get(`${name}.${key}`)?.[at] ?? null);
    const logged = held.filter(([name]) => places.some((at) => of(name, at)[0] !== null));
    const rows = logged.map(([name, mode]) => [name, mode, ...places.map((at) => of(name, at))]);
    return { rows, left_out: table.metrics.length - held.length };
  },
};
