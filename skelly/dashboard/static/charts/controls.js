import { h } from "preact";

export function CurveControls() {
  return h("div", { class: "curve-controls" });
}
