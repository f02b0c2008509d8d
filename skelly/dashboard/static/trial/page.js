// The page "trial": everything that one trial recorded.
import { Fragment, h } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Plot } from "#charts/plot.js";
import { Link, useAddress } from "#core/address.js";
import { count, duration, label, moment, shortId } from "#core/format.js";
import { ask, isLive, useAnswer } from "#core/source.js";
import { useStudy } from "#core/study.js";
import { TrialEditor } from "#editing/editor.js";
import { Boundary } from "#shell/boundary.js";
import { CopyButton } from "#shell/copy-button.js";
import { Artifacts } from "#trial/artifacts.js";
import { Log } from "#trial/log.js";
import { Absence } from "#trial/parts.js";
import { Alerts, Attempts, Checkpoints, Notes, Provenance, Traceback } from "#trial/records.js";
import { Parameters, Statistics } from "#trial/tables.js";
import { statusMark } from "#workspace/row-parts.js";
import { MetricSections } from "#workspace/sections.js";

/** @typedef {import("#core/study.js").Trial} Trial */
/** @typedef {import("#trial/records.js").TrialRecord} TrialRecord */

const POLL_MS = 1000;
const NO_STAMPS = { record: "", log: "", artifacts: "", machine: "" };
const MACHINE = {
  cpu_percent: "CPU (% of one core)",
  memory_mb: "Memory (MB)",
  gpu_percent: "GPU (%)",
  gpu_memory_mb: "GPU memory (MB)",
};
const TABS = { charts: "Charts and media", files: "Files", log: "Log", origin: "Provenance" };

/** Texts that change with the trial's files, which the project's version does not follow.
 * @param {string} id @returns {typeof NO_STAMPS} */
