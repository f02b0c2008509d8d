// What a row shows of a trial or a group, in the sidebar and in the table alike.
import { h } from "preact";
import { address, Link, update } from "#core/address.js";
import { count, exact, label, measurement } from "#core/format.js";
import { highlighted } from "#core/study.js";
import { scoreDetail, scoreOf } from "#workspace/columns.js";
import { toggleGroup } from "#workspace/listing.js";

/** @import {Group, Study, Trial} from "#core/study.js" */
/** @import {Listing, Row} from "#workspace/listing.js" */

/** @param {Row} row @param {Listing} listing */
export function rowAttributes(row, { colors }) {
  const point = () => highlighted.set(colors.has(row.key) ? row.key : null);
  const leave = () => highlighted.set(null);
  return {
    key: row.key,
    "data-trial": row.trial?.trial_id,
    "data-group": row.group?.label,
    "data-drawn": colors.has(row.key) ? "" : undefined,
    class: `row ${row.group ? "row-group" : ""} ${row.isInGroup ? "row-member" : ""}`,
    onPointerEnter: point,
    onPointerLeave: leave,
    onClick: leave,
  };
}

/** @param {Row} row @param {Listing} listing @param {Study} study */
export function checkbox(row, { chosen, colors }, { selected }) {
  const ticked = row.trials.filter((trial) => chosen.has(trial)).length;
  const onChange = () => {
    const own = new Set(row.trials);
    const rest = selected.filter((trial) => !own.has(trial));
    const next = ticked === own.size ? rest : [...rest, ...own];
    update({ selected: next.map((trial) => trial.trial_id).join(",") });
  };
  return h(
    "label",
    { class: "pick" },
    h("input", {
      type: "checkbox",
      "aria-label": `Select ${row.group ? row.group.label : label(row.trial)}`,
      checked: ticked === row.trials.length,
      indeterminate: ticked > 0 && ticked < row.trials.length,
      onChange,
    }),
    h("span", { class: "swatch", style: { background: colors.get(row.key) ?? "transparent" } }),
  );
}

/** @param {Row} row @param {Listing} listing */
export function rowName(row, { names }) {
  if (row.group) {
    const onClick = () => toggleGroup(address.value.expanded, row.key);
    const fold = { class: "fold name", "aria-expanded": row.isOpen, title: row.group.label };
    return h("button", { type: "button", ...fold, onClick }, names.get(row.key));
  }
  const { name, trial_id: trial } = row.trial;
  const title = name ? `${name}\n${trial}` : trial;
  return h(Link, { to: { page: "trial", trial }, class: "name", title }, names.get(row.key));
}

/** @param {Trial} trial */
export function alertMark({ alert, alert_count: total }) {
  if (!alert) return null;
  const title = `${count(total, "alert")}: ${alert.title}`;
  const attributes = { class: `alert-mark alert-mark-${alert.level}`, role: "img", title };
  return h("span", { ...attributes, "aria-label": title }, "!");
}

/** @param {Trial} trial */
export function statusMark({ status, diverged }) {
  if (!diverged) return h("span", { class: `status status-${status}` }, status);
  const title = `The last ${diverged} is NaN or infinite. The trial's status is ${status}.`;
  const text = status === "completed" ? "diverged" : `diverged, ${status}`;
  return h("span", { class: "status status-failed", "data-kind": "diverged", title }, text);
}

/** @param {Row} row @param {Listing} listing @param {Study} study */
export function rowScore({ trial, group }, { digits }, study) {
  if (study.metric === null) return null;
  if (group) {
    if (!study.criterion) return null;
    const spread = group.std === null ? "" : ` ± ${exact(group.std)}`;
    const title = `Mean ${study.criterion}: ${exact(group.mean)}${spread}, n = ${group.n}`;
    return h("span", { class: "score", title }, measurement(group.mean, digits));
  }
  const score = scoreOf(trial, study);
  const title = `${study.metric}, ${scoreDetail(study)}: ${exact(score)}\nLast: ${exact(study.last(trial))}`;
  return h(
    "span",
    { class: `score ${trial.diverged ? "bad" : ""}`, title },
    measurement(score, digits),
  );
}

/** How many trials a group has, how they fared, and whether they are alike. @param {Group} group */
export function groupNotes({ trials, pooled, std, n }) {
  /** @param {Trial} trial */
  const state = (trial) => (trial.diverged ? "diverged" : trial.status);
  const troubles = [...new Set(trials.map(state))].filter((each) => each !== "completed");
  const title = `Its trials differ in ${pooled.join(", ")}, so its mean is over unlike settings.`;
  return [
    pooled.length > 0 &&
      h("span", { class: "pools", "data-kind": "pooled", title }, `pools ${pooled.join(", ")}`),
    h("span", null, count(trials.length, "trial"), n === trials.length ? "" : `, n = ${n}`),
    troubles.map((each) =>
      h(
        "span",
        { class: `status status-${each === "diverged" ? "failed" : each}` },
        `${trials.filter((trial) => state(trial) === each).length} ${each}`,
      ),
    ),
    std !== null && h("span", null, `± ${measurement(Number(std.toPrecision(3)), 3)}`),
  ];
}
