import { h } from "preact";
import { useStudy } from "#core/study.js";
import { Menu } from "#workspace/menu.js";

/**
 * Choose one metric, by search. The leading ones are listed first.
 * @param {{value: string | null | undefined, onPick: (name: string) => void, label: string,
 *   extra?: readonly (string | import("#workspace/menu.js").Option)[], id?: string}} props
 *   `extra` are choices that are no metrics, which go on top.
 */
export function MetricPicker({ value, onPick, label, extra = [], id }) {
  const { metrics, leading } = useStudy();
  const own = extra.map((each) => (typeof each === "string" ? { value: each, text: each } : each));
  const options = () => {
    const names = new Set([...leading, ...metrics]);
    for (const option of own) names.delete(option.value);
    return [...own, ...[...names].map((name) => ({ value: name, text: name }))];
  };
  const text = own.find((option) => option.value === (value ?? ""))?.text ?? (value || "Choose…");
  return h(Menu, { id, label, text, options, chosen: [value ?? ""], onPick });
}
