// The card that says which trial won, where its weights are, and whether its lead is more than noise.
import { Fragment, h } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Link, update, useAddress } from "#core/address.js";
import { count, exact, label, measurement } from "#core/format.js";
import { isLive, useAnswer } from "#core/source.js";
import { useStudy } from "#core/study.js";
import { Copyable, command } from "#judging/command.js";
import { DirectionChoice, JudgingControls } from "#judging/controls.js";
import { Configurations, Sentence, Versions } from "#judging/findings.js";
import { useScopeInForce } from "#judging/scope.js";
import { Notice } from "#shell/notice.js";

// The server answers the first charts before it is asked to judge.
const HEAD_START_MS = 250;
const DIGITS = 6;

/** The verdict on what the page shows. */
export function useVerdict() {
  const [isDue, setDue] = useState(!isLive());
  useEffect(() => {
    const timer = setTimeout(() => setDue(true), HEAD_START_MS);
    return () => clearTimeout(timer);
  }, []);
  const scope = useScopeInForce();
  const { isStale } = useStudy();
  const answer = useAnswer("verdict", isDue ? { ...scope } : null);
  return { ...answer, isStale: answer.isStale || isStale };
}

/** The `skelly report` that gives the verdict on what the page shows. @param {{reply: any}} props */
function ReportCommand({ reply: { project, condition, question } }) {
  const { filter } = useScopeInForce();
  const both = [...new Set([condition, isLive() ? null : filter])].filter(Boolean);
  const where = both.length > 1 ? both.map((each) => `(${each})`).join(" and ") : both[0];
  const { metric, mode, at, at_mode, by, per, ignore, also } = question;
  const flags = { metric, mode, at, at_mode, by, per, ignore, also, where };
  return h(Copyable, { text: command("report", project, [], flags) });
}

/** Say so if a report file's verdict is not of the trials on the page. @param {{reply: any}} props */
export function Coverage({ reply }) {
  const { problem, passing, trials } = reply;
  const isAbsent = problem?.kind === "left_out";
  if (!isAbsent && (passing === undefined || passing === trials)) return null;
  const text = `This is of all ${count(trials, "trial")} in this file, and not of the ${passing} that the filter keeps.`;
  return h(
    Notice,
    { tone: "warn", kind: isAbsent ? "left_out" : "unfiltered" },
    `${isAbsent ? problem.text : text} This command has it:`,
    h(ReportCommand, { reply }),
  );
}

/** @param {{best: any}} props */
function Source({ best: { trial_id, iteration } }) {
  const trial = useStudy().byId.get(trial_id) ?? { trial_id };
  const link = h(Link, { to: { page: "trial", trial: trial_id } }, label(trial));
  return h("span", { class: "muted" }, link, ` at iteration ${iteration}`);
}

/** @param {{reply: any}} props */
function Checkpoint({ reply: { best, saved, by_hand } }) {
  const path = (/** @type {string} */ label, /** @type {string} */ text) =>
    h(Copyable, { class: "checkpoint", label, text });
  if (best.checkpoint) return path("Checkpoint", best.checkpoint);
  return h(
    "div",
    { class: "unsaved" },
    h(
      "p",
      { class: "muted" },
      `No checkpoint is known to hold the weights of iteration ${best.iteration}.`,
      saved && [" The best that has one is ", measurement(saved.value, DIGITS), ", in "],
      saved && [h(Source, { best: saved }), "."],
    ),
    saved && path("Its checkpoint", saved.checkpoint),
    by_hand.map((/** @type {string} */ file) => path("Saved by hand, score unknown", file)),
  );
}

/** @param {{reply: any}} props */
function Headline({ reply: { question, guide, best } }) {
  const end = question.mode === "min" ? "Lowest" : "Highest";
  const title = guide ? `${question.metric} at the best ${guide}` : `${end} ${question.metric}`;
  return h(
    "div",
    { class: "headline" },
    h("h2", null, title),
    best && h("strong", { title: exact(best.value) }, measurement(best.value, DIGITS)),
    best ? h(Source, { best }) : h("span", { class: "muted" }, "No trial has a number to rank."),
  );
}

/** @param {{reply: any}} props */
function Problem({ reply: { problem, question } }) {
  const { metric } = useStudy();
  if (problem.kind === "left_out") return null;
  if (!problem.needs) return h("p", { class: "muted", "data-kind": problem.kind }, problem.text);
  const subject = problem.needs === "mode" ? (question.metric ?? metric) : question.at;
  return h(DirectionChoice, { name: problem.needs, metric: subject });
}

/** @param {{reply: any}} props */
function Details({ reply }) {
  const { summary, criterion, versions } = reply;
  /** @param {any} task */
  const ofTask = (task) =>
    h(
      "div",
      { key: task.title, class: "task" },
      h("h3", null, task.title),
      h(Sentence, { summary: task }),
      h(Configurations, { summary: task, criterion }),
    );
  return h(
    Fragment,
    null,
    h(Configurations, { summary, criterion }),
    summary.tasks?.map(ofTask),
    h(Versions, { versions }),
    h(ReportCommand, { reply }),
  );
}

export function Verdict() {
  const { value: reply, error, isStale } = useVerdict();
  const { byId, metrics, problem } = useStudy();
  const { verdict, at, by, per, ignore } = useAddress();
  const isOpen = verdict === "open";
  // The workspace says why nothing is ranked. Only a faulty `at` is mended here.
  if (!metrics.length || (problem && !at)) return null;
  const isJudged = reply && !reply.problem;
  const isFiltered = isJudged && isLive() && reply.condition;
  const toggle = h(
    "button",
    {
      ...{ type: "button", id: "verdict-toggle", class: "small", "aria-expanded": isOpen },
      onClick: () => update({ verdict: isOpen ? null : "open" }),
    },
    isOpen ? "Hide details" : "Details",
  );
  const body = reply && [
    h(Coverage, { reply }),
    isJudged && reply.best && h(Checkpoint, { reply }),
    isJudged && h(Sentence, { summary: reply.summary }),
    isFiltered &&
      h(
        "p",
        { class: "muted", "data-kind": "filtered" },
        `This counts ${reply.trials.toLocaleString("en")} of ${count(byId.size, "trial")}: those that match `,
        h("code", null, reply.condition),
      ),
  ];
  const waiting = h("p", { class: "muted" }, error ? `No verdict: ${error}` : "Judging…");
  const dimmed = isStale ? "stale" : undefined;
  return h(
    "section",
    { id: "verdict", class: "card", "aria-label": "Verdict", "aria-busy": isStale },
    h(
      "div",
      { class: "verdict-top" },
      h("div", { class: dimmed }, reply ? h(isJudged ? Headline : Problem, { reply }) : waiting),
      toggle,
    ),
    h("div", { class: `verdict-body ${dimmed ?? ""}` }, body),
    (isOpen || at || by || per || ignore) &&
      h(JudgingControls, { defaults: reply?.defaults ?? {} }),
    isOpen &&
      isJudged &&
      h("div", { class: `verdict-body ${dimmed ?? ""}` }, h(Details, { reply })),
  );
}
