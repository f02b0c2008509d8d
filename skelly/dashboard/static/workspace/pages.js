// The workspace, and the table of trials.
import { Fragment, h } from "preact";
import { isLive } from "#core/source.js";
import { useStudy } from "#core/study.js";
import { Verdict } from "#judging/verdict.js";
import { Boundary } from "#shell/boundary.js";
import { MetricSections } from "#workspace/sections.js";
import { Sidebar } from "#workspace/sidebar.js";
import { TrialTable } from "#workspace/table.js";
import { RankingNotice } from "#workspace/trial-controls.js";

function NoTrials() {
  const { project } = useStudy();
  const next = isLive() ? "It will appear here as it runs." : "Then write this report again.";
  const example = `with skelly.trial(${JSON.stringify(project)}, params={"lr": 0.1}):
    skelly.metric(iteration=0, loss=0.9)`;
  return h(
    "section",
    { class: "card empty", "data-kind": "no-trials" },
    h("h2", null, "No trials yet"),
    h("p", null, `Log one to this project's folder. ${next}`),
    h("pre", null, example),
  );
}

export function OverviewPage() {
  const { byId, trials, lines } = useStudy();
  if (!byId.size) return h(NoTrials, null);
  return h(
    "div",
    { class: "workspace" },
    h(Sidebar, null),
    h(
      "div",
      { class: "beside" },
      h(RankingNotice, null),
      trials.length > 0 && h(Boundary, null, h(Verdict, null)),
      lines.length
        ? h(MetricSections, null)
        : h("p", { class: "card empty" }, "There is nothing to draw, since no trial matches."),
    ),
  );
}

export function TrialsPage() {
  if (!useStudy().byId.size) return h(NoTrials, null);
  return h(Fragment, null, h(RankingNotice, null), h(TrialTable, null));
}
