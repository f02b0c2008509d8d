// The answers of answers/curves.py, from a report file.
import {
  meanInOrder,
  meanLine,
  polyline,
  quartiles,
  turnAlike,
  turns,
} from "#charts/arithmetic.js";
import { middle, packed } from "#charts/reply.js";
import { curveOf, holding, placed } from "#charts/stored.js";

/** @typedef {import("#charts/reply.js").Stretch} Stretch */
/** @typedef {import("#charts/stored.js").Stored} Stored */
/** @typedef {import("#charts/stored.js").StoredTrial} StoredTrial */
/** @typedef {import("#charts/stored.js").StoredCurve} StoredCurve */
/** @typedef {import("#charts/stored.js").Placed & {trial: StoredTrial, curve: StoredCurve}} Member */
/** @typedef {{x?: string, smooth?: number}} Settings */

/**
 * Those of some trials that have a metric, by start time, and why others may be missing.
 * @param {Stored} file @param {string[]} ids @param {string} metric @param {Settings} settings
 * @param {boolean} [isAlone] Whether it is a line by itself, and so may be wholly inherited.
 */
function membersOf(file, ids, metric, { x, smooth }, isAlone) {
  const wanted = new Set(ids);
  const trials = file.trials.filter((trial) => wanted.has(trial.id));
  /** @type {("room" | "axis")[]} */
  const refusals = Array(wanted.size - trials.length).fill("room");
  /** @type {Member[]} */
  const members = [];
  for (const trial of trials.sort((a, b) => (a.startedAt + a.id < b.startedAt + b.id ? -1 : 1))) {
    const curve = curveOf(trial, metric);
    if (curve?.isInherited && !isAlone) continue;
    const found = curve && placed(file, trial, curve, x || "iteration", smooth ?? 0);
    if (typeof found === "string") refusals.push(found);
    else if (curve && found) members.push({ ...found, trial, curve });
    else if (!trial.isComplete) refusals.push("room");
  }
  return { members, refusals };
}

/** @param {{stretches: Stretch[]}} line */
const axisOf = ({ stretches }) => stretches.map(middle);

/** Choose as postprocess/seed_means.py does. @param {Member[]} members */
function chooseSeeds(members) {
  const sound = members.filter(({ curve }) => !curve.flaw);
  /** @type {Map<number, Member[]>} */
  const bySeed = new Map();
  for (const member of sound.length ? sound : members) {
    bySeed.set(member.trial.seed, [...(bySeed.get(member.trial.seed) ?? []), member]);
  }
  /** @param {Member[]} some */
  const tally = (some) => {
    /** @type {Record<string, number>} */
    const counts = {};
    for (const { curve } of some)
      if (curve.flaw) counts[curve.flaw] = (counts[curve.flaw] ?? 0) + 1;
    return counts;
  };
  const seeds = [...bySeed.values()];
  if (sound.length) return { seeds, leftOut: tally(members), unfinished: {} };
  const longest = seeds.map((same) => same.reduce((a, b) => (b.trial.rows > a.trial.rows ? b : a)));
  return { seeds: longest.map((member) => [member]), leftOut: {}, unfinished: tally(longest) };
}

/** Average each seed's repeats, and then the seeds. @param {Member[][]} seeds @param {number} smooth @returns {Stretch[]} */
function meanOfSeeds(seeds, smooth) {
  if (seeds.flat().length < 2)
    return seeds[0]?.[0].stretches.map((s) => ({ ...s, isInherited: false })) ?? [];
  const isInOrder = turnAlike(seeds.flat().map(axisOf));
  const average = isInOrder ? meanInOrder : meanLine;
  /** @param {Member} member @param {"mean" | "smoothed"} name */
  const line = (member, name) =>
    isInOrder
      ? { x: axisOf(member), y: member.stretches.map((stretch) => Number(stretch[name])) }
      : polyline(member.stretches, name);
  /** @param {"mean" | "smoothed"} name */
  const mean = (name) => average(seeds.map((same) => average(same.map((m) => line(m, name)))));
  const [raw, smoothed] = [mean("mean"), smooth ? mean("smoothed") : undefined];
  const hasSpread = seeds.length > 1;
  // Where every trial has the same stretch, so has their mean.
  const [model, ...others] = seeds
    .flat()
    .map((m) => new Map(m.stretches.map((s) => [middle(s), s])));
  return raw.x.map((x, i) => {
    const [y, own] = [raw.y[i], model.get(x)];
    const isShared =
      own && own.first < own.last && others.every((o) => o.get(x)?.first === own.first);
    const size = isShared ? own.count + own.gaps : 1;
    return {
      first: isShared ? own.first : x,
      last: isShared ? own.last : x,
      count: Number.isNaN(y) ? 0 : size,
      gaps: Number.isNaN(y) ? size : 0,
      mean: y,
      low: size > 1 ? Number.NaN : y,
      high: size > 1 ? Number.NaN : y,
      smoothed: smoothed?.y[i],
      spread: hasSpread ? raw.spread[i] : undefined,
      smoothedSpread: hasSpread ? smoothed?.spread[i] : undefined,
    };
  });
}

