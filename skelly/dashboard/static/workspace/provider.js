// Turns the `overview` answer and the address into the study that every page draws.
import { Fragment, h } from "preact";
import { useMemo, useRef, useState } from "preact/hooks";
import { readList, useAddress } from "#core/address.js";
import { describing, naturally, sorted } from "#core/format.js";
import { own } from "#core/json.js";
import { useAnswer } from "#core/source.js";
import { StudyContext } from "#core/study.js";
import { ColorSlots, colorOf, useTheme } from "#core/theme.js";
import { useScope } from "#judging/scope.js";
import { Notice } from "#shell/notice.js";
import { askingForChanges } from "#workspace/changes.js";
import { chooseLines, groupLabel, MOST_LINES, selectedIn } from "#workspace/lines.js";
import { useRestoring } from "#workspace/remembering.js";

/** @import {Group, Line, Study, Trial} from "#core/study.js" */

/** While a filter cannot be read, go on following the last one that could.
 * @returns {typeof import("#core/source.js").ask} */
function askingWithFallback() {
  const ask = askingForChanges();
  /** @type {unknown} */
  let good;
  return async (name, query, signal) => {
    const reply = await ask(name, query, signal);
    if (!reply.filter_error) good = query.filter;
    if (!reply.filter_error || !good) return { ...reply, filter: good ?? null };
    const earlier = await ask(name, { ...query, filter: good }, signal);
    const filter = earlier.filter_error ? null : good;
    return { ...earlier, filter, filter_error: reply.filter_error };
  };
}

/** @param {import("#core/address.js").Address} address */
function groupColumns({ group, seeds }) {
  if (group) return group.startsWith("[") ? readList(group) : [group];
  return seeds === "mean" ? ["config"] : [];
}

/** @param {any} reply @param {Trial[]} ranked @param {Study["describe"]} describe @returns {Group[]} */
function groupsOf(reply, ranked, describe) {
  /** @type {any[]} */
  const found = sorted(Object.values(reply.groups), (group) => group.place);
  const columns = [...new Set(found.flatMap((group) => [...new Map(group.values).keys()]))];
  /** @type {Map<string, Group>} */
  const homes = new Map();
  const groups = found.map(({ ids, values, pooled, mean, std, n }) => {
    const label = groupLabel(values, columns, { ...reply, describe });
    const group = { key: `group:${ids[0]}`, label, trials: [], pooled, mean, std, n };
    for (const id of ids) homes.set(id, group);
    return group;
  });
  for (const trial of ranked) homes.get(trial.trial_id)?.trials.push(trial);
  return groups;
}

/** @param {any} reply @param {Study["byId"]} byId By start, which settles ties. */
function rank(reply, byId) {
  /** @param {number} field @returns {(trial: Trial) => number | null} */
  const standing = (field) => (trial) => own(reply.standings, trial.trial_id)?.[field] ?? null;
  const passing = [...byId.values()].filter((trial) => own(reply.standings, trial.trial_id));
  const trials = reply.merit_mode
    ? sorted(passing, standing(2), reply.merit_mode === "max")
    : passing.reverse();
  const describe = describing([...byId.values()].map((trial) => trial.params));
  const groups = reply.groups && groupsOf(reply, trials, describe);
  return { trials, groups, describe, score: standing(0), last: standing(1) };
}

/** Lines that are as before stay the same objects, so that no chart is drawn again for nothing.
 * @param {Line[]} before @param {Line[]} now */
function settled(before, now) {
  /** @param {Line} line @param {number} i */
  const isSame = (line, i) =>
    line.key === before[i].key &&
    line.label === before[i].label &&
    line.color === before[i].color &&
    line.trials.length === before[i].trials.length &&
    line.trials.every((trial, at) => trial === before[i].trials[at]);
  return before.length === now.length && now.every(isSame) ? before : now;
}

/** @param {{reply: any, groupBy: string[], error: string | null, isStale: boolean,
 *   children?: import("preact").ComponentChildren}} props */
function Provide({ reply, groupBy, error, isStale, children }) {
  const { page, trial, a, b, selected: selection } = useAddress();
  const theme = useTheme();
  const [slots] = useState(() => new ColorSlots());
  const drawn = useRef(/** @type {Line[]} */ ([]));
  useRestoring(reply.key);
  const metrics = useMemo(() => [...reply.metrics].sort(naturally), [reply.metrics]);
  const byId = useMemo(() => {
    /** @type {Trial[]} */
    const all = Object.values(reply.trials);
    /** @param {Trial} each */
    const start = (each) => each.started_at + each.trial_id;
    all.sort((one, other) => (start(one) < start(other) ? -1 : 1));
    return new Map(all.map((each) => [each.trial_id, each]));
  }, [reply.trials]);
  const ranking = useMemo(() => rank(reply, byId), [reply, byId]);
  const study = useMemo(() => {
    const selected = selectedIn(selection, byId, ranking.trials);
    const wanted = chooseLines({ page, trial, a, b }, { ...ranking, byId, selected });
    const shown = wanted.slice(0, MOST_LINES);
    const numbers = slots.assign(shown.map((line) => line.key));
    const colored = shown.map((line, i) => ({ ...line, color: colorOf(numbers[i], theme) }));
    drawn.current = settled(drawn.current, colored);
    const { project, key, params, seeds, labels, versions, leading } = reply;
    const { metric, mode, guide, criterion, problem, filter } = reply;
    return {
      ...{ project, key, params, seeds, labels, versions, leading, metrics, byId, selected },
      wandbLabels: reply.wandb_labels,
      ...{ metric, mode, guide, criterion, problem, filter, groupBy, error, isStale },
      ...ranking,
      meritMode: reply.merit_mode,
      unheeded: reply.unheeded ?? [],
      allParams: reply.all_params,
      lines: drawn.current,
      undrawn: wanted.length - shown.length,
      filterError: reply.filter_error,
      groupError: reply.group_error,
    };
  }, [
    reply,
    ranking,
    byId,
    metrics,
    selection,
    page,
    trial,
    a,
    b,
    theme,
    slots,
    groupBy,
    error,
    isStale,
  ]);
  return h(StudyContext.Provider, { value: study }, children);
}

/** @param {{fallback?: import("preact").ComponentChildren,
 *   children?: import("preact").ComponentChildren}} props `fallback` shows until the first reply. */
export function StudyProvider({ fallback, children }) {
  const { group, seeds } = useAddress();
  const groupBy = useMemo(() => groupColumns({ group, seeds }), [group, seeds]);
  const [fetcher] = useState(askingWithFallback);
  const query = { ...useScope(), group: groupBy };
  const { value, error, isStale } = useAnswer("overview", query, undefined, fetcher);
  const latest = useRef(value);
  latest.current = value ?? latest.current;
  if (latest.current) {
    const state = { reply: latest.current, groupBy, error, isStale: isStale || error !== null };
    return h(Provide, state, children);
  }
  if (error) return h(Notice, { tone: "error", kind: "unreadable" }, error);
  return h(Fragment, null, fallback ?? h("p", { class: "empty" }, "Loading…"));
}
