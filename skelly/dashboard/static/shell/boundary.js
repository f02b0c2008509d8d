// Keeps a fault in one part of the page from blanking the rest.
import { Fragment, h } from "preact";
import { useErrorBoundary } from "preact/hooks";
import { Notice } from "#shell/notice.js";

/** @param {{children?: import("preact").ComponentChildren}} props */
export function Boundary({ children }) {
  const [error, retry] = useErrorBoundary((thrown) => reportError(thrown));
  if (!error) return h(Fragment, null, children);
  return h(
    Notice,
    { tone: "error", kind: "fault" },
    `This part could not be drawn: ${error.message ?? error} `,
    h("button", { type: "button", class: "small", onClick: retry }, "Try again"),
  );
}
