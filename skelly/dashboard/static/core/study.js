// What every page shows: the project as seen through the address's metric, filter and selection.
import { createContext } from "preact";
import { useContext } from "preact/hooks";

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
 * @property {number} rows
 * @property {string} revision Changes whenever its rows or its record do.
 *
 * @typedef {object} Line What gets a colour: one trial, or a group whose mean is drawn.
 * @property {string} key
 * @property {string} label
 * @property {string} color
 * @property {Trial[]} trials
 * @property {boolean} isGroup
 *
 * @typedef {object} Study
 * @property {string} project
 * @property {Map<string, Trial>} byId Every trial, whatever the filter.
 * @property {Trial[]} trials Those that pass the filter, best first.
 * @property {Trial[]} selected
 * @property {Line[]} lines Those of the page that is open.
 * @property {string[]} metrics Every numeric metric, in natural order.
 * @property {string[]} params Those that vary.
 * @property {string | null} metric The one to rank by.
 * @property {"min" | "max" | null} mode Null if nothing says which end is best.
 */

export const StudyContext = createContext(/** @type {Study | null} */ (null));

export const useStudy = () => /** @type {Study} */ (useContext(StudyContext));
