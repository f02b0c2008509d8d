// What a chart says of all that it averages, hides or leaves out.
import { drawn, within } from "#charts/layers.js";
import { axisLabel } from "#charts/settings.js";
import { count, format } from "#core/format.js";

/** @typedef {{kind: string, text: string}} Note */
/** @typedef {import("#charts/reply.js").Curve & {label: string}} Named */

const MOST_NAMED = 2;
/** A card grows to show this many bars, and more of them scroll. */
export const MOST_BARS = 16;

/** @param {{label: string}[]} some */
function whose(some) {
  const names = [...new Set(some.map(({ label }) => label))];
  return names.length > MOST_NAMED ? count(names.length, "line") : names.join(" and ");
}

/** @param {[string, unknown, () => string][]} notes A kind, whether it holds, and its text. @returns {Note[]} */
const holding = (notes) =>
  notes.filter(([, holds]) => holds).map(([kind, , text]) => ({ kind, text: text() }));

/** @param {import("#charts/layers.js").Scene} scene @param {{isEmpty: boolean, isCut: boolean, blown: {label: string}[]}} fit @param {boolean} isZoomed */
export function sceneNotes({ layers, xRange, isLog }, { isEmpty, isCut, blown }, isZoomed) {
  /** @param {(stretch: import("#charts/reply.js").Stretch) => boolean} test */
  const having = (test) => layers.filter(({ stretches }) => within(stretches, xRange).some(test));
  const gapped = having(({ gaps }) => gaps > 0);
  const tooLow = isLog ? having((stretch) => stretch.low <= 0 || drawn(stretch) <= 0) : [];
  const isOutside = isZoomed && isEmpty && !having(() => true).length;
  return holding([
    ["outside", isOutside && layers.length, () => "Nothing was logged in the zoomed range."],
    ["gaps", gapped.length, () => `NaN or ∞ in ${whose(gapped)}, marked at the foot.`],
    ["log", tooLow.length, () => `The log scale hides values of 0 or less in ${whose(tooLow)}.`],
    [
      "outliers",
      isCut,
      () => `Outliers lie off the chart${blown.length ? `, as does much of ${whose(blown)}` : ""}.`,
    ],
  ]);
}

/** How lines may mislead. @param {{label: string, doubts: string[]}[]} lines @param {string} axis */
function doubtNotes(lines, axis) {
  /** @type {Record<string, (who: string) => string>} */
  const texts = {
    folded: (who) =>
      `Iterations go back in ${who}, so values from different moments are averaged: draw by time, or give each row its step.`,
    early: (who) =>
      `Values of ${who} may be one ${axis} early, if ${axis} is logged after them: log it in their rows.`,
    turns: (who) => `${axis} goes back in ${who}, drawn in the order logged.`,
    passes: (who) => `${axis} goes back in ${who}, and its passes are averaged: draw by iteration.`,
  };
  return Object.entries(texts).flatMap(([kind, text]) => {
    const some = lines.filter(({ doubts }) => doubts.includes(kind));
    return some.length ? [{ kind, text: text(whose(some)) }] : [];
  });
}

/** "2 failed, 1 running", and for each metric if they differ.
 * @param {Named[]} curves @param {"leftOut" | "unfinished"} field */
function tally(curves, field) {
  const texts = [...new Set(curves.map(({ metric }) => metric))].map((metric) => {
    const totals = new Map();
    const own = curves.filter((curve) => curve.metric === metric);
    for (const [flaw, n] of own.flatMap((curve) => Object.entries(curve[field] ?? {}))) {
      totals.set(flaw, (totals.get(flaw) ?? 0) + n);
    }
    return { metric, text: [...totals].map(([flaw, n]) => `${n} ${flaw}`).join(", ") };
  });
  if (texts.every(({ text }) => text === texts[0].text)) return texts[0]?.text ?? "";
  return texts.flatMap(({ metric, text }) => (text ? [`${text} for ${metric}`] : [])).join("; ");
}

