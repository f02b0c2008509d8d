// Which trials are selected, and which trials or groups get a line.
import { format, label, shortId } from "#core/format.js";
import { own } from "#core/json.js";

/** @import {Group, Line, Study, Trial} from "#core/study.js" */

const BEST_FEW = 5;
const MORE_RUNNING = 3;
export const MOST_LINES = 50;
/** As `selected`, every trial that passes the filter. */
export const ALL = "*";

/** @param {string | undefined} text @param {Study["byId"]} byId @param {Trial[]} passing */
export const selectedIn = (text, byId, passing) =>
  text === ALL ? passing : [...new Set(text?.split(","))].flatMap((id) => byId.get(id) ?? []);

/** @param {[string, unknown][]} values @param {string[]} columns Those that any group has.
 * @param {Pick<Study, "labels" | "versions" | "describe">} study */
export function groupLabel(values, columns, { labels, versions, describe }) {
  const known = new Map(values);
  const words = columns.map((name) => {
    const value = known.get(name) ?? null;
    if (name === labels.code) return `code ${own(versions, `${value}`) ?? value ?? "unknown"}`;
    if (name === labels.fork) return value === null ? "no fork" : `fork ${value}`;
    if (name === labels.name) return value === null ? "no name" : format(value);
    if (name === labels.trial_id) return value === null ? "" : shortId(`${value}`);
    if (name === labels.tags) return /** @type {string[]} */ (value ?? []).join(", ") || "no tags";
    return known.has(name) ? describe({ [name]: value }) : columns.length > 1 ? "" : `no ${name}`;
  });
  return words.filter(Boolean).join(" ") || "all trials";
}

/** A running trial is rarely among the best yet, and is what one has come to watch.
 * @template {{trials: Trial[]}} T @param {T[]} ranked */
function bestFew(ranked) {
  const isRunning = (/** @type {T} */ each) => each.trials.some((t) => t.status === "running");
  const running = ranked.slice(BEST_FEW).filter(isRunning).slice(0, MORE_RUNNING);
  return [...ranked.slice(0, BEST_FEW), ...running];
}

/**
 * The lines that an address asks for, however many, as yet without colours.
 * @param {import("#core/address.js").Address} address
 * @param {Pick<Study, "byId" | "trials" | "selected" | "groups">} study
 * @returns {Omit<Line, "color">[]}
 */
export function chooseLines({ page, trial, a, b }, { byId, trials, selected, groups }) {
  /** @param {Trial} one */
  const alone = (one) => ({ key: one.trial_id, label: label(one), trials: [one], isGroup: false });
  /** @param {(string | undefined)[]} ids */
  const named = (ids) => [...new Set(ids)].flatMap((id) => byId.get(id ?? "") ?? []).map(alone);
  if (page === "trial") return apart(named([trial]));
  if (page === "compare") return apart(named([a, b]));
  if (!groups) return apart(selected.length ? selected.map(alone) : bestFew(trials.map(alone)));
  const chosen = new Set(selected);
  /** @param {Group} group */
  const isChosen = (group) => group.trials.some((each) => chosen.has(each));
  return (chosen.size ? groups.filter(isChosen) : bestFew(groups)).map((group) => ({
    key: group.key,
    label: group.pooled.length ? `${group.label} (pools ${group.pooled.join(", ")})` : group.label,
    trials: group.trials,
    isGroup: true,
  }));
}

/** Seeds often share a name. @param {Omit<Line, "color">[]} lines */
function apart(lines) {
  const uses = new Map();
  for (const line of lines) uses.set(line.label, (uses.get(line.label) ?? 0) + 1);
  return lines.map((line) =>
    uses.get(line.label) > 1 ? { ...line, label: `${line.label} ${shortId(line.key)}` } : line,
  );
}
