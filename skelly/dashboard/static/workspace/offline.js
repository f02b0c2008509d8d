// The answers of overview.py and groups.py, from a report file.
import { sorted } from "#core/format.js";
import { matchingIds } from "#filter/match.js";
import { departures } from "#judging/offline.js";

/** @typedef {{name: string, mode: string | null} & Record<string, any>} Statistics */

/** @param {any} held @param {string | null} name @returns {Statistics | undefined} */
const statisticsOf = (held, name) =>
  held.statistics.find((/** @type {Statistics} */ each) => each.name === name);

/** @param {number[]} values */
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

/** @template T @param {T[]} items @param {(item: T) => unknown} key @returns {T[][]} */
function gathered(items, key) {
  const found = new Map();
  for (const item of items) {
    const name = key(item);
    if (!found.has(name)) found.set(name, []);
    found.get(name).push(item);
  }
  return [...found.values()];
}

/** The ranking by a metric or a direction that the file was not written for.
 * @param {any} held @param {string} metric @param {string | undefined} asked */
function rankedBy(held, metric, asked) {
  const { study, ids } = held;
  const found = statisticsOf(held, metric);
  const mode = found ? (asked ?? (metric === study.metric ? study.mode : found.mode)) : null;
  let problem = null;
  if (!study.metrics.includes(metric)) {
    problem = { kind: "unknown_name", message: `No trial here has a metric named '${metric}'.` };
  } else if (!found) {
    const remedy = `skelly report --html FILE --metric '${metric}' ranks by it.`;
    problem = { kind: "left_out", message: `This file had no room for '${metric}'. ${remedy}` };
  } else if (!mode) {
    problem = { kind: "no_direction", message: `Cannot tell which end of '${metric}' is best.` };
  }
  const standings = ids.map((/** @type {string} */ id, /** @type {number} */ i) => {
    const best = found && mode ? found[mode][i] : null;
    return [id, [best, found?.last[i] ?? null, best]];
  });
  const readings = ids.map((/** @type {string} */ id, /** @type {number} */ i) => {
    const last = found?.last[i];
    return study.trials[id].status === "completed" && Number.isFinite(last) ? [last, last] : null;
  });
  const ranking = {
    ...{ metric: found ? metric : null, mode, merit_mode: mode, guide: null, problem },
    criterion: found ? `last ${metric}` : null,
    leading: [...new Set([...(found ? [metric] : []), ...study.leading])],
    standings: Object.fromEntries(standings),
  };
  return { ranking, readings };
}

/** @param {any} held @param {number[]} passing Trials, by their place in `ids`.
 * @param {string[]} asked @param {([number, number] | null)[]} readings @param {string | null} mode */
function groupsBy({ study, ids, grouping }, passing, asked, readings, mode) {
  if (grouping.error) throw new Error(grouping.error);
  /** @type {Map<string, number[]>} */
  const keys = new Map([["config", grouping.config], ...grouping.keys]);
  /** @type {Map<string, (string | null)[]>} */
  const wandb = new Map(grouping.wandb);
  const unknown = asked.find((name) => !keys.has(name) && !study.all_params.includes(name));
  if (unknown) throw new Error(`No trial has a parameter named '${unknown}' to group by.`);
  /** @type {string[]} */
  const columns = asked.flatMap((name) => (name === "config" ? grouping.columns : [name]));
  /** @type {string[]} */
  const others = grouping.defining.filter((/** @type {string} */ name) => !columns.includes(name));
  /** @param {string[]} names @param {number} i */
  const keyOf = (names, i) => names.map((name) => keys.get(name)?.[i]).join();
  /** @param {string} name @param {number} i */
  const cell = (name, i) => {
    const trial = study.trials[ids[i]];
    const own = { ...trial, tags: [...trial.tags].sort(), fork: grouping.forks[i] };
    const field = Object.keys(study.labels).find((key) => study.labels[key] === name);
    if (field) return [[name, own[field]]];
    const label = wandb.get(name)?.[i];
    if (label) return [[name, label]];
    return Object.hasOwn(trial.params, name) ? [[name, trial.params[name]]] : [];
  };
  const groups = gathered(passing, (i) => keyOf(asked, i)).map((members) => {
    const counted = members.filter((i) => readings[i]);
    const runs = gathered(counted, (i) => `${keyOf(others, i)}/${grouping.seed[i]}`);
    const [scores, merits] = [0, 1].map((field) =>
      runs.map((same) => mean(same.map((i) => Number(readings[i]?.[field])))),
    );
    const [n, centre] = [scores.length, mean(scores)];
    return {
      ids: members.map((i) => ids[i]),
      values: columns.flatMap((name) => cell(name, members[0])),
      pooled: others.filter((name) => new Set(members.map((i) => keyOf([name], i))).size > 1),
      mean: n ? centre : null,
      std: n > 1 ? Math.sqrt((mean(scores.map((x) => (x - centre) ** 2)) * n) / (n - 1)) : null,
      n,
      merit: mode || !n ? mean(merits) : 0,
      task: asked.join() === "config" ? grouping.task[members[0]] : 0,
    };
  });
  const byMerit = sorted(groups, (group) => group.merit, mode === "max");
  const ranked = sorted(byMerit, (group) => group.task);
  return Object.fromEntries(ranked.map((group, place) => [group.ids[0], { ...group, place }]));
}

