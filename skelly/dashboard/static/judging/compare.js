// The page "compare": whether B is better than A, what differs between them, and their curves.
import { Fragment, h } from "preact";
import { Link, update, useAddress } from "#core/address.js";
import { label, measurement, shortId } from "#core/format.js";
import { own } from "#core/json.js";
import { useStudy } from "#core/study.js";
import { FilterBox } from "#filter/box.js";
import { Differences } from "#judging/differences.js";
import { Outcome } from "#judging/outcome.js";
import { Boundary } from "#shell/boundary.js";
import { Notice } from "#shell/notice.js";
import { Menu } from "#workspace/menu.js";
import { statusMark } from "#workspace/row-parts.js";
import { MetricSections } from "#workspace/sections.js";

/** @typedef {import("#core/study.js").Trial} Trial */

/** @param {{side: "a" | "b", trial: Trial | undefined}} props */
function Side({ side, trial }) {
  const { byId, trials, params, score, lines, describe } = useStudy();
  const name = side.toUpperCase();
  /** @param {Trial} each */
  const settings = (each) =>
    describe(Object.fromEntries(params.map((key) => [key, own(each.params, key)])));
  const options = () => {
    const passing = new Set(trials);
    return [...new Set([...trials, ...byId.values()])].map((each) => {
      const standing = passing.has(each) ? measurement(score(each)) : "filtered out";
      const detail = [standing, each.name && shortId(each.trial_id), settings(each)];
      return {
        value: each.trial_id,
        text: label(each),
        detail: detail.filter(Boolean).join(" · "),
      };
    });
  };
  const color = lines.find((line) => line.trials[0] === trial)?.color;
  return h(
    "div",
    { class: "card compare-side", style: { borderLeftColor: color } },
    h("strong", { title: side === "a" ? "The baseline" : "The change" }, name),
    h(Menu, {
      id: `compare-${side}`,
      label: `Trial ${name}`,
      text: trial ? label(trial) : side === "a" ? "Choose the baseline" : "Choose the change",
      options,
      chosen: [trial?.trial_id ?? ""],
      onPick: (id) => update({ [side]: id }, { step: true }),
    }),
    trial && [
      statusMark(trial),
      h("span", { class: "muted settings", title: settings(trial) }, settings(trial)),
      h(Link, { to: { page: "trial", trial: trial.trial_id } }, "Open"),
    ],
  );
}

export function ComparePage() {
  const { byId, filterError } = useStudy();
  const { a, b, same } = useAddress();
  const [first, second] = [a, b].map((id) => byId.get(id ?? ""));
  const showsAll = same === "shown";
  const swap = () => update({ a: b, b: a }, { step: true });
  const gone = [a, b].filter((id) => id && !byId.has(id));
  const key = `${a} ${b}`;
  return h(
    Fragment,
    null,
    h(
      "div",
      { class: "compare-sides" },
      h(Side, { side: "a", trial: first }),
      h("button", { type: "button", id: "compare-swap", onClick: swap }, "Swap"),
      h(Side, { side: "b", trial: second }),
    ),
    h(
      "div",
      { class: "compare-tools" },
      h(FilterBox, { error: filterError }),
      h(
        "label",
        null,
        h("input", {
          ...{ id: "only-differences", type: "checkbox", checked: !showsAll },
          onChange: () => update({ same: showsAll ? null : "shown" }),
        }),
        "Only differences",
      ),
    ),
    gone.map((id) =>
      h(Notice, { tone: "warn", kind: "no_trial" }, `There is no trial ${id} here.`),
    ),
    first && second
      ? [
          h(Boundary, null, h(Outcome, { key, a: first.trial_id, b: second.trial_id })),
          h(Boundary, null, h(Differences, { key, a: first, b: second, showsAll })),
          h(MetricSections, null),
        ]
      : h(
          "p",
          { class: "empty" },
          "Choose two trials to see whether B is better, and what differs.",
        ),
  );
}