/**
 * @param {Named[]} curves @param {{label: string, why: string}[]} refused
 * @param {{label: string}[]} absent The lines that never logged it.
 * @param {string | null} x Null for bars, which have no x-axis.
 */
export function curveNotes(curves, refused, absent, x) {
  const along = x === null ? [] : curves;
  const axis = axisLabel(x ?? "");
  const [leftOut, unfinished] = [tally(curves, "leftOut"), tally(curves, "unfinished")];
  const unplaced = along.filter((curve) => curve.unplaced);
  const lost = unplaced.reduce((total, curve) => total + curve.unplaced, 0);
  const apart = along.filter(({ cutShort }) => cutShort && Number.isNaN(cutShort[0]));
  const cut = along.filter((curve) => curve.cutShort && !apart.includes(curve));
  const [end, longest] = cut.length === 1 ? (cut[0].cutShort ?? []).map((at) => format(at)) : [];
  const rough = along.filter((curve) => curve.estimates?.length);
  const hasSpread = rough.some(({ stretches }) => stretches.spread);
  const [noRoom, noAxis] = ["room", "axis"].map((why) =>
    refused.filter((each) => each.why === why),
  );
  const notes = holding([
    ["absent", absent.length, () => `Not logged by ${whose(absent)}.`],
    [
      "unplaced",
      lost,
      () => `Not drawn: ${count(lost, "value")} of ${whose(unplaced)} with no ${axis}.`,
    ],
    ["left-out", leftOut, () => `Means leave out trials: ${leftOut}.`],
    ["unfinished", unfinished, () => `For lack of better ones, means use trials: ${unfinished}.`],
    [
      "apart",
      apart.length,
      () => `No mean for ${whose(apart)}, whose seeds share no range of ${axis}.`,
    ],
    [
      "cut-short",
      cut.length,
      () =>
        `The mean of ${whose(cut)} ends with its shortest seed${end ? `, at ${end} of ${longest}` : ""}.`,
    ],
    ["no-room", noRoom.length, () => `This file has no room for ${whose(noRoom)}.`],
    [
      "no-axis",
      noAxis.length,
      () => `This file holds too little of ${whose(noAxis)} to draw by ${axis}.`,
    ],
    [
      "approximate",
      rough.length,
      () =>
        `Approximate (≈), from this file's thinned curves${hasSpread ? ", which understate the deviation" : ""}.`,
    ],
  ]);
  if (refused.length || rough.length)
    notes.push({ kind: "command", text: "Run skelly ui for all of it." });
  return [...doubtNotes(along, axis), ...notes];
}

/** @param {import("#charts/reply.js").Band} band @param {number} asked
 * @param {number} all How many others there are. @param {string} x @returns {Note[]} */
export function bandNotes({ trials, refused, quartiles, doubts }, asked, all, x) {
  const fewest = Math.min(trials, ...(quartiles?.trials ?? []).map((n) => n || trials));
  const varies =
    fewest < trials ? ` In places only ${fewest}, so it may jump where one starts or ends.` : "";
  const sample = asked < all ? `, from an even sample of ${all.toLocaleString("en")}` : "";
  const missing = refused ? `; this file lacks ${refused} more` : "";
  const text = `Grey: ${count(trials, "other trial")}${sample}${missing}.${varies}`;
  const inGrey = doubtNotes([{ label: "the grey band", doubts }], axisLabel(x));
  return [
    { kind: sample ? "sampled-band" : "band", text },
    ...inGrey.map((note) => ({ ...note, kind: `band-${note.kind}` })),
  ];
}

/** @param {number} bars @param {number} others How many trials are not chosen. */
export const barNotes = (bars, others) =>
  holding([
    ["scroll", bars > MOST_BARS, () => `${count(bars, "bar")}: scroll for the rest.`],
    [
      "unchosen",
      others,
      () => `No bars for ${count(others, "other trial")}: choose them to add them.`,
    ],
  ]);
