// The card that says whether B is better than A: the answer of `skelly compare`.
import { Fragment, h } from "preact";
import { update, useAddress } from "#core/address.js";
import { count, format, label } from "#core/format.js";
import { useAnswer } from "#core/source.js";
import { useStudy } from "#core/study.js";
import { Copyable, command } from "#judging/command.js";
import { DirectionChoice, JudgingControls } from "#judging/controls.js";
import { Caveats, Interval } from "#judging/findings.js";
import { useScopeInForce } from "#judging/scope.js";
import { Notice } from "#shell/notice.js";

const TITLES = {
  better: "B is better",
  worse: "B is worse",
  same: "They are the same",
  undecided: "Undecided",
};

/** @param {{result: any, margin: number | undefined}} props */
function Difference({ result: { difference, ci_low, ci_high, n, seeds_needed }, margin }) {
  if (difference === null) return null;
  const marks = margin ? [0, -margin, margin] : [0];
  const ends = [difference, ci_low, ci_high, ...marks].filter(Number.isFinite);
  const reach = Math.max(...ends.map(Math.abs));
  const interval = ci_low === null ? "none yet" : `${format(ci_low)} to ${format(ci_high)}`;
  const text = `95% interval: ${interval}`;
  const fact = (/** @type {string} */ name, /** @type {string} */ value) =>
    h("div", null, h("dt", null, name), h("dd", null, value));
  return h(
    "div",
    { class: "difference" },
    h(
      "dl",
      null,
      fact("B − A", `${difference > 0 ? "+" : ""}${format(difference)}`),
      fact("95% interval", interval),
      fact("Pairs of seeds", `${n}`),
      seeds_needed && fact("May settle it", `about ${seeds_needed}`),
    ),
    h(Interval, {
      mean: difference,
      low: ci_low,
      high: ci_high,
      from: -reach,
      to: reach,
      text,
      marks,
    }),
  );
}

/** What the answer rests on, where that is not what `skelly compare A B` takes. @param {{reply: any, a: string, b: string}} props */
function Basis({ reply: { kept, members, ignoresFilter, result }, a, b }) {
  const { byId } = useStudy();
  const dropped = members[0] + members[1] - kept[0] - kept[1];
  const [first, second] = [result.a, result.b].map((id) => label(byId.get(id) ?? { trial_id: id }));
  return h(
    Fragment,
    null,
    dropped > 0 &&
      h(
        Notice,
        { tone: "warn", kind: "filtered" },
        `The filter keeps ${kept[0]} of A’s ${count(members[0], "trial")} and ${kept[1]} of B’s ${members[1]}, `,
        "and only those count here. Seeds that are chosen by their results mislead. The command counts all.",
      ),
    ignoresFilter &&
      h(
        Notice,
        { tone: "warn", kind: "unfiltered" },
        "This counts trials that the filter leaves out. A report file cannot judge again; skelly ui can.",
      ),
    (result.a !== a || result.b !== b) &&
      h(
        "p",
        { class: "muted", "data-kind": "stand_ins" },
        `This file has the answer for ${first} and ${second}, which are of the same configurations.`,
      ),
  );
}

/** @param {{reply: any, margin: number | undefined}} props */
function Answer({ reply: { result, titles, members }, margin }) {
  const { outcome, metric, at, mode, sentence, tasks, caveats } = result;
  /** @param {any} task @param {number} place */
  const ofTask = (task, place) =>
    h("li", { "data-outcome": task.outcome }, `${titles[place]}: B is ${task.sentence}.`);
  return h(
    Fragment,
    null,
    h(
      "div",
      { class: "headline" },
      h(
        "strong",
        { "data-outcome": outcome },
        TITLES[/** @type {keyof typeof TITLES} */ (outcome)],
      ),
      h(
        "span",
        { class: "muted" },
        `on ${metric} at ${at}, where ${mode === "min" ? "lower" : "higher"} is better. `,
        `A stands for ${count(members[0], "trial")} and B for ${members[1]}.`,
      ),
    ),
    h("p", { class: "claim" }, `${tasks.length ? "Overall, " : ""}B is ${sentence}.`),
    h(Caveats, { caveats }),
    h(Difference, { result, margin: tasks.length ? undefined : margin }),
    tasks.length > 0 && h("ul", { class: "task-outcomes" }, tasks.map(ofTask)),
  );
}

/** @param {{a: string, b: string}} props */
export function Outcome({ a, b }) {
  const study = useStudy();
  const typed = useAddress().margin;
  const margin = typed && Number.isFinite(Number(typed)) ? Number(typed) : undefined;
  const scope = useScopeInForce();
  const answer = useAnswer("comparison", { ...scope, a, b, margin });
  const { value: reply, error } = answer;
  const isStale = answer.isStale || study.isStale;
  const { problem, result } = reply ?? {};
  const { metric, mode, at, at_mode, per, ignore } = reply?.question ?? scope;
  const flags = { metric, mode, at, at_mode, per, ignore, margin };
  const text = reply && command("compare", reply.project, [a, b], flags);
  const needsMode = problem?.kind === "no_direction" && !study.mode && study.metric;
  const isOpen = result?.outcome === "undecided" || result?.caveats.some(isSelected);
  const marginField = h(
    "label",
    { class: "judging-field", title: "The largest difference that does not matter" },
    h("span", { class: "muted" }, "Margin"),
    h("input", {
      ...{ id: "judging-margin", type: "number", min: 0, step: "any", placeholder: "none" },
      ...{ key: margin, defaultValue: `${margin ?? ""}` },
      onChange: (/** @type {Event} */ { target }) =>
        update({ margin: /** @type {HTMLInputElement} */ (target).value }),
    }),
  );
  return h(
    "section",
    { id: "outcome", class: "card", "aria-label": "Did it help?", "aria-busy": isStale },
    h(
      "div",
      { class: `verdict-body ${isStale ? "stale" : ""}` },
      !reply && h("p", { class: "muted" }, error ? `No answer: ${error}` : "Comparing…"),
      needsMode && h(DirectionChoice, { name: "mode", metric: study.metric ?? "" }),
      problem && !needsMode && h("p", { "data-kind": problem.kind }, problem.text),
      result && h(Answer, { reply, margin }),
      result && !isStale && h(Basis, { reply, a, b }),
      problem?.kind === "left_out" && h(Copyable, { label: "This command has it", text }),
      result && h(Copyable, isOpen ? { label: "To add seeds", text: `${text} --run` } : { text }),
    ),
    h(JudgingControls, { defaults: reply?.defaults ?? {}, hasBy: false }, marginField),
  );
}

/** @param {import("#judging/findings.js").Caveat} caveat */
const isSelected = ({ kind }) => kind === "selected";