function useStamps(id) {
  const [stamps, setStamps] = useState(JSON.stringify(NO_STAMPS));
  useEffect(() => {
    if (!isLive()) return;
    const stop = new AbortController();
    let timer = 0;
    const poll = async () => {
      // The shell reports a lost server, and the study a deleted trial.
      const latest =
        !document.hidden && (await ask("trial_stamps", { trial: id }, stop.signal).catch(() => {}));
      if (stop.signal.aborted) return;
      if (latest) setStamps(JSON.stringify(latest));
      timer = setTimeout(poll, POLL_MS);
    };
    poll();
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [id]);
  return JSON.parse(stamps);
}

/** @param {Trial} trial */
const linkTo = (trial) => h(Link, { to: { page: "trial", trial: trial.trial_id } }, label(trial));

/** @param {{trial: Trial}} props */
function Lineage({ trial }) {
  const { byId } = useStudy();
  const forks = [...byId.values()].filter((each) => each.parent?.trial_id === trial.trial_id);
  if (!trial.parent && !forks.length) return null;
  const parent = trial.parent && byId.get(trial.parent.trial_id);
  const absent = isLive() ? "no longer in this project" : "not in this file";
  return h(
    "p",
    { "data-part": "lineage" },
    trial.parent && [
      "Forked from ",
      parent ? linkTo(parent) : `${shortId(trial.parent.trial_id)} (${absent})`,
      ` at iteration ${trial.parent.iteration}. `,
    ],
    forks.length > 0 && [
      "Forks: ",
      forks.map((fork, i) => [i > 0 && ", ", linkTo(fork), ` at ${fork.parent?.iteration}`]),
      ".",
    ],
  );
}

/** @param {{trial: Trial, record: TrialRecord | undefined}} props */
function Heading({ trial, record }) {
  const { trials, score } = useStudy();
  const { filter } = useAddress();
  const [best] = trials;
  const facts = [
    `started ${moment(trial.started_at)}`,
    trial.duration_s !== null && duration(trial.duration_s),
    count(trial.rows, "row"),
    record?.code && `code ${record.code}${record.code_title ? ` (${record.code_title})` : ""}`,
    record?.was_resumed_on_other_code && "earlier attempts ran other code",
  ];
  return h(
    "div",
    { class: "trial-heading" },
    h(
      "div",
      { class: "trial-title" },
      h("h1", null, label(trial)),
      statusMark(trial),
      trial.tags.map((tag) => h("span", { class: "tag" }, tag)),
      h(TrialEditor, { trial }),
      best &&
        Number.isFinite(score(best)) &&
        best.trial_id !== trial.trial_id &&
        h(
          Link,
          {
            class: "trial-compare",
            to: { page: "compare", a: trial.trial_id, b: best.trial_id, trial: null },
          },
          `Compare with the best${filter ? " that the filter keeps" : ""} (${label(best)})`,
        ),
    ),
    h(
      "p",
      { class: "muted" },
      trial.trial_id,
      " ",
      h(CopyButton, { text: trial.trial_id, label: "Copy id" }),
      ` ${facts.filter(Boolean).join(" · ")}`,
    ),
    h(Lineage, { trial }),
    h(
      "nav",
      { class: "trial-jumps", "aria-label": "On this page" },
      Object.entries(TABS).map(([part, title]) =>
        h(
          "button",
          {
            type: "button",
            class: "small",
            onClick: () => document.getElementById(`trial-${part}`)?.scrollIntoView(),
          },
          title,
        ),
      ),
    ),
  );
}

/** @param {{id: string, stamp: string}} props */
function MachineUse({ id, stamp }) {
  const [line] = useStudy().lines;
  const answer = useAnswer("trial_machine", { trial: id }, stamp);
  const samples = answer.value?.samples;
  if (!samples) return h(Absence, { answer, what: "use of the machine" });
  const plots = Object.entries(MACHINE)
    .filter(([column]) => samples[column])
    .map(([column, title]) => {
      const series = [{ label: title, color: line?.color, x: samples.time, y: samples[column] }];
      return h(Plot, { key: column, title, xLabel: "time (s)", series });
    });
  if (!plots.length) return null;
  return h(
    "section",
    { class: "trial-machine", "data-part": "machine" },
    h("h2", null, "Machine use"),
    plots,
  );
}

/** @param {{trial: Trial}} props */
function OneTrial({ trial }) {
  const { metric, guide, meritMode, unheeded } = useStudy();
  const id = trial.trial_id;
  const stamps = useStamps(id);
  const revision = `${trial.revision} ${trial.status} ${stamps.record}`;
  // Where validation picks the iteration, the test's score must not pick a checkpoint.
  const picker =
    meritMode && !unheeded.includes("at") ? { metric: guide ?? metric, mode: meritMode } : {};
  const answer = useAnswer("trial", { trial: id, ...picker }, revision);
  /** @type {TrialRecord | undefined} */
  const record = answer.value ?? undefined;
  return h(
    Fragment,
    null,
    h(Heading, { trial, record }),
    h(Absence, { answer, what: "traceback, alerts, notes, checkpoints, attempts and provenance" }),
    // While the two disagree, one is of an attempt that is over.
    record?.error && record.status === trial.status && h(Traceback, { error: record.error }),
    record && h(Alerts, { record }),
    record && h(Notes, { record }),
    h("div", { class: "trial-pair" }, h(Parameters, { trial }), h(Statistics, { trial })),
    h("div", { id: "trial-charts" }, h(Boundary, null, h(MetricSections, null))),
    h(
      "div",
      { id: "trial-files", class: "trial-stack" },
      h(Artifacts, { id, stamp: stamps.artifacts }),
      record && h(Checkpoints, { record }),
    ),
    h("div", { id: "trial-log", class: "trial-stack" }, h(Log, { id, stamp: stamps.log })),
    h(MachineUse, { id, stamp: stamps.machine }),
    h(
      "div",
      { id: "trial-origin", class: "trial-stack" },
      record && h(Attempts, { record }),
      record && h(Provenance, { record }),
    ),
  );
}

export function TrialPage() {
  const trial = useStudy().byId.get(useAddress().trial ?? "");
  if (trial) return h(OneTrial, { key: trial.trial_id, trial });
  return h(
    "p",
    { class: "card empty", "data-kind": "no-trial" },
    isLive() ? "This project has no such trial. " : "This file has no such trial. ",
    h(Link, { to: { page: "trials", trial: null } }, "Choose one from the table."),
  );
}
