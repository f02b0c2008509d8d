// Filtering, grouping and selecting trials, and what stands in the way of ranking them.
import { Fragment, h } from "preact";
import { Link, update, useAddress, writeList } from "#core/address.js";
import { count } from "#core/format.js";
import { useStudy } from "#core/study.js";
import { TagButton } from "#editing/tagger.js";
import { Notice } from "#shell/notice.js";
import { ALL, MOST_LINES } from "#workspace/lines.js";
import { Menu } from "#workspace/menu.js";

export function GroupMenu() {
  const { groupBy, params, labels, wandbLabels, byId } = useStudy();
  const hasForks = [...byId.values()].some((trial) => trial.parent);
  const options = [
    { value: "", text: "No grouping" },
    ...(params.includes("config")
      ? []
      : [{ value: "config", text: "config", detail: "mean over seeds" }]),
    ...params.map((name) => ({ value: name, text: name, detail: "parameter" })),
    ...wandbLabels.map((name) => ({ value: name, text: name, detail: "from W&B" })),
    { value: labels.code, text: labels.code, detail: "version of the code" },
    { value: labels.tags, text: labels.tags },
    { value: labels.name, text: labels.name },
    ...(hasForks ? [{ value: labels.fork, text: labels.fork, detail: "where it branched" }] : []),
  ];
  /** @param {string} name */
  const onPick = (name) => {
    const rest = groupBy.filter((each) => each !== name && each !== "config");
    const next = groupBy.includes(name) ? rest : name === "config" ? [name] : [...rest, name];
    update({ group: name ? writeList(next) : null, seeds: null, expanded: null });
  };
  const text = groupBy.length ? `By ${groupBy.join(", ")}` : "Group";
  const chosen = groupBy.length ? groupBy : [""];
  return h(Menu, {
    id: "group",
    label: "Group by",
    text,
    options,
    chosen,
    onPick,
    isMultiple: true,
  });
}

export function Selection() {
  const { trials, byId, selected, groups } = useStudy();
  const total = count(byId.size, "trial");
  const shown =
    trials.length < byId.size ? `${trials.length.toLocaleString("en")} of ${total}` : total;
  const [a, b] = selected.map((trial) => trial.trial_id);
  const chosen = new Set(selected);
  const isAll = trials.length > 0 && trials.every((trial) => chosen.has(trial));
  return h(
    "div",
    { class: "selection" },
    h(
      "label",
      null,
      h("input", {
        id: "select-all",
        type: "checkbox",
        "aria-label": chosen.size ? "Clear the selection" : "Select all",
        title: chosen.size ? "Clear the selection" : "Select all",
        checked: isAll,
        indeterminate: chosen.size > 0 && !isAll,
        onChange: () => update({ selected: chosen.size ? null : ALL }),
      }),
      h(
        "span",
        { id: "trial-count", class: "muted", role: "status" },
        shown,
        groups && ` in ${count(groups.length, "group")}`,
        chosen.size > 0 && `, ${chosen.size.toLocaleString("en")} selected`,
      ),
    ),
    chosen.size === 1 &&
      byId.size > 1 &&
      h("span", { class: "muted" }, "Select another to compare"),
    chosen.size > 0 && h(TagButton, { trials: selected }),
    chosen.size === 2 &&
      h(Link, { id: "compare", class: "button primary", to: { page: "compare", a, b } }, "Compare"),
  );
}

/** @param {string} text @param {import("#core/address.js").Changes} changes */
const remedy = (text, changes) =>
  h("button", { type: "button", class: "small", onClick: () => update(changes) }, text);

/** Why the trials are in no order of merit. */
export function RankingNotice() {
  const { problem, metric, mode, metrics } = useStudy();
  const { metric: asked, at } = useAddress();
  if (!problem || (!metrics.length && !asked)) return null;
  const { kind, message } = problem;
  const unranked = "Meanwhile the newest trials come first.";
  if (kind === "no_direction" && metric && !mode) {
    return h(
      Notice,
      { tone: "warn", kind, id: "ranking-notice" },
      `Nothing settles whether ${metric} is better high or low. ${unranked} `,
      remedy("Lowest is best", { metric, mode: "min" }),
      " ",
      remedy("Highest is best", { metric, mode: "max" }),
    );
  }
  const text = kind === "ambiguous" ? "Choose a metric under “Rank by”." : message;
  return h(
    Notice,
    { tone: "warn", kind, id: "ranking-notice" },
    `${text} ${unranked} `,
    (asked || at) && remedy("Rank as usual", { metric: null, mode: null, at: null, at_mode: null }),
  );
}

/** Where the list is not what the address asks for.
 * @param {{listing: import("#workspace/listing.js").Listing}} props */
export function ListNotices({ listing }) {
  const { groupError, unheeded, undrawn, selected, trials, byId } = useStudy();
  const { selected: asked = "" } = useAddress();
  const gone = asked === ALL ? [] : asked.split(",").filter((id) => id && !byId.has(id));
  const passing = new Set(selected.length ? trials : []);
  const hidden = selected.filter((trial) => !passing.has(trial)).length;
  const lacking = listing.leftOut.map((key) => key.slice(key.indexOf(":") + 1));
  const notes = {
    "bad-group": groupError,
    unreadable: listing.error && `This list is out of date. ${listing.error}`,
    unheeded:
      unheeded.length > 0 &&
      `In this file, the list and the charts do not follow the verdict's ${unheeded.map((key) => `“${key}”`).join(", ")}. In skelly ui they do.`,
    "bad-sort": listing.unknownSort && `There is no column ${listing.unknownSort} to sort by.`,
    undrawn: undrawn > 0 && `Only the first ${MOST_LINES} get a line. Group them to draw all.`,
    gone: gone.length > 0 && `The selection names ${count(gone.length, "trial")} not found here.`,
    "selected-hidden": hidden > 0 && `The filter hides ${count(hidden, "selected trial")}.`,
    "left-out":
      lacking.length > 0 &&
      `This file had no room for the columns of ${[...new Set(lacking)].join(", ")}. skelly ui has them.`,
  };
  const said = Object.entries(notes).filter(([, text]) => text);
  return h(
    Fragment,
    null,
    said.map(([kind, text]) => h(Notice, { key: kind, tone: "warn", kind }, text)),
  );
}
