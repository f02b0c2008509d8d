// One parameter against the score, with a dot for each trial.
import { h } from "preact";
import { fitted, markOf, useWidth } from "#parameters/marks.js";

/** @import {Axis, Mark} from "#parameters/marks.js" */

const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM, INSET] = [300, 64, 12, 24, 44, 26];
const MANY = 300;

/** @param {{across: Axis, up: Axis, marks: Mark[], inside: boolean[]}} props */
export function Scatter({ across, up, marks, inside }) {
  const { ref, width } = useWidth();
  const xOf = (/** @type {number} */ at) => LEFT + INSET + at * (width - LEFT - RIGHT - 2 * INSET);
  const yOf = (/** @type {number} */ at) =>
    HEIGHT - BOTTOM - 10 - at * (HEIGHT - TOP - BOTTOM - 20);
  const xs = across.ticks.map(({ position }) => xOf(position));
  const ys = up.ticks.map(({ position }) => yOf(position));
  const labels = (/** @type {Axis} */ axis) => axis.ticks.map(({ label }) => label);
  const room = Math.max(48, (width - LEFT - RIGHT) / xs.length - 4);
  const dots = marks.map((mark, at) =>
    markOf(inside[at] ? mark : { ...mark, color: "var(--line)" }, "circle", {
      cx: xOf(across.position(across.values[at])),
      cy: yOf(up.position(up.values[at])),
      r: marks.length > MANY ? 2.5 : 4.5,
    }),
  );
  const layer = (/** @type {boolean} */ isInside) =>
    dots.filter((_, at) => inside[at] === isInside).reverse();
  const label = `${up.name} against ${across.name}`;
  return h(
    "div",
    { ref, class: "parameter-plot" },
    width > 0 &&
      h(
        "svg",
        { class: "scatter", width, height: HEIGHT, role: "img", "aria-label": label },
        ys.map((y) => h("line", { class: "rule", x1: LEFT, x2: width - RIGHT, y1: y, y2: y })),
        xs.map((x) => h("line", { class: "rule", x1: x, x2: x, y1: TOP, y2: HEIGHT - BOTTOM })),
        fitted(labels(up), LEFT, (at) => ({ class: "end", x: LEFT - 6, y: ys[at] + 4 })),
        fitted(labels(across), room, (at) => ({ x: xs[at], y: HEIGHT - BOTTOM + 16 })),
        fitted([up.title], width, () => ({ class: "name start", x: 0, y: 12 })),
        fitted([across.title], width - LEFT, () => ({ class: "name", x: xOf(0.5), y: HEIGHT - 6 })),
        h("g", null, layer(false)),
        h("g", null, layer(true)),
      ),
  );
}
