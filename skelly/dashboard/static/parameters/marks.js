// What the two plots of parameters share: their width, their text, and a link for each trial.
import { h } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { update } from "#core/address.js";
import { shorten } from "#core/format.js";

const LETTER_WIDTH = 6.8;

/**
 * @typedef {import("#core/study.js").Trial} Trial
 * @typedef {import("#parameters/axis.js").Scale & {name: string, title: string, values: unknown[]}} Axis
 *   It has a value for each mark.
 * @typedef {{trial: Trial, color: string, description: string}} Mark
 */

export function useWidth() {
  const ref = useRef(/** @type {HTMLDivElement | null} */ (null));
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const measure = () => setWidth(ref.current?.clientWidth ?? 0);
    const observer = new ResizeObserver(() => requestAnimationFrame(measure));
    if (ref.current) observer.observe(ref.current);
    measure();
    return () => observer.disconnect();
  }, []);
  return { ref, width };
}

/** Texts cut to fit about `width` pixels, each whole in its tooltip.
 * @param {string[]} texts @param {number} width @param {(at: number) => Record<string, unknown>} place */
export function fitted(texts, width, place) {
  const shown = shorten(texts, Math.max(6, Math.floor(width / LETTER_WIDTH)));
  return texts.map((text, at) => h("text", place(at), shown[at], h("title", null, text)));
}

/** A trial's shape, which opens it. The list below the plot is the way there for a keyboard.
 * @param {Mark} mark @param {"polyline" | "circle"} shape @param {Record<string, unknown>} place */
export const markOf = ({ trial, color, description }, shape, place) =>
  h(
    shape,
    {
      ...{ key: trial.trial_id, class: "trial-mark", style: { color }, ...place },
      onClick: () => update({ page: "trial", trial: trial.trial_id }, { step: true }),
    },
    h("title", null, description),
  );
