// What every page shows: the project as seen through the address's metric, filter and selection.
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { Store } from "#core/store.js";

/**
 * @typedef {object} Trial
 * @property {string} trial_id
 * @property {string | null} name
 * @property {string[]} tags
 * @property {string} status
 * @property {string} started_at
 * @property {number | null} duration_s
 * @property {Record<string, unknown>} params
 * @property {string | null} code
 * @property {{trial_id: string, iteration: number} | null} parent
 * @property {number} alert_count
 * @property {{level: string, title: string} | null} alert The one to read first.
 * @property {string | null} diverged A leading metric whose last value is NaN or infinite.
 * @property {number} rows
 * @property {string} revision Changes with its rows, its record, its ancestors and skelly.toml.
 *
 * @typedef {object} Line What gets a colour: one trial, or a group whose mean is drawn.
 * @property {string} key
 * @property {string} label
 * @property {string} color
 * @property {Trial[]} trials
 * @property {boolean} isGroup
 *
 * @typedef {object} Group
 * @property {string} key That of its line.
 * @property {string} label
 * @property {Trial[]} trials Best first.
 * @property {string[]} pooled The columns in which its trials differ, seeds aside.
 * @property {number | null} mean Of the study's `criterion`, as the verdict has it.
 * @property {number | null} std
 * @property {number} n How many results went into the mean.
 *
 * @typedef {object} Study
 * @property {string} project
 * @property {string} key Tells this project from others of the same name.
 * @property {Map<string, Trial>} byId Every trial, whatever the filter.
 * @property {Trial[]} trials Those that pass the filter, best first.
 * @property {Trial[]} selected
 * @property {Line[]} lines Those of the page that is open.
 * @property {string[]} metrics Every numeric metric, in natural order.
 * @property {string[]} params Those that vary.
 * @property {string | null} metric The one to rank by.
 * @property {"min" | "max" | null} mode Null if nothing says which end is best.
 * @property {string | null} guide The metric whose best iteration gives the score, if another's.
 * @property {"min" | "max" | null} meritMode The direction of the guide, or else of the metric.
 * @property {string[]} unheeded Which of `at`, `by`, `per` and `ignore` a report file cannot follow.
 * @property {(params: Record<string, unknown>) => string} describe With the digits that tell the
 *   trials' parameters apart.
 * @property {string | null} criterion What groups are compared by, as "last val_acc".
 * @property {{kind: string, message: string} | null} problem Why the trials are not ranked.
 * @property {(trial: Trial) => number | null} score The best value, if it passes the filter.
 * @property {(trial: Trial) => number | null} last The metric's last value, likewise.
 * @property {string[]} leading The few metrics to look at first.
 * @property {string[]} allParams
 * @property {string[]} seeds The parameters that may hold a seed.
 * @property {Record<"code" | "name" | "tags" | "fork" | "trial_id", string>} labels What the
 *   columns that are no parameters are called, in a grouping.
 * @property {string[]} wandbLabels W&B's project, group and job type, where trials have them.
 * @property {Record<string, string>} versions Each version of the code in words, if they differ.
 * @property {string[]} groupBy
 * @property {Group[] | null} groups Best first.
 * @property {number} undrawn How many of the chosen lines are too many to draw.
 * @property {string | null} filter The one in force, which is the last good one on an error.
 * @property {string | null} filterError
 * @property {string | null} groupError
 * @property {string | null} error Why the project could not be read this time.
 * @property {boolean} isStale Whether all this still answers an earlier address.
 */

export const StudyContext = createContext(/** @type {Study | null} */ (null));

export const useStudy = () => /** @type {Study} */ (useContext(StudyContext));

/** The key of the line that the pointer or the focus is on, for the charts to bring forward. */
export const highlighted = new Store(/** @type {string | null} */ (null));
