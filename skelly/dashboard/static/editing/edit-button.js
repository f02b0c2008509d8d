// A button that opens a dialog of edits, or else says how to be allowed to make them.
import { Fragment, h } from "preact";
import { useState } from "preact/hooks";
import { isLive } from "#core/source.js";
import { useEdits, whyNoEditing } from "#editing/edits.js";
import { Dialog } from "#shell/dialog.js";
import { Notice } from "#shell/notice.js";

/**
 * @typedef {(edits: import("#editing/edits.js").Edits) => import("preact").ComponentChildren} Forms
 * @param {{id: string, label: string, title: string, forms: Forms, disabled?: boolean}} props
 */
export function EditButton({ id, label, title, forms, disabled }) {
  const [isOpen, setIsOpen] = useState(false);
  if (!isLive()) return null;
  const onClose = () => setIsOpen(false);
  return h(
    Fragment,
    null,
    h(
      "button",
      { type: "button", id, class: "small", disabled, title, onClick: () => setIsOpen(true) },
      label,
    ),
    isOpen && h(Dialog, { title, onClose, isSmall: true, class: "editing" }, h(Body, { forms })),
  );
}

/** @param {{forms: Forms}} props */
function Body({ forms }) {
  const edits = useEdits();
  const [kind, { outcome }] = [whyNoEditing(), edits];
  if (kind) {
    const command = h("code", null, "skelly ui --edit");
    return h(
      Notice,
      { kind },
      kind === "read_only"
        ? [
            "This dashboard is read-only. To rename, tag and add notes, start it with ",
            command,
            ".",
          ]
        : ["To edit, open the address that ", command, " printed. A copied link only reads."],
    );
  }
  return h(
    Fragment,
    null,
    forms(edits),
    h(
      "div",
      { "aria-live": "polite" },
      outcome && h(Notice, { tone: outcome.tone, kind: outcome.kind }, outcome.text),
    ),
  );
}

/**
 * A labelled field with its button.
 * @param {{label: string, action: string, field: string, canSubmit: boolean, onSubmit: () => void,
 *   children?: import("preact").ComponentChildren}} props `field` is the id of the input within.
 */
export function Form({ label, action, field, canSubmit, onSubmit, children }) {
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    if (canSubmit) onSubmit();
  };
  return h(
    "form",
    { onSubmit: submit },
    h("label", { for: field }, label),
    children,
    // Not `disabled`, which would drop the focus while an edit is being sent.
    h("button", { type: "submit", "aria-disabled": !canSubmit }, action),
  );
}
