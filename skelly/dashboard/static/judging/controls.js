// The controls for how trials are judged, which are the flags of `skelly report`.
import { h } from "preact";
import { useId } from "preact/hooks";
import { update, writeList } from "#core/address.js";
import { isLive } from "#core/source.js";
import { useStudy } from "#core/study.js";
import { NO_TASK, useScope } from "#judging/scope.js";
import { Menu } from "#workspace/menu.js";

/** @typedef {{at?: string | null, by?: string[] | null, ignore?: string[] | null, per?: string | null}} Defaults */

const LISTED_METRICS = 50;

/** @param {string} name @param {string} hint @param {import("preact").ComponentChildren} control */
const field = (name, hint, control) =>
  h("div", { class: "judging-field", title: hint }, h("span", { class: "muted" }, name), control);

/** @param {string[]} names */
const optionsOf = (names) => [...new Set(names)].map((name) => ({ value: name, text: name }));

/** @param {{name: "by" | "ignore", label: string, names: string[], given: string[] | undefined,
 *   usual: string[] | null | undefined, none: string, text: string}} props
 *   `none` is the value that overrides the project's default with nothing, and `text` says so. */
function Columns({ name, label, names, given, usual, none, text }) {
  const chosen = (given ?? usual ?? []).filter((each) => each !== none);
  /** @param {string} value */
  const onPick = (value) => {
    const next = chosen.includes(value)
      ? chosen.filter((each) => each !== value)
      : [...chosen, value];
    const kept = value === none ? [] : next;
    update({ [name]: writeList(kept.length || !usual?.length ? kept : [none]) });
  };
  return h(Menu, {
    ...{ id: `judging-${name}`, label, onPick, isMultiple: true },
    text: chosen.join(", ") || text,
    options: [{ value: none, text }, ...optionsOf([...chosen, ...names])],
    chosen: chosen.length ? chosen : [none],
  });
}

/** @param {{defaults: Defaults, hasBy?: boolean, children?: import("preact").ComponentChildren}} props */
export function JudgingControls({ defaults, hasBy = true, children }) {
  const { params, seeds, labels, wandbLabels, leading, metrics } = useStudy();
  const scope = useScope();
  const list = useId();
  const choices = [...params.filter((name) => !seeds.includes(name)), ...wandbLabels];
  const guides = [...new Set([...leading, ...metrics.slice(0, LISTED_METRICS)])];
  const per = scope.per ?? defaults.per ?? "";
  const inherited = Object.entries(defaults).filter(
    ([key, value]) =>
      value && (hasBy || key !== "by") && scope[/** @type {keyof Defaults} */ (key)] === undefined,
  );
  const isChanged = scope.at || scope.by || scope.per !== undefined || scope.ignore;
  const reset = () => update({ at: null, at_mode: null, by: null, per: null, ignore: null });
  return h(
    "div",
    { class: "judging-controls" },
    field("At", "Which value of each trial counts: last, best, last:N, iteration:N, or a metric", [
      h("input", {
        ...{ id: "judging-at", type: "text", list, spellcheck: false },
        "aria-label": "At",
        placeholder: defaults.at ?? "last",
        key: scope.at,
        defaultValue: scope.at ?? "",
        onChange: (/** @type {Event} */ { target }) =>
          update({ at: /** @type {HTMLInputElement} */ (target).value.trim(), at_mode: null }),
      }),
      h(
        "datalist",
        { id: list },
        ["last", "best", "last:10", "iteration:1000", ...guides].map((value) =>
          h("option", { value }),
        ),
      ),
    ]),
    hasBy &&
      field(
        "By",
        "What makes a configuration",
        h(Columns, {
          ...{ name: "by", label: "By", none: "config", text: "configuration" },
          ...{ given: scope.by, usual: defaults.by },
          names: [...choices, labels.code, labels.name, labels.tags],
        }),
      ),
    field(
      "Per",
      "The parameter that names the task or the data set",
      h(Menu, {
        ...{ id: "judging-per", label: "Per", text: per || "no task", chosen: [per] },
        options: [{ value: "", text: "no task" }, ...optionsOf(choices)],
        onPick: (value) => update({ per: value || (defaults.per && NO_TASK) }),
      }),
    ),
    field(
      "Ignore",
      "Columns that make no difference",
      h(Columns, {
        ...{ name: "ignore", label: "Ignore", none: "", text: "nothing" },
        ...{ given: scope.ignore, usual: defaults.ignore },
        names: [labels.code, ...choices],
      }),
    ),
    children,
    isChanged && h("button", { type: "button", class: "small quiet", onClick: reset }, "Reset"),
    inherited.length > 0 &&
      h(
        "span",
        { class: "muted" },
        `${isLive() ? "From skelly.toml" : "As this file was written"}: ${inherited.map(([key]) => key).join(", ")}`,
      ),
  );
}

/** Ask which end of a metric is best. @param {{name: "mode" | "at_mode", metric: string}} props */
export function DirectionChoice({ name, metric }) {
  const choice = (/** @type {string} */ value, /** @type {string} */ text) =>
    h("button", { type: "button", class: "small", onClick: () => update({ [name]: value }) }, text);
  return h(
    "div",
    { class: "direction-choice", "data-kind": "no_direction" },
    h("span", null, "Nothing says which end of ", h("strong", null, metric), " is best."),
    choice("min", "Lower is better"),
    choice("max", "Higher is better"),
  );
}
