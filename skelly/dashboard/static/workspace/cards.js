// A chart or a panel with its buttons, in a section or at full size.
import { Fragment, h } from "preact";
import { Chart } from "#charts/chart.js";
import { CurveControls } from "#charts/controls.js";
import { update, useAddress } from "#core/address.js";
import { count } from "#core/format.js";
import { useStudy } from "#core/study.js";
import { MediaPanel } from "#media/panel.js";
import { Boundary } from "#shell/boundary.js";
import { Dialog } from "#shell/dialog.js";
import { Notice } from "#shell/notice.js";
import { Menu } from "#workspace/menu.js";
import {
  isSamePin,
  MOST_ON_A_CHART,
  namesOf,
  readPins,
  titleOf,
  writePins,
} from "#workspace/pins.js";
import { remember } from "#workspace/remembering.js";

/** @import {Item} from "#workspace/outline.js" */
/** @import {Pin} from "#workspace/pins.js" */

const PIN_ICON = "M5.5 2h5M6.5 2v4.5L4 9.5h8L9.5 6.5V2M8 9.5V14";
const ENLARGE_ICON = "M9.5 2.5h4v4M13.5 2.5 9 7M6.5 13.5h-4v-4M2.5 13.5 7 9";

/** @param {string} d */
const icon = (d) => h("svg", { viewBox: "0 0 16 16", "aria-hidden": true }, h("path", { d }));

/** @param {Pin} pin */
export const enlarge = (pin) => update({ chart: writePins([pin]) }, { step: true });

/** @param {{pin: Pin, hasText?: boolean}} props */
function PinButton({ pin, hasText }) {
  const { key } = useStudy();
  const pins = readPins(useAddress().pins);
  const others = pins.filter((each) => !isSamePin(each, pin));
  const isPinned = others.length < pins.length;
  return h(
    "button",
    {
      type: "button",
      class: hasText ? "pin" : "pin quiet icon",
      title: isPinned ? "Unpin" : "Pin to the top",
      "aria-label": `Pin ${titleOf(pin)}`,
      "aria-pressed": isPinned,
      onClick: () => remember(key, "pins", writePins(isPinned ? others : [...pins, pin])),
    },
    hasText ? (isPinned ? "Pinned" : "Pin") : icon(PIN_ICON),
  );
}

/** @param {{pin: Pin, isLarge?: boolean}} props */
function PinChart({ pin, isLarge }) {
  const { metrics } = useStudy();
  const names = namesOf(pin, metrics);
  const known =
    typeof pin === "string" || Array.isArray(pin)
      ? names.filter((name) => metrics.includes(name))
      : names;
  const missing = known.length < names.length ? names.filter((name) => !known.includes(name)) : [];
  const label = `Enlarge ${titleOf(pin)}`;
  const larger = { class: "quiet icon", title: "Full size", "aria-label": label };
  const actions = !isLarge && [
    h(PinButton, { pin }),
    h("button", { type: "button", ...larger, onClick: () => enlarge(pin) }, icon(ENLARGE_ICON)),
  ];
  const absent = missing.length ? `No metric here is named ${missing.join(", ")}.` : null;
  if (!known.length) {
    const text =
      absent ?? (titleOf(pin) ? `No metric matches ${titleOf(pin)}.` : "Choose metrics.");
    return h(
      "div",
      { class: "card absent", "data-kind": "missing-metric" },
      text,
      !isLarge && h(PinButton, { pin }),
    );
  }
  const surplus = known.length - MOST_ON_A_CHART;
  const chart = h(Chart, { metrics: known.slice(0, MOST_ON_A_CHART), isLarge, actions });
  if (!absent && surplus <= 0) return chart;
  const note = absent ?? `${count(surplus, "more metric")} did not fit on this chart.`;
  return h(
    "div",
    { class: "noted" },
    chart,
    h(Notice, { tone: "warn", kind: absent ? "missing-metric" : "too-many" }, note),
  );
}

/** @param {{pin: Pin, kind?: Item["kind"]}} props With a kind, it is the panel of a name. */
export function Card({ pin, kind }) {
  const actions = h(PinButton, { pin });
  return h(
    Boundary,
    null,
    kind ? h(MediaPanel, { name: titleOf(pin), kind, actions }) : h(PinChart, { pin }),
  );
}

/** A chart at full size, which is also where more metrics are put on it. @param {{pin: Pin}} props */
export function LargeChart({ pin }) {
  const { metrics, leading } = useStudy();
  const chosen = namesOf(pin, metrics);
  /** @param {string} name */
  const onPick = (name) => {
    const next = chosen.includes(name) ? chosen.filter((each) => each !== name) : [...chosen, name];
    update({ chart: writePins([next.length === 1 ? next[0] : next]) });
  };
  const options = () =>
    [...new Set([...leading, ...metrics])].map((name) => ({ value: name, text: name }));
  const menu = { id: "chart-metrics", label: "Metrics on this chart", text: "Add metrics" };
  const actions = h(
    Fragment,
    null,
    h(Menu, { ...menu, options, chosen, onPick, isMultiple: true }),
    chosen.length > 0 && h(PinButton, { pin, hasText: true }),
  );
  return h(
    Dialog,
    {
      title: titleOf(pin) || "New chart",
      class: "large-chart",
      actions,
      onClose: () => update({ chart: null }),
    },
    h(CurveControls, null),
    h(Boundary, null, h(PinChart, { pin, isLarge: true })),
  );
}