/** @param {Member[]} members @param {number} smooth */
function groupLine(members, smooth) {
  const { seeds, ...flaws } = chooseSeeds(members.filter(({ stretches }) => stretches.length));
  const [used, stretches] = [seeds.flat(), meanOfSeeds(seeds, smooth)];
  /** @param {Stretch[]} some */
  const endOf = (some) => some.reduce((most, { last }) => Math.max(most, last), -Infinity);
  const axes = used.map(axisOf).sort((a, b) => b.length - a.length);
  const isInOrder = turnAlike(axes);
  const [end, longest] = isInOrder
    ? [stretches[stretches.length - 1].last, axes[0][axes[0].length - 1]]
    : [endOf(stretches), Math.max(...used.map((m) => endOf(m.stretches)))];
  const scores = chooseSeeds(members).seeds.map((same) =>
    meanLine(same.map(({ curve }) => ({ x: [0], y: [Number(curve.only ?? Number.NaN)] }))),
  );
  const { y, spread } = meanLine(scores);
  const only = { value: y[0], spread: scores.length > 1 ? spread[0] : null, seeds: scores.length };
  const isThinned = used.length > 1 && used.some(({ isWhole }) => !isWhole);
  // A mean of stretches ends within the last of them.
  const endsEarly = isThinned ? used.some((m) => endOf(m.stretches) !== longest) : end !== longest;
  const isCut = isInOrder ? stretches.length < axes[0].length : endsEarly;
  const estimates = new Set(used.flatMap((member) => member.estimates));
  if (isThinned || (used.length > 1 && estimates.has("x"))) estimates.add("values");
  const doubts = new Set(used.flatMap((member) => member.doubts));
  if (!isInOrder && axes.some(turns)) doubts.add("passes");
  return {
    ...lineOf(stretches, [...doubts]),
    ...flaws,
    seeds: seeds.length,
    unplaced: members.reduce((total, { unplaced }) => total + unplaced, 0),
    marks: members.flatMap(({ marks }) => marks.filter(({ kind }) => kind !== "fork")),
    cutShort: isCut ? [stretches.length ? end : Number.NaN, longest] : null,
    only: members.every(({ curve }) => curve.only !== undefined) ? only : undefined,
    estimates: [...estimates],
  };
}

/** @param {Stretch[]} stretches @param {string[]} doubts */
function lineOf(stretches, doubts) {
  const rises = stretches.some((s, i) => i > 0 && s.first > stretches[i - 1].first);
  const falls = stretches.some((s, i) => i > 0 && s.first < stretches[i - 1].first);
  return {
    ...packed(falls && !rises ? [...stretches].reverse() : stretches),
    doubts: [...doubts, ...holding({ turns: rises && falls })],
  };
}

/** @param {Member} member */
function trialLine({ stretches, marks, unplaced, doubts, estimates, curve }) {
  const { only: value, isInherited } = curve;
  const only = value === undefined ? undefined : { value: value ?? Number.NaN, isInherited };
  return { ...lineOf(stretches, doubts), marks, unplaced, estimates, only };
}

/** @type {import("#core/source.js").Offline} */
export const offline = {
  /** @returns {import("#charts/reply.js").Curves} */
  curves(file, query) {
    const [x, smooth] = [query.x || "iteration", query.smooth ?? 0];
    const curves = [];
    const refused = [];
    for (const metric of query.metrics) {
      for (const { key, trials, isGroup } of query.lines) {
        const { members, refusals } = membersOf(file.curves, trials, metric, query, !isGroup);
        // A mean of only some seeds would pass for that of all.
        if (refusals.length) refused.push({ key, metric, why: refusals[0] });
        else if (members.length) {
          const line = isGroup ? groupLine(members, smooth) : trialLine(members[0]);
          curves.push({ metric, key, ...line });
        }
      }
    }
    return { x, smooth, curves, refused };
  },

  /** @returns {import("#charts/reply.js").Band} */
  band(file, query) {
    const { members, refusals } = membersOf(file.curves, query.trials, query.metric, query);
    const curves = members.map(({ stretches }) => stretches).filter((each) => each.length);
    const name = query.smooth ? "smoothed" : "mean";
    return {
      trials: curves.length,
      quartiles: curves.length ? quartiles(curves, name, query.points) : null,
      doubts: members.flatMap((m) => [...m.doubts, ...holding({ passes: turns(axisOf(m)) })]),
      isApproximate: members.some(({ estimates }) => estimates.length),
      refused: refusals.length,
    };
  },
};
