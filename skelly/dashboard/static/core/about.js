// What this page is of, as the server or `skelly report --html` wrote it into the page.

/**
 * @typedef {object} Snapshot
 * @property {number} taken_at In seconds since 1970.
 * @property {string | null} where
 * @property {number} trials
 * @property {number} of_trials
 * @property {string[]} left_out
 *
 * @typedef {object} About
 * @property {string} project Its folder's name.
 * @property {Snapshot} [snapshot] Only in a report file.
 * @property {string} [id] Differs for another project, or another version of skelly.
 * @property {string} [server] The same for all projects of one folder.
 * @property {string | null} [folder] The folder of projects that this is one of.
 * @property {boolean} [lists_projects] Whether this is the page of that folder.
 * @property {boolean} [is_editable]
 */

const embedded = globalThis.document?.getElementById("about")?.textContent;

/** @type {About} */
export const about = embedded ? JSON.parse(embedded) : { project: "" };
