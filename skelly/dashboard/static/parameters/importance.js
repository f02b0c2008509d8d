// Which parameters go with the score, as `skelly report` estimates it.
import { h } from "preact";
import { Link } from "#core/address.js";
import { Coverage, useVerdict } from "#judging/verdict.js";

/** @param {{axes: string[]}} props The parameters that can be plotted. */
export function Importance({ axes }) {
  const { value: reply, error, isStale } = useVerdict();
  /** @type {{name: string, share: number}[] | undefined} */
  const shares = reply?.summary?.importance;
  const sample = reply?.summary?.importance_sample;
  let text =
    error ?? (reply?.problem?.kind === "left_out" ? "" : (reply?.problem?.text ?? "Estimating…"));
  if (shares?.length) {
    text = `The share of the variance that each explains on its own, in ${sample}. Those not named may still matter a little, or together.`;
  } else if (shares) text = `No parameter explains more than chance would, in ${sample}.`;
  /** @param {{name: string, share: number}} row */
  const item = ({ name, share }) =>
    h(
      "li",
      null,
      axes.includes(name) ? h(Link, { to: { param: name } }, name) : h("span", null, name),
      h("span", { class: "share-track" }, h("span", { style: { width: `${100 * share}%` } })),
      h("span", null, `${Math.round(100 * share)}%`),
    );
  return h(
    "section",
    {
      id: "importance",
      class: `card parameter-card ${isStale ? "stale" : ""}`,
      "aria-busy": isStale,
    },
    h("h2", null, "Which parameters matter"),
    reply && h(Coverage, { reply }),
    h("p", { class: "muted" }, text),
    h("ul", { class: "shares" }, shares?.map(item)),
  );
}
