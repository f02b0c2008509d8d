// The panels' answers from a report file. See answers/media/report_file.py.
import { own } from "#core/json.js";
import { matchingIds } from "#filter/match.js";
import { STEPS_PER_STRIP } from "#media/enlarged.js";
import { pageOf } from "#media/pager.js";
import { itemIn, ordered, textOf } from "#media/rows.js";
import { placeOf, unpack } from "#media/steps.js";
import { ROWS_PER_PAGE } from "#media/table.js";

/**
 * @typedef {import("#core/source.js").ReportFile} ReportFile
 * @typedef {import("#media/items.js").Cell} Cell
 * @typedef {{name: string, kind: string, trials: string[]}} Asked
 * @typedef {{id: string, steps: number[], constant: string | null, cells: Cell[], heat?: any}} Track
 */

/** @param {Iterable<number>} steps */
const ascending = (steps) => [...new Set(steps)].sort((a, b) => a - b);

/** @param {ReportFile} file @param {string} id @returns {number[]} Places in `names`. */
const namesOf = ({ media }, id) => media.name_sets[own(media.name_set_of, id) ?? -1] ?? [];

/** Those of some trials that have a name. @param {ReportFile} file @param {Asked} query @param {string[]} ids */
function logging(file, query, ids) {
  const place = file.media.names.findIndex(
    (/** @type {Asked} */ { name, kind }) => name === query.name && kind === query.kind,
  );
  return ids.filter((id) => namesOf(file, id).includes(place));
}

/** @param {ReportFile} file @param {Asked} query @returns {Track[]} */
function tracks(file, { name, kind, trials }) {
  const byTrial = own(own(file.media.tracks, kind), name);
  return trials.flatMap((id) => {
    const track = own(byTrial, id);
    return track ? [{ ...track, id, steps: unpack(track.runs) }] : [];
  });
}

/** The file's content replaces any `address` that a journal gave. @param {ReportFile} file @param {any} item */
const embedded = (file, item) => ({ ...item, address: own(file.media.files, item.file) ?? null });

/** @param {ReportFile} file @param {any} value @returns {any} */
function embeddedWithin(file, value) {
  if (typeof value !== "object" || value === null) return value;
  if (itemIn(value)) return { $media: embedded(file, value.$media) };
  if (Array.isArray(value)) return value.map((part) => embeddedWithin(file, part));
  return Object.fromEntries(Object.entries(value).map(([k, v]) => [k, embeddedWithin(file, v)]));
}

/** The step is found among all that were logged, so one that was left out is never passed over.
 * @param {ReportFile} file @param {Track} track @param {number} wanted @returns {Cell} */
function cellAt(file, { id, steps, cells, constant }, wanted) {
  const step = steps[placeOf(steps, wanted)] ?? null;
  const kept = cells.find((cell) => cell.step === step);
  const items = kept?.items?.map((item) => embedded(file, item)) ?? null;
  return {
    trial_id: id,
    step,
    owner: kept?.owner ?? id,
    items: constant === null ? items : [{ kind: "text", text: constant }],
  };
}

/** @param {Track} track */
const keptSteps = (track) =>
  track.constant === null ? ascending(track.cells.map((cell) => cell.step ?? 0)) : track.steps;

/** @param {ReportFile} file @param {any} query */
function table(file, query) {
  const cells = tracks(file, { ...query, kind: "table" }).flatMap((track) =>
    query.step === null
      ? track.steps.map((step) => cellAt(file, track, step)).filter((c) => c.owner === track.id)
      : [cellAt(file, track, query.step)],
  );
  const sources = cells.flatMap(({ items, ...place }) =>
    (items ?? []).map((/** @type {any} */ item) => ({
      place,
      item,
      rows: /** @type {any[][]} */ (own(file.media.tables, item.file) ?? []),
    })),
  );
  /** @type {string[]} */
  const columns = [...new Set(sources.flatMap(({ item }) => item.columns))];
  const every = sources.flatMap(({ place, item, rows }) => {
    const places = columns.map((name) => item.columns.indexOf(name));
    return rows.map((row) => ({ ...place, cells: places.map((i) => row[i] ?? null) }));
  });
  const search = query.search.toLowerCase();
  let found = search ? every.filter((r) => textOf(r.cells).toLowerCase().includes(search)) : every;
  const column = columns.indexOf(query.sort[0]);
  if (query.sort.length) found = ordered(found, (row) => row.cells[column], query.descending);
  else if (query.sort_by_step) found = ordered(found, (row) => row.step, query.descending);
  return {
    step: query.step,
    columns,
    rows: embeddedWithin(file, pageOf(found, query.page, ROWS_PER_PAGE)),
    matching: found.length,
    total: every.length,
    rows_left_out: sources.reduce((sum, { item, rows }) => sum + item.rows - rows.length, 0),
    steps_left_out: cells.filter((cell) => cell.step !== null && !cell.items).length,
  };
}

/** @type {import("#core/source.js").Offline} */
export const offline = {
  media_names(file, query) {
    const passing = query.has_passing ? (matchingIds(file, query) ?? file.overview.ids) : [];
    const places = new Set([...query.trials, ...passing].flatMap((id) => namesOf(file, id)));
    return { names: [...places].map((place) => file.media.names[place]) };
  },

  media_trials: (file, query) => ({ trials: logging(file, query, file.overview.ids) }),

  media_steps(file, /** @type {Asked} */ query) {
    const packed = tracks(file, query);
    const having = packed.filter((track) => track.steps.length);
    const isConstant = having.length > 0 && having.every((track) => track.constant !== null);
    return {
      trials: having.map((track) => track.id),
      runs: isConstant ? [] : ascending(having.flatMap(keptSteps)).map((step) => [step, 0, 1]),
      constants: isConstant ? Object.fromEntries(having.map((t) => [t.id, t.constant])) : null,
      steps_logged: isConstant ? 0 : new Set(having.flatMap((track) => track.steps)).size,
      trials_left_out: logging(file, query, query.trials).length - packed.length,
    };
  },

  media_at: (file, query) => ({
    step: query.step,
    cells: tracks(file, query).map((track) => cellAt(file, track, query.step)),
  }),

  media_strip(file, query) {
    const [track] = tracks(file, query);
    const steps = keptSteps(track);
    const cells = pageOf(steps, query.page, STEPS_PER_STRIP).map((at) => cellAt(file, track, at));
    return { total: steps.length, logged: track.steps.length, cells };
  },

  media_heat(file, query) {
    const found = tracks(file, { ...query, kind: "histogram" });
    const lacking = found.filter((track) => track.steps.length > 1 && !track.heat);
    return { maps: found.flatMap((t) => t.heat ?? []), left_out: lacking.map((t) => t.id) };
  },

  media_table: table,
};
