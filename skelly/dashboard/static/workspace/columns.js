// The columns that trials can be listed and sorted by.
import { useMemo, useState } from "preact/hooks";
import { duration, label, moment, setting, shortId } from "#core/format.js";
import { own } from "#core/json.js";
import { useAnswer } from "#core/source.js";
import { STATISTICS } from "#filter/match.js";
import { askingForChanges } from "#workspace/changes.js";

/** @import {Study, Trial} from "#core/study.js" */
/** @typedef {(trial: Trial, statistic: string) => number | null} Cells */
/**
 * @typedef {object} Column
 * @property {string} key As `param:lr`, `last:val_acc` or `trial:status`.
 * @property {string} title
 * @property {string} [detail]
 * @property {string} [groupDetail] What the rows of groups hold in its place.
 * @property {(trial: Trial, cells: Cells) => unknown} value
 * @property {(trial: Trial) => string} [text] If it is not the value's.
 * @property {boolean} [isStatistic] Whether its values must be asked for.
 * @property {boolean} [isMeasured]
 * @property {boolean} [descends] Whether it is first sorted from the top.
 */

export const NAME = "trial:name";
export const SCORE = "trial:score";
export const STATUS = "trial:status";
const OTHER_METRICS = 6;

/** @param {Trial} trial @param {Study} study */
export function origin({ parent }, { byId }) {
  if (!parent) return null;
  const known = byId.get(parent.trial_id);
  return `${known ? label(known) : shortId(parent.trial_id)} at ${parent.iteration}`;
}

/** Its best value, or NaN for a trial that logged nothing else. With no direction, its last.
 * @param {Trial} trial @param {Study} study */
export function scoreOf(trial, { score, last, mode, guide }) {
  if (!mode && !guide) return last(trial);
  return score(trial) ?? (Number.isNaN(last(trial)) ? Number.NaN : null);
}

/** @param {Study} study */
export function scoreDetail({ guide, mode }) {
  if (guide) return `at the best ${guide}`;
  return mode ? { min: "lowest", max: "highest" }[mode] : "last";
}

/** @param {Study} study */
function groupDetail({ groups, criterion, metric }) {
  if (!groups || !criterion) return undefined;
  return `groups: mean${` ${criterion} `.replace(` ${metric} `, " ").trimEnd()}`;
}

/** @param {Study} study @returns {Column[]} */
function builtIn(study) {
  /** @param {Trial} trial */
  const code = ({ code: id }) => own(study.versions, id ?? "") ?? id;
  /** @type {Column[]} */
  const columns = [
    { key: NAME, title: "Trial", value: label },
    { key: STATUS, title: "Status", value: (t) => (t.diverged ? "diverged" : t.status) },
    { key: "trial:tags", title: "Tags", value: (t) => t.tags.join(", ") || null },
    { key: "trial:parent", title: "Forked from", value: (t) => origin(t, study) },
    { key: "trial:code", title: "Code", value: code },
    { key: "trial:alerts", title: "Alerts", value: (t) => t.alert_count, descends: true },
    { key: "trial:rows", title: "Rows", value: (t) => t.rows, descends: true },
    { key: "trial:trial_id", title: "Id", value: (t) => t.trial_id },
    {
      key: "trial:duration_s",
      title: "Duration",
      value: (t) => t.duration_s,
      text: (t) => duration(t.duration_s),
    },
    {
      key: "trial:started_at",
      title: "Started",
      value: (t) => Date.parse(t.started_at),
      text: (t) => moment(t.started_at),
      descends: true,
    },
  ];
  if (study.metric === null) return columns;
  const score = { key: SCORE, title: study.metric, detail: scoreDetail(study), isMeasured: true };
  return [
    ...columns,
    {
      ...score,
      groupDetail: groupDetail(study),
      value: (t) => scoreOf(t, study),
      descends: study.mode !== "min",
    },
  ];
}