/** The choices that would change the list, and that a file cannot follow.
 * @param {any} file @param {any} query @param {any} reply @param {boolean} isOwn */
function unheeded(file, query, reply, isOwn) {
  const { asked, changed } = departures(file.judging, query);
  const isOtherAt = isOwn ? changed.includes("at") : (asked.at ?? "last") !== "last";
  const isGuided = reply.guide || (asked.at !== reply.metric && reply.metrics.includes(asked.at));
  /** @type {string[]} */
  const columns = query.group ?? [];
  /** @param {string} key */
  const regroups = (key) => (key === "ignore" ? columns.length > 0 : columns.includes("config"));
  return [
    ...(isOtherAt && (isGuided || columns.length) ? ["at"] : []),
    ...changed.filter((key) => key !== "at" && regroups(key)),
  ];
}

/** @type {import("#core/source.js").Offline} */
export const offline = {
  overview(file, query) {
    const held = file.overview;
    const { study, ids } = held;
    const metric = query.metric ?? study.metric;
    const isOwn = !metric || (metric === study.metric && (query.mode ?? study.mode) === study.mode);
    const { ranking, readings } = isOwn
      ? { ranking: {}, readings: held.grouping.readings ?? [] }
      : rankedBy(held, metric, query.mode);
    const reply = { ...study, ...ranking, filter_error: null, group_error: null };
    reply.unheeded = unheeded(file, query, reply, isOwn);
    let passing = [...ids.keys()];
    try {
      const matching = matchingIds(file, query);
      if (matching) passing = passing.filter((i) => matching.has(ids[i]));
    } catch (error) {
      reply.filter_error = /** @type {Error} */ (error).message;
    }
    reply.standings = Object.fromEntries(passing.map((i) => [ids[i], reply.standings[ids[i]]]));
    try {
      const isGrouped = query.group?.length;
      reply.groups = isGrouped
        ? groupsBy(held, passing, query.group, readings, reply.merit_mode)
        : null;
    } catch (error) {
      reply.groups = null;
      reply.group_error = /** @type {Error} */ (error).message;
    }
    return reply;
  },

  /** @param {any} file @param {{statistics: string[]}} query */
  cells({ overview: held }, { statistics }) {
    const columns = statistics.map((key) => {
      const colon = key.indexOf(":");
      return statisticsOf(held, key.slice(colon + 1))?.[key.slice(0, colon)];
    });
    /** @type {string[]} */
    const ids = held.ids;
    return {
      rows: Object.fromEntries(ids.map((id, i) => [id, columns.map((each) => each?.[i] ?? null)])),
      statistics,
      left_out: statistics.filter((_, i) => !columns[i]),
    };
  },

  /** @param {any} file @param {{trials: string[]}} query */
  logged({ overview: held }, { trials }) {
    const family = new Set(trials);
    for (const id of family) family.add(held.study.trials[id]?.parent?.trial_id ?? id);
    const places = [...family].map((id) => held.ids.indexOf(id)).filter((i) => i >= 0);
    /** @type {Statistics[]} */
    const statistics = held.statistics;
    const absent = statistics.filter(({ last }) => places.every((i) => last[i] === null));
    const names = new Set(absent.map(({ name }) => name));
    return { metrics: held.study.metrics.filter((/** @type {string} */ name) => !names.has(name)) };
  },
};
