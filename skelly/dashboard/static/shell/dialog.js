// A modal window. The browser keeps the focus inside it, and gives it back afterwards.
import { h } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";

/**
 * @param {{title: string, onClose: () => void, isSmall?: boolean, class?: string,
 *   actions?: import("preact").ComponentChildren, onKeyDown?: (event: KeyboardEvent) => void,
 *   children?: import("preact").ComponentChildren}} props Without `isSmall` it fills the window.
 */
export function Dialog({ title, onClose, isSmall, class: extra, actions, onKeyDown, children }) {
  const element = useRef(/** @type {HTMLDialogElement | null} */ (null));
  // A drag that only ends outside, as when zooming a chart, must not close it.
  const wasPressedOutside = useRef(false);
  const heading = useId();
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog?.showModal();
    return () => dialog?.close();
  }, []);
  return h(
    "dialog",
    {
      ref: element,
      class: `dialog ${isSmall ? "dialog-small" : ""} ${extra ?? ""}`,
      "aria-labelledby": heading,
      onKeyDown,
      onClose: () => element.current?.isConnected && onClose(),
      onPointerDown: (/** @type {Event} */ event) => {
        wasPressedOutside.current = event.target === element.current;
      },
      onClick: (/** @type {Event} */ event) => {
        if (wasPressedOutside.current && event.target === element.current) onClose();
      },
    },
    h(
      "div",
      { class: "dialog-head" },
      h("h2", { id: heading, title }, title),
      actions,
      h("button", { type: "button", class: "quiet", "aria-label": "Close", onClick: onClose }, "✕"),
    ),
    h("div", { class: "dialog-body" }, children),
  );
}