/** @param {string} key @param {Study} study @returns {Column | undefined} */
export function columnOf(key, study) {
  const colon = key.indexOf(":");
  const [kind, name] = [key.slice(0, Math.max(colon, 0)), key.slice(colon + 1)];
  if (kind === "trial") return builtIn(study).find((column) => column.key === key);
  if (kind === "param" && study.allParams.includes(name)) {
    /** @param {Trial} trial */
    const value = (trial) => own(trial.params, name);
    return { key, title: name, value, text: (t) => setting(value(t)) };
  }
  if (!STATISTICS.includes(kind) || !study.metrics.includes(name)) return undefined;
  return {
    ...{ key, title: name, detail: kind, isStatistic: true, isMeasured: true },
    value: (trial, cells) => cells(trial, key),
    descends: kind === "max" || (kind !== "min" && name === study.metric && study.mode === "max"),
  };
}

/** The column that `sort` names. A bare name is the first column of that name, and each
 * underscore after it means the next. @param {string} text @param {Study} study */
export function sortColumn(text, study) {
  /** @param {string} name */
  const named = (name) => {
    const isScore = name === study.metric;
    const early = [name === "name" && NAME, isScore && SCORE, name === "status" && STATUS];
    const keys = [...early, `param:${name}`, !isScore && `last:${name}`, `trial:${name}`];
    return [...new Set(keys)].flatMap((key) => (key && columnOf(key, study)) || []);
  };
  const stem = text.replace(/_+$/, "");
  return columnOf(text, study) ?? named(text)[0] ?? named(stem)[text.length - stem.length];
}

/** Other metrics show their last values: a peak, of a test score above all, would flatter a trial.
 * @param {Study} study @returns {string[]} */
export function usualColumns({ byId, params, leading, metrics, metric, versions }) {
  const trials = [...byId.values()];
  const few = metrics.length <= 2 * OTHER_METRICS ? metrics : [];
  const others = [...new Set([...leading, ...few])].filter((name) => name !== metric);
  return [
    STATUS,
    ...(trials.some((trial) => trial.tags.length) ? ["trial:tags"] : []),
    ...(trials.some((trial) => trial.parent) ? ["trial:parent"] : []),
    ...params.map((name) => `param:${name}`),
    ...(Object.keys(versions).length ? ["trial:code"] : []),
    ...others.slice(0, OTHER_METRICS).map((name) => `last:${name}`),
    "trial:duration_s",
    "trial:started_at",
  ];
}

/** @param {Study} study @returns {import("#workspace/menu.js").Option[]} */
export function columnOptions(study) {
  const fixed = builtIn(study);
  fixed.sort((one, other) => Number(other.key === SCORE) - Number(one.key === SCORE));
  return [
    ...fixed.map(({ key, title, detail }) => ({ value: key, text: title, detail })),
    ...[...new Set([...study.params, ...study.allParams])].map((name) => ({
      value: `param:${name}`,
      text: name,
      detail: "parameter",
    })),
    ...[...new Set([...study.leading, ...study.metrics])].flatMap((name) =>
      STATISTICS.map((detail) => ({ value: `${detail}:${name}`, text: name, detail })),
    ),
  ];
}

/** Fetch the values of those columns that are statistics. @param {Column[]} columns */
export function useCells(columns) {
  const statistics = [...new Set(columns.filter((c) => c.isStatistic).map(({ key }) => key))];
  const [fetcher] = useState(askingForChanges);
  const query = statistics.length ? { statistics: statistics.sort() } : null;
  const { value, error } = useAnswer("cells", query, undefined, fetcher);
  return useMemo(() => {
    /** @type {string[]} */
    const held = value?.statistics ?? [];
    /** @type {Cells} */
    const cells = (trial, key) => own(value?.rows, trial.trial_id)?.[held.indexOf(key)] ?? null;
    return { cells, held, error, leftOut: /** @type {string[]} */ (value?.left_out ?? []) };
  }, [value, error]);
}
